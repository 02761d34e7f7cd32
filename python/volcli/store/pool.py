"""A pool: the underlyings of a data set that keep the same hours, read as one history for one network."""

import datetime as dt
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np
import polars as pl

from volcli.core.errors import UsageError
from volcli.core.rows import first_and_last
from volcli.features.stock_splits import jumps, suspects
from volcli.market.clock import hours_of
from volcli.market.filters import Filters
from volcli.market.pricing import cent_of
from volcli.market.quotes import IS_USABLE, SNAPSHOT_KEY
from volcli.market.snapshot import Snapshot
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset
from volcli.store.universe import Closes, Universe

_PEERS, _FEED_GROUP = 16, 128
"""The sizes of the groups that are read for the sake of one underlying, as a whole market would take seconds and
gigabytes. Only a day of the larger is read: a few dozen small chains may all look live in a feed that is not."""


class Pool(Closes):
    """Closing quotes in order of date and symbol. It has no spot and no snapshots of its own."""

    symbol = None
    closes = pl.DataFrame(schema={"date": pl.Date, "spot": pl.Float64})
    rolls = pl.DataFrame(schema={"date": pl.Date, "roll": pl.Float64})

    def __init__(self, catalogue: Catalogue, symbols: Sequence[str], filters: Filters) -> None:
        super().__init__(catalogue, filters)
        self.symbols, self.venue = symbols, catalogue.venues[symbols[0]]

    @cached_property
    def _closing(self) -> pl.DataFrame:
        return self.closing(dt.date.min, dt.date.max, self.symbols).filter(IS_USABLE)

    def snapshots(self, first: dt.date, last: dt.date) -> Iterator[Snapshot]:
        """Refuses, as a snapshot is of one underlying."""
        raise UsageError(f"Data set {self.name!r} has several underlyings on {first}.", "Choose one with `symbol`.")

    def splits(self, first: dt.date, last: dt.date) -> pl.DataFrame:
        """The `symbol` and `date` of each first day after a stock split."""
        days = with_moves(self._between(dt.date.min, dt.date.max))
        return splits_among(self, days.filter(pl.col("date").is_between(first, last))).drop("log_ratio")


def with_moves(days: pl.DataFrame) -> pl.DataFrame:
    """Closes in order of date, each with its underlying's day `before` and the log `move` of its spot since then."""
    return days.with_columns(
        before=pl.col("date").shift().over("symbol"), move=pl.col("spot").log().diff().over("symbol")
    )


def splits_among(universe: Universe, days: pl.DataFrame) -> pl.DataFrame:
    """The `symbol` and `date` of the splits among some days `with_moves`, with the strikes' `log_ratio`, or NaN."""

    def read_strikes(wanted: pl.DataFrame) -> pl.DataFrame:
        snapshots = universe.closing(*first_and_last(wanted), wanted["symbol"].unique().to_list())
        snapshots = snapshots.join(wanted, on=["symbol", "date"], how="semi").sort("part", *SNAPSHOT_KEY)
        return universe.kept_quotes(snapshots, ["symbol", "date", "strike"]).cast({"symbol": pl.String})

    found = [
        (symbol, jump.after, np.log(jump.strike_ratio or np.nan))
        for symbol, dates in suspects(days, read_strikes).group_by("symbol").agg("date").rows()
        for jump in jumps(Dataset(universe.catalogue, symbol, universe.filters), min(dates), max(dates))
        if jump.is_split
    ]
    return pl.DataFrame(found, {"symbol": pl.String, "date": pl.Date, "log_ratio": pl.Float64}, orient="row")


@lru_cache(maxsize=1)
def pools_of(catalogue: Catalogue) -> list[tuple[str, ...]]:
    """The symbols of each pool, the largest first."""
    pools: dict[object, list[str]] = {}
    for symbol, venue in catalogue.venues.items():
        pools.setdefault((hours_of(venue), cent_of(venue)), []).append(symbol)
    return sorted(map(tuple, pools.values()), key=len, reverse=True)


def peers_of(catalogue: Catalogue, symbol: str) -> tuple[str, ...]:
    """The underlyings of its pool, itself included, that are screened along with one."""
    return _divided(catalogue, _PEERS)[symbol]


def training_group_of(catalogue: Catalogue, symbol: str) -> tuple[str, ...]:
    """The underlyings that a network for one learns from: its peers, and those of its pool that began first."""
    pool = next(pool for pool in pools_of(catalogue) if symbol in pool)
    return tuple(sorted({*peers_of(catalogue, symbol), *_by_age(catalogue, pool)[:_PEERS]}))


def feed_group_of(catalogue: Catalogue, symbol: str) -> tuple[str, ...]:
    """The underlyings whose quotes tell whether one's feed freezes quotes. Its peers are among them."""
    return _divided(catalogue, _FEED_GROUP)[symbol]


@lru_cache(maxsize=2)
def _divided(catalogue: Catalogue, size: int) -> dict[str, tuple[str, ...]]:
    """Each underlying's group, where pools are cut into groups of one size."""
    groups: dict[str, tuple[str, ...]] = {}
    for pool in pools_of(catalogue):
        ordered = _by_age(catalogue, pool)
        for start in range(0, len(ordered), size):
            group = tuple(sorted(ordered[start : start + size]))
            groups |= dict.fromkeys(group, group)
    return groups


def _by_age(catalogue: Catalogue, pool: Sequence[str]) -> list[str]:
    """Symbols in the order in which their quotes began, so that a later import changes no earlier day's groups."""
    return sorted(pool, key=dict(catalogue.underlyings["symbol", "first"].rows()).__getitem__)
