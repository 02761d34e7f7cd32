"""The market series that all real data sets share."""

from pathlib import Path

import polars as pl

from volcli.core.errors import DataError
from volcli.core.watch import Watch
from volcli.features.history import History
from volcli.market.series import SERIES_SCHEMA
from volcli.market.snapshot import Snapshot
from volcli.store.datasets import Dataset
from volcli.store.home import Format, home, lock_for, locked

_FORMAT = Format(1, "Delete it, and load the series again with `load_market(PATH)`.")


def _path() -> Path:
    return home() / "market.parquet"


def load_series() -> pl.DataFrame:
    return _FORMAT.read_table(_path()) if _path().exists() else SERIES_SCHEMA.to_frame()


def stored_at() -> int:
    """A stamp that changes whenever the series do."""
    return _path().stat().st_mtime_ns if _path().exists() else 0


def series_for(dataset: Dataset) -> pl.DataFrame:
    """A simulated data set has its own series, and neither kind ever sees the other's."""
    own = dataset.table("series")
    return load_series() if own is None else own


def history_of(dataset: Dataset, at: Snapshot | None = None) -> History:
    """All of a data set's days and series, as models read them. `at` a snapshot, its day's closes may be unknown."""
    if at and at.is_intraday:
        return History.of(dataset, lambda: series_for(dataset).filter(pl.col("public") < at.date))
    return History.of(dataset, lambda: series_for(dataset))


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
    """Newer values replace older ones of the same series and date."""
    with locked(lock_for("market"), watch):
        rows = pl.concat(
            [load_series().filter(~pl.col("series").is_in(pl.Series(forgotten, dtype=pl.String).implode())), *added]
        )
        _FORMAT.write_table(_path(), rows.unique(["series", "date"], keep="last").sort("series", "date"))
