"""A data set's days with their series and events, as the history that models read."""

import datetime as dt
from collections.abc import Collection
from functools import lru_cache

import polars as pl

from volcli.features.history import History
from volcli.market.filters import Filters
from volcli.market.snapshot import Snapshot
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset
from volcli.store.events import events_for
from volcli.store.pool import Pool, pools_of, training_group_of
from volcli.store.series import series_for, stored_at
from volcli.store.universe import Universe


def history_of(dataset: Dataset, at: Snapshot | None = None, pooled_with: Collection[str] | None = None) -> History:
    """All of a data set's days and series, as models read them. `at` a snapshot, its day's closes may be unknown.

    Its pool is a sample of those that keep its hours, or all of them if it must be `pooled_with` some, as for a run.
    """
    catalogue, unclosed = dataset.catalogue, at.date if at and at.is_intraday else dt.date.max

    def pool() -> History | None:
        if len(catalogue.venues) == 1:
            return None
        symbols = training_group_of(catalogue, dataset.symbol or "")
        if not set(symbols).issuperset(pooled_with or ()):
            symbols = next(whole for whole in pools_of(catalogue) if symbols[0] in whole)
        return _pooled(catalogue, symbols, dataset.filters, unclosed, stored_at()) if len(symbols) > 1 else None

    return History.of(dataset, lambda: _series_before(dataset, unclosed), lambda: events_for(catalogue), pool)


def pooled_histories(catalogue: Catalogue, filters: Filters) -> list[History]:
    """The history of each pool of a data set's underlyings, the largest first."""
    return [history_of(Dataset(catalogue, pool[0], filters), pooled_with=pool).pooled() for pool in pools_of(catalogue)]


@lru_cache(maxsize=1)
def _pooled(catalogue: Catalogue, symbols: tuple[str, ...], filters: Filters, unclosed: dt.date, _: int) -> History:
    """A pool's history. A command's underlyings share it, so that it is read once."""
    pool = Pool(catalogue, symbols, filters)
    return History.of(
        pool, lambda: _series_before(pool, unclosed), lambda: events_for(catalogue), find_splits=pool.splits
    )


def _series_before(source: Universe, date: dt.date) -> pl.DataFrame:
    return series_for(source).filter(pl.col("public") < date)
