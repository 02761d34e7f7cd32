"""One quote for each contract and day, in order."""

import polars as pl

from volcli.data.calendar import CLOSE_HOUR
from volcli.data.importing.reasons import CODE, KEPT, drop_where
from volcli.domain.quotes import SLICE_KEY

_KEY = [*SLICE_KEY, "strike", "is_call"]
_SNAPSHOT_HOURS = 10 / 60
"""Stamps this close belong to one snapshot: some vendors stamp each row as they read it."""


def in_order(quotes: pl.DataFrame) -> pl.DataFrame:
    """Sorted by contract, with a `reason` for each repeat. Most files are in order already, which is cheap to see."""
    quotes = quotes.with_columns(reason=pl.lit(CODE[KEPT], pl.UInt8))
    if quotes["root"].to_physical().min() == quotes["root"].to_physical().max() and _rises_strictly(quotes):
        return quotes
    quotes = quotes.sort(_KEY, descending=[name == "is_call" for name in _KEY], maintain_order=True)
    contract = pl.any_horizontal(pl.col(_KEY) != pl.col(_KEY).shift()).fill_null(True).cum_sum()
    quotes = quotes.with_columns(contract=contract)
    return (quotes if quotes["contract"][-1] == len(quotes) else _mark_repeats(quotes)).drop("contract")


def _rises_strictly(quotes: pl.DataFrame) -> bool:
    rises = pl.col("is_call").shift() & ~pl.col("is_call")
    for name in ("strike", "expiry", "date"):
        rises = (pl.col(name) > pl.col(name).shift()) | ((pl.col(name) == pl.col(name).shift()) & rises)
    return bool(quotes.select(rises.all()).item())


def _mark_repeats(quotes: pl.DataFrame) -> pl.DataFrame:
    if "hour" in quotes:
        # Of two snapshots equally far from the close, the earlier is the one made while the underlying traded.
        hour = pl.col("hour").fill_null(CLOSE_HOUR)
        distance = (hour - CLOSE_HOUR + 1e-4).abs()
        quotes = quotes.with_columns(best=distance == distance.min().over("contract"))
        has_snapshots = (~pl.col("best")).any().over("date")
        stray = has_snapshots & ((hour - hour.filter("best").quantile(0.5).over("date")).abs() > _SNAPSHOT_HOURS)
        quotes = quotes.with_columns(drop_where({"other snapshot": ~pl.col("best") | stray})).drop("best")
    group = ["contract", "reason"]
    prices = [name for name in ("bid", "ask", "mid") if name in quotes] or ["iv"]
    differs = pl.any_horizontal(pl.col(name).n_unique().over(group) > 1 for name in prices)
    return quotes.with_columns(
        drop_where({"conflicting duplicate": differs, "duplicate": ~pl.struct(group).is_first_distinct()})
    )
