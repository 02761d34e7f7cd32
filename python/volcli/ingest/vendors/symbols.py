"""Contract symbols and tickers, as vendors spell them."""

import re
from dataclasses import dataclass

import polars as pl

_ROOT = r"(?<root>[A-Z][A-Z0-9.]{0,5}?)"
_STRIKE = r"(?<strike>\d+(?:\.\d+)?)"
_SAMPLE = 50


@dataclass(frozen=True)
class _Form:
    """One way to write a contract: a pattern with the groups `root` and `strike`, and how to read the rest."""

    pattern: str
    exchange: str | None
    expiry: pl.Expr
    is_call: pl.Expr = pl.col("right") == "C"


def _expiry(spelling: str, text: pl.Expr | None = None) -> pl.Expr:
    return (pl.col("expiry") if text is None else text).str.to_date(spelling, strict=False)


_MONTH_LETTER = pl.col("month").replace_strict({chr(65 + index): index for index in range(24)}, return_dtype=pl.Int32)

_FORMS = (
    # The OCC's "SPXW  230901C04460000", and brokers' short forms of it, such as ".SPXW230901C4460".
    _Form(rf"^(?:O:|\.|-)?{_ROOT}[ _]*(?:20)?(?<expiry>\d{{6}})(?<right>[CP]){_STRIKE}$", "OPRA", _expiry("%y%m%d")),
    # Bloomberg's "XSP US 04/12/24 C450 Index", which serves for every exchange.
    _Form(
        rf"^{_ROOT}(?: [A-Z]{{2}})? (?<expiry>\d\d?/\d\d?/\d\d) (?<right>[CP]){_STRIKE}(?: INDEX| EQUITY)?$",
        None,
        _expiry("%m/%d/%y"),
    ),
    # Cboe's quote table before 2019: "2018 Oct 15 1700.00 (SPXW1815J1700)". The letter is the month, A to L for calls.
    _Form(
        rf"^\d{{2,4}} [A-Z]{{3}} (?:\d\d? )?{_STRIKE} "
        r"\((?<root>[A-Z]+\d??)(?<year>\d\d)(?<day>\d\d)(?<month>[A-X])[\d.]+(?:-\w)?\)$",
        "OPRA",
        _expiry("%y-%m-%d", pl.concat_str("year", _MONTH_LETTER % 12 + 1, "day", separator="-")),
        _MONTH_LETTER < 12,
    ),
    # Deribit's "BTC-22MAY20-9250-P". A `d` is the decimal point, as in "XRP_USDC-7JUN24-0d625-C".
    _Form(
        r"^(?<root>[A-Z]+(?:_[A-Z]+)?)-(?<expiry>\d\d?[A-Z]{3}\d\d)-(?<strike>\d+(?:[.D]\d+)?)-(?<right>[CP])$",
        "DERIBIT",
        _expiry("%d%b%y"),
    ),
)


def _in_capitals(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().str.to_uppercase()


def _form_of(cells: pl.Series) -> _Form | None:
    """The form that most of the first cells have."""
    written = _in_capitals(cells.drop_nulls().head(_SAMPLE))
    return next((form for form in _FORMS if 2 * written.str.contains(form.pattern).sum() > len(written)), None)


def is_contract(cells: pl.Series) -> bool:
    """Whether the cells are contract symbols."""
    return _form_of(cells) is not None


def exchange_of_contracts(cells: pl.Series) -> str | None:
    """The exchange, or the feed, that writes its contract symbols this way."""
    form = _form_of(cells)
    return form.exchange if form else None


def parse_contracts(cells: pl.Series, sample: pl.Series) -> pl.DataFrame:
    """The `root`, `expiry`, `is_call` and `strike` of symbols like the sample's, and null for other cells."""
    form = _form_of(sample) or _FORMS[0]
    groups = pl.first().str.extract_groups(form.pattern).struct.unnest()
    parts = _in_capitals(cells).to_frame().lazy().select(groups).collect(engine="streaming")
    # The OCC gives thousandths in eight digits. Brokers' short forms give the strike as it is.
    in_thousandths = form is _FORMS[0] and parts["strike"].str.contains(r"^\d{6,}$").any()
    strike = pl.col("strike").str.replace("D", ".", literal=True).cast(pl.Float64)
    return parts.select(
        "root", expiry=form.expiry, is_call=form.is_call, strike=(strike / 1000).round(3) if in_thousandths else strike
    )


def clean_symbol(symbol: str) -> str:
    """A ticker without its vendor's marks: `^SPX`, `$SPX.X`, `I:SPX`, `SPX Index`, `SPX.US` and `spx` are `SPX`."""
    return re.sub(r"^(I:|[\^_$.]+)|(\.X|\.US|\s+INDEX|(\s+US)?\s+EQUITY)$", "", symbol.strip().upper())
