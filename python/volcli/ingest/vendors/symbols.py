"""Contract symbols, and what a symbol says about its options."""

import re

import polars as pl

_OCC = r"^(?:O:|\.|-)?(?<root>[A-Z][A-Z0-9.]{0,5}?)[ _]*(?<expiry>\d{6})(?<right>[CP])(?<strike>\d+(?:\.\d+)?)$"
# Bloomberg's: "XSP US 04/12/24 C450 Index".
_BLOOMBERG = r"^([A-Z][A-Z0-9.]{0,5})(?: [A-Z]{2})? (\d\d)/(\d\d)/(\d\d) ([CP][\d.]+)(?: INDEX| EQUITY)?$"
# Cboe's quote table before 2019: "2018 Oct 15 1700.00 (SPXW1815J1700)". The letter is the month, A to L for calls.
_CBOE = (
    r"^\d{2,4} [A-Z]{3} (?:\d\d? )?(?<strike>[\d.]+) "
    r"\((?<root>[A-Z]+\d??)(?<year>\d\d)(?<day>\d\d)(?<month>[A-X])[\d.]+(?:-\w)?\)$"
)

_FUTURE = r"(M?ES|M?NQ|RTY|YM|VX|CL|NG|GC|SI|HG|Z[BCFNSTW])[FGHJKMNQUVXZ]\d"

_UNDERLYING_OF_ROOT = {
    "SPXW": "SPX", "SPXPM": "SPX", "SPXQ": "SPX", "GSPC": "SPX", "NDXP": "NDX", "RUTW": "RUT",
    "RUTQ": "RUT", "VIXW": "VIX",
}  # fmt: skip
ON_FUTURES = frozenset({"VIX", "VXN", "RVX", "OVX", "GVZ", "V2X", "VSTOXX"})
"""Indices that cannot be held, so that no carry ties their forwards to the spot."""
EUROPEAN = ON_FUTURES | {
    "SPX", "XSP", "NDX", "XND", "NQX", "RUT", "MRUT", "DJX", "XEO", "MXEA", "MXEF", "SX5E", "DAX", "ODAX", "NKY",
    "N225", "UKX", "SMI", "HSI", "NIFTY",
}  # fmt: skip
SETTLED_IN_THE_MORNING = frozenset({"SPX", "NDX", "RUT", "DJX", "VIX"})
"""Their monthly options, whose root is the underlying's symbol, settle at the open. All of VIX's do."""
_WELL_KNOWN = EUROPEAN | {
    "SPY", "QQQ", "IWM", "DIA", "AAPL", "NVDA", "TSLA", "MSFT", "AMZN", "SLV", "GLD", "TLT", "UVXY",
}  # fmt: skip


def _tidy(cells: pl.Series) -> pl.Series:
    """In capitals, and Bloomberg's in OCC's order. The first few tell, which spares other files a pass."""
    written = cells.cast(pl.String).str.strip_chars().str.to_uppercase()
    return written.str.replace(_BLOOMBERG, "$1$4$2$3$5") if written.head(50).str.contains(_BLOOMBERG).any() else written


def is_contract(cells: pl.Series) -> bool:
    written = _tidy(cells.drop_nulls().head(50))
    return 2 * int(written.str.contains(f"{_OCC}|{re.sub(r'[?]<[a-z]+>', '?:', _CBOE)}").sum()) > len(written)


def parse_contracts(cells: pl.Series) -> pl.DataFrame:
    """`root`, `expiry`, `is_call` and `strike`; null for a cell that is no contract symbol."""
    written = _tidy(cells)
    occ = written.str.extract_groups(_OCC).struct.unnest()
    # The standard gives thousandths in eight digits. Brokers' short forms give the strike as it is.
    in_thousandths = occ["strike"].str.contains(r"^\d{6,}$").any()
    parsed = occ.select(
        "root",
        ("20" + pl.col("expiry")).str.to_date("%Y%m%d", strict=False).alias("expiry"),
        (pl.col("right") == "C").alias("is_call"),
        pl.col("strike").cast(pl.Float64) / (1000 if in_thousandths else 1),
    )
    if occ["root"].null_count() < len(occ):
        return parsed
    letter = pl.col("month").replace_strict({chr(65 + index): index for index in range(24)}, return_dtype=pl.Int32)
    expiry = pl.concat_str("20" + pl.col("year"), letter % 12 + 1, "day", separator="-").str.to_date(
        "%Y-%m-%d", strict=False
    )
    cboe = written.str.extract_groups(_CBOE).struct.unnest()
    return cboe.select(
        "root", expiry.alias("expiry"), (letter < 12).alias("is_call"), pl.col("strike").cast(pl.Float64)
    )


def clean_symbol(symbol: str) -> str:
    """`^SPX`, `$SPX.X`, `I:SPX`, `SPX Index`, `SPX.US` and `spx` as `SPX`."""
    return re.sub(r"^(I:|[\^_$.]+)|(\.X|\.US|\s+INDEX|(\s+US)?\s+EQUITY)$", "", symbol.strip().upper())


def underlying_of(root: str) -> str:
    root = clean_symbol(root)
    return _UNDERLYING_OF_ROOT.get(root) or (root[:-1] if is_adjusted(root) else root)


def is_adjusted(root: str, underlying: str | None = None) -> bool:
    """After a split or a merger the old contracts get a digit, and no longer deliver 100 shares."""
    # CLF1 is a January future on crude oil, except in a chain on the stock CLF.
    return bool(re.fullmatch(r"[A-Z]+[1-9]", root)) and (root[:-1] == underlying or not re.fullmatch(_FUTURE, root))


def symbol_in_name(stem: str) -> str | None:
    """A well-known symbol at the start of a file's name, such as `spy_eod_2010`."""
    first = re.split(r"[^A-Z0-9]", stem.upper())[0]
    return first if first in _WELL_KNOWN else None
