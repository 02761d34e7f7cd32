"""Contract symbols and tickers, as vendors spell them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import polars as pl

from volcli.core.rows import by_distinct
from volcli.ingest.files.dates import DateReader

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

# The OCC's "SPXW  230901C04460000", and brokers' short forms of it, such as ".SPXW230901C4460".
_OCC = _Form(rf"^(?:O:|\.|-)?{_ROOT}[ _]*(?:20)?(?<expiry>\d{{6}})(?<right>[CP]){_STRIKE}$", "OPRA", _expiry("%y%m%d"))
_COIN_TERMS = r"(?<strike>\d+(?:[.D]\d+)?)-(?<right>[CP])"

_FORMS = (
    # TD Ameritrade's "SPY_090123C446", with the month first.
    _Form(
        rf"^{_ROOT}_(?<expiry>(?:0[1-9]|1[0-2])\d{{4}})(?<right>[CP])(?<strike>\d{{1,5}}(?:\.\d+)?)$",
        "OPRA",
        _expiry("%m%d%y"),
    ),
    _OCC,
    # Schwab's "SPY 09/01/2023 446.00 C", and Interactive Brokers' "SPY Sep01'23 446 CALL".
    _Form(rf"^{_ROOT} (?<expiry>\d\d/\d\d/\d{{4}}) {_STRIKE} (?<right>[CP])$", "OPRA", _expiry("%m/%d/%Y")),
    _Form(rf"^{_ROOT} (?<expiry>[A-Z]{{3}}\d\d'\d\d) {_STRIKE} (?<right>[CP])(?:ALL|UT)$", None, _expiry("%b%d'%y")),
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
    _Form(rf"^(?<root>[A-Z]+(?:_[A-Z]+)?)-(?<expiry>\d\d?[A-Z]{{3}}\d\d)-{_COIN_TERMS}$", "DERIBIT", _expiry("%d%b%y")),
    # Bybit's "BTC-22MAY25-92500-P-USDT", Binance's "BTC-250522-92500-P" and OKX's "BTC-USD-250522-92500-P".
    _Form(rf"^(?<root>[A-Z]+)-(?<expiry>\d\d?[A-Z]{{3}}\d\d)-{_COIN_TERMS}-USD[CT]$", "BYBIT", _expiry("%d%b%y")),
    _Form(rf"^(?<root>[A-Z]+)-(?<expiry>\d{{6}})-{_COIN_TERMS}$", "BINANCE", _expiry("%y%m%d")),
    _Form(rf"^(?<root>[A-Z]+)-USD(?:_UM)?-(?<expiry>\d{{6}})-{_COIN_TERMS}$", "OKX", _expiry("%y%m%d")),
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
    return _parsed(cells, _form_of(sample) or _OCC)


def roots_of(cells: pl.Series, sample: pl.Series) -> pl.Series:
    """The `root` alone. The OCC's symbols end in their strike, and without it few are distinct."""
    if (form := _form_of(sample) or _OCC) is not _OCC:
        return _parsed(cells, form)["root"]
    stems = cells.cast(pl.String).str.strip_chars_end("0123456789. ")
    return by_distinct(stems, lambda distinct: _parsed(distinct + "1", form)["root"])


def parse_mixed_contracts(cells: pl.Series, dates: DateReader) -> pl.DataFrame:
    """The contracts in cells that each have their own form, or are spelt out as in brokers' statements."""
    unread = _in_capitals(cells).rename("cell").to_frame().with_row_index().drop_nulls()
    # The OCC's strikes in thousandths are read apart from brokers' short forms.
    readers: list[Callable[[pl.Series], pl.DataFrame]] = [
        lambda cells: _parsed(cells.set(~cells.str.contains(r"[CP]\d{6,}$"), None), _OCC),
        *(partial(_parsed, form=form) for form in _FORMS),
        partial(_spelt_out, dates=dates),
    ]
    found = []
    for read in readers:
        parts = unread.hstack(read(unread["cell"]))
        is_read = pl.col("strike").is_not_null()
        found.append(parts.filter(is_read).drop("cell"))
        if (unread := parts.filter(~is_read).select("index", "cell")).is_empty():
            break
    places = cells.to_frame("cell").with_row_index()
    return places.join(pl.concat(found), on="index", how="left", maintain_order="left").drop("index", "cell")


def _spelt_out(cells: pl.Series, dates: DateReader) -> pl.DataFrame:
    """Contracts such as `SPY 11/17/2023 420.00 P`, `SPY 17NOV23 420 P` and `SPY Nov 17 '23 Put $420`."""
    strike, right = r"\$?(?<strike>\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?)", r"(?<right>C|P|CALL|PUT)S?"
    start = rf"^{_ROOT} +(?<expiry>\S.*\d) +"
    one, other = (
        cells.str.extract_groups(f"{start}{end}$").struct.unnest()
        for end in (f"{strike} *{right}", f"{right} *{strike}")
    )
    parts = one.select(pl.col(name).fill_null(other[name]) for name in one.columns)
    written = parts["expiry"].str.replace(r"^([A-Z]{3}) ?(\d\d?) ?'", "$1 $2 ")
    return parts.select(
        "root",
        expiry=dates.dates(written) if written.count() else pl.lit(None, pl.Date),
        is_call=pl.col("right").str.starts_with("C"),
        strike=pl.col("strike").str.replace_all(",", "").cast(pl.Float64),
    )


def _parsed(cells: pl.Series, form: _Form) -> pl.DataFrame:
    groups = pl.first().str.extract_groups(form.pattern).struct.unnest()
    parts = _in_capitals(cells).to_frame().lazy().select(groups).collect(engine="streaming")
    # The OCC gives thousandths in eight digits. Brokers' short forms give the strike as it is.
    in_thousandths = form is _OCC and parts["strike"].str.contains(r"^\d{6,}$").any()
    strike = pl.col("strike").str.replace("D", ".", literal=True).cast(pl.Float64)
    return parts.select(
        "root", expiry=form.expiry, is_call=form.is_call, strike=(strike / 1000).round(3) if in_thousandths else strike
    )
