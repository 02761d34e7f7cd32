"""One quote for each contract and snapshot, in order."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from volcli.core.errors import DataError
from volcli.ingest.cleaning.reasons import REASON, first_that_applies
from volcli.market.venue import Venue, symbols_by_venue

MOST_SNAPSHOTS_A_DAY = 1500
"""The snapshots of one underlying on one day."""
_SNAPSHOT_HOURS = 10 / 60
"""The span of the stamps of one snapshot: some vendors stamp each row as they read it."""
_DAY = ["symbol", "date"]
_REPEATS = pl.Schema({"symbol": pl.Categorical(), "date": pl.Date(), "reason": REASON, "count": pl.UInt32()})


def series_key(quotes: pl.DataFrame) -> list[str]:
    """The columns that tell a snapshot's expiries apart."""
    return [name for name in ("expiry", "root", "is_adjusted", "is_weekly", "in_the_morning") if name in quotes]


def changes(columns: list[str]) -> pl.Expr:
    """Whether each row differs from the one before in any of the columns. The first row does."""
    differs = pl.any_horizontal(
        pl.col(name).to_physical().ne_missing(pl.col(name).to_physical().shift()) for name in columns
    )
    return differs | (pl.int_range(pl.len(), dtype=pl.UInt32) == 0)


def in_order(quotes: pl.DataFrame, venues: Mapping[str, Venue], *, keep_all: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The quotes sorted by snapshot and contract, and the `count` of those left out by `symbol`, `date` and `reason`.

    Where a day has several snapshots and all are kept, `place` numbers them.
    """
    key = [*_DAY, *series_key(quotes), "strike", "is_call"]
    # Most files are in order already, which is far cheaper to see than to sort.
    if _rises_strictly(quotes, key):
        return quotes, _REPEATS.to_frame()
    quotes = _sorted(quotes, key)
    contract = quotes.select(changes(key).cum_sum()).to_series()
    if contract[-1] == len(quotes):
        return quotes, _REPEATS.to_frame()
    quotes = quotes.with_columns(contract=contract.set_sorted(), other=False)
    if "hour" in quotes and keep_all:
        key.insert(len(_DAY), "place")
        quotes = _sorted(_with_places(quotes), key).with_columns(contract=changes(key).cum_sum())
    elif "hour" in quotes:
        quotes = _with_others_marked(quotes, venues)
    marked = quotes.with_columns(reason=_why_repeated(quotes)).drop("contract", "other")
    kept = marked.filter(pl.col("reason").is_null()).drop("reason")
    if kept.is_empty():
        raise DataError(
            "Every contract is there more than once, with different prices.",
            "Give one snapshot a day, or name the time stamps with `mapping={'time': COLUMN}`.",
        )
    return kept, marked.drop_nulls("reason").group_by(*_DAY, "reason").len("count")


def _sorted(quotes: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    """The quotes in order of the key, calls first. Names are ranked, as numbers sort several times faster."""

    def comparable(name: str) -> pl.Expr:
        if quotes.schema[name] != pl.Categorical:
            return ~pl.col(name) if name == "is_call" else pl.col(name)
        names = quotes[name].unique().drop_nulls()
        ranks = np.zeros(int(names.to_physical().to_numpy().max(initial=0)) + 1, np.uint32)
        ranks[names.to_physical().to_numpy()] = names.cast(pl.String).rank("ordinal").to_numpy()
        return pl.lit(pl.Series(ranks).gather(quotes[name].to_physical()))

    return quotes.sort([comparable(name).alias(name) for name in key], maintain_order=True)


def _rises_strictly(quotes: pl.DataFrame, key: list[str]) -> bool:
    numbers = ("strike", "expiry", "date")
    others = (pl.col(name).to_physical() for name in key if name not in (*numbers, "is_call"))
    varies = pl.any_horizontal((column.min() != column.max()) | column.has_nulls() for column in others)
    if quotes.select(varies).item():
        return False
    earlier, later = quotes[:-1], quotes[1:]
    rises = earlier["is_call"] & ~later["is_call"]
    for name in numbers:
        before, after = earlier[name].to_physical(), later[name].to_physical()
        rises = (after > before) | ((after == before) & rises)
    return rises.all()


def _with_others_marked(quotes: pl.DataFrame, venues: Mapping[str, Venue]) -> pl.DataFrame:
    """The quotes with `other` set for those that are not of the snapshot nearest the close."""
    close = pl.coalesce(
        pl.when(is_own).then(venue.best_hour) for venue, is_own in symbols_by_venue(quotes["symbol"], venues).items()
    )
    quotes = quotes.with_columns(close=close).with_columns(at=pl.col("hour").fill_nan(None).fill_null(pl.col("close")))
    distance = (pl.col("at") - pl.col("close") + 1e-4).abs()
    quotes = quotes.with_columns(best=distance == distance.min().over("contract"))
    has_snapshots = (~pl.col("best")).any().over(_DAY)
    is_apart = (pl.col("at") - pl.col("at").filter("best").quantile(0.5).over(_DAY)).abs() > _SNAPSHOT_HOURS
    return quotes.with_columns(other=~pl.col("best") | (has_snapshots & is_apart)).drop("close", "at", "best")


def _with_places(quotes: pl.DataFrame) -> pl.DataFrame:
    """The quotes with each snapshot's `place` in its day. One ends where a contract of it is quoted again."""
    hour = pl.col("hour").fill_nan(None).fill_null(24)
    quotes = quotes.with_columns(at=hour).sort("contract", "at", maintain_order=True)
    earlier = pl.when(pl.col("contract") == pl.col("contract").shift()).then(pl.col("at").shift())
    stamps = (
        quotes.with_columns(earlier=pl.when(earlier < pl.col("at")).then(earlier))
        .group_by(*_DAY, "at")
        .agg(pl.max("earlier"))
        .sort(*_DAY, "at")
    )
    places, place, start = [], 0, 0.0
    for is_new_day, at, quoted_before in stamps.select(changes(_DAY).alias("new"), "at", "earlier").iter_rows():
        if is_new_day:
            place, start = 0, at
        elif quoted_before is not None and quoted_before >= start:
            place, start = place + 1, at
        places.append(place)
    if max(places) >= MOST_SNAPSHOTS_A_DAY:
        raise DataError(
            f"A day has over {MOST_SNAPSHOTS_A_DAY:,} snapshots, so these look like ticks.",
            "Give whole chains, at most one a minute.",
        )
    stamps = stamps.drop("earlier").with_columns(place=pl.Series(places, dtype=pl.UInt32))
    return quotes.join(stamps, on=[*_DAY, "at"], maintain_order="left").drop("at")


def _why_repeated(quotes: pl.DataFrame) -> pl.Series:
    quotes = quotes.with_columns(copy=2 * pl.col("contract") + pl.col("other"))
    priced = [name for name in ("bid", "ask", "mid") if name in quotes] or ["iv"]
    prices = [pl.col(name).fill_nan(None).fill_null(-1) for name in priced]
    differs = pl.any_horizontal(price.min().over("copy") != price.max().over("copy") for price in prices)
    tests = {
        "other snapshot": pl.col("other"),
        "conflicting duplicate": differs,
        "duplicate": ~pl.col("copy").is_first_distinct(),
    }
    return quotes.select(first_that_applies(tests)).to_series()
