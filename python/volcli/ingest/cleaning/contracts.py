"""One quote for each contract and day, in order."""

import polars as pl

from volcli.core.errors import DataError
from volcli.ingest.cleaning.reasons import REASON, first_that_applies
from volcli.market.calendar import LAST_TRADE_HOUR
from volcli.market.quotes import SLICE_KEY

_KEY = [*SLICE_KEY, "strike", "is_call"]
_SNAPSHOT_HOURS = 10 / 60
"""Stamps this close belong to one snapshot: some vendors stamp each row as they read it."""


def in_order(quotes: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The quotes sorted by contract, and the `count` of repeats left out for each `date` and `reason`."""
    quotes = quotes.with_columns(
        root=pl.col("root").fill_null("") if "root" in quotes else pl.lit("", pl.Categorical())
    )
    no_repeats, roots = (
        pl.DataFrame(schema={"date": pl.Date, "reason": REASON, "count": pl.UInt32}),
        quotes["root"].to_physical(),
    )
    # Most files are in order already, which is far cheaper to see than to sort.
    if roots.min() == roots.max() and _rises_strictly(quotes):
        return quotes, no_repeats
    quotes = quotes.sort(_KEY, descending=[name == "is_call" for name in _KEY], maintain_order=True)
    contract = quotes.select(
        pl.any_horizontal(pl.col(_KEY) != pl.col(_KEY).shift()).fill_null(True).cum_sum()
    ).to_series()
    if contract[-1] == len(quotes):
        return quotes, no_repeats
    marked = quotes.with_columns(reason=_why_repeated(quotes.with_columns(contract=contract.set_sorted())))
    kept = marked.filter(pl.col("reason").is_null()).drop("reason")
    if kept.is_empty():
        raise DataError(
            "Every contract is there more than once, with different prices.",
            "Give one snapshot a day, or name the time stamps with --map time=COLUMN.",
        )
    return kept, marked.drop_nulls("reason").group_by("date", "reason").len("count")


def _rises_strictly(quotes: pl.DataFrame) -> bool:
    rises = pl.col("is_call").shift() & ~pl.col("is_call")
    for name in ("strike", "expiry", "date"):
        rises = (pl.col(name) > pl.col(name).shift()) | ((pl.col(name) == pl.col(name).shift()) & rises)
    return bool(quotes.select(rises.all()).item())


def _why_repeated(quotes: pl.DataFrame) -> pl.Series:
    other = pl.lit(False)
    if "hour" in quotes:
        # Spreads gape in the minute that stocks close, and have narrowed again by the options' own close.
        hour = pl.col("hour").fill_null(LAST_TRADE_HOUR)
        distance = (hour - LAST_TRADE_HOUR + 1e-4).abs()
        quotes = quotes.with_columns(best=distance == distance.min().over("contract"))
        has_snapshots = (~pl.col("best")).any().over("date")
        other = ~pl.col("best") | has_snapshots & (
            (hour - hour.filter("best").quantile(0.5).over("date")).abs() > _SNAPSHOT_HOURS
        )
    quotes = quotes.with_columns(other=other).with_columns(copy=2 * pl.col("contract") + pl.col("other"))
    prices = [pl.col(name).fill_nan(None).fill_null(-1) for name in ("bid", "ask", "mid") if name in quotes] or [
        pl.col("iv")
    ]
    differs = pl.any_horizontal(price.min().over("copy") != price.max().over("copy") for price in prices)
    tests = {
        "other snapshot": pl.col("other"),
        "conflicting duplicate": differs,
        "duplicate": ~pl.col("copy").is_first_distinct(),
    }
    return quotes.select(first_that_applies(tests)).to_series()
