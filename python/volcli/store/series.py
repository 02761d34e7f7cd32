"""The market series that all real data sets share, and a data set's days with them as a history."""

import datetime as dt
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

import polars as pl

from volcli.core.atomic import stamp_of
from volcli.core.errors import DataError
from volcli.core.watch import Watch
from volcli.features.history import History
from volcli.market.filters import Filters
from volcli.market.series import SERIES_SCHEMA
from volcli.market.snapshot import Snapshot
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset
from volcli.store.events import events_for
from volcli.store.home import SERIES_FILE, Format, home, lock_for, locked
from volcli.store.pool import Pool, pools_of, training_group_of
from volcli.store.universe import Universe

_FORMAT = Format(1, "Delete it, and load the series again with `load_market(PATH)`.")


def _path() -> Path:
    return home() / SERIES_FILE


def load_series() -> pl.DataFrame:
    """The series that the user has loaded."""
    return _FORMAT.read_table(_path()) if _path().exists() else SERIES_SCHEMA.to_frame()


def stored_at() -> int:
    """A stamp that changes whenever the series do."""
    return stamp_of(_path())


def series_for(dataset: Universe) -> pl.DataFrame:
    """The loaded series, or a simulated data set's own. Neither kind ever sees the other's."""
    own = dataset.catalogue.table("series")
    return load_series() if own is None else own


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


def check_same_series(added: pl.DataFrame) -> None:
    """Refuses values that mostly contradict the stored ones: merged, two measures would pass for one."""
    both = added.join(load_series(), on=["series", "date"], suffix="_stored")
    # By the series' usual size, as one that hovers about zero is revised by more than its own value.
    differs = (pl.col("value") - pl.col("value_stored")).abs() > 0.25 * pl.col("value_stored").abs().mean()
    judged = both.group_by("series").agg(is_other=(pl.len() >= 5) & (differs.mean() > 0.5))
    if name := judged.filter("is_other")["series"].min():
        raise DataError(
            f"These values are far from the stored {name!s} on most of the days that both have.",
            f"To use them in its place, add `remove={name!r}`. Or give another `name`.",
        )


def update_series(added: list[pl.DataFrame], forgotten: list[str], watch: Watch) -> None:
    """Stores values, in place of those of the same series and date, and without the series that are `forgotten`."""
    with locked(lock_for("market"), watch):
        rows = pl.concat(
            [load_series().filter(~pl.col("series").is_in(pl.Series(forgotten, dtype=pl.String).implode())), *added]
        )
        _FORMAT.write_table(_path(), rows.unique(["series", "date"], keep="last").sort("series", "date"))
