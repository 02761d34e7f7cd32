"""The market series that all real data sets share."""

from pathlib import Path

import polars as pl

from volcli.core.atomic import stamp_of
from volcli.core.errors import DataError
from volcli.core.watch import Watch
from volcli.market.series import SERIES_SCHEMA
from volcli.store.home import SERIES_FILE, Format, home, lock_for, locked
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
