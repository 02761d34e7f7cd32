"""What a symbol says about its options."""

import re

import polars as pl

from volcli.ingest.vendors.symbols import clean_symbol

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


def with_underlying(quotes: pl.DataFrame) -> pl.DataFrame:
    """The quotes with each ticker or root as its underlying's `symbol`."""
    if (named := quotes.get_column("symbol", default=quotes.get_column("root", default=None))) is None:
        return quotes
    symbols = {name: underlying_of(name) for name in named.unique().drop_nulls()}
    symbol = named.cast(pl.String).replace(symbols).cast(pl.Categorical)
    root = pl.col("root") if "root" in quotes else pl.when(symbol != named).then(named)
    return quotes.with_columns(symbol=symbol, root=root)
