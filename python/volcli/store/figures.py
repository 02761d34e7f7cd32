"""The stored table of figures: a file in a data set's folder, which is replaced whole and can be made again.

Each row has the `stamp` of the version of the data set that it was last brought up to.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from volcli.core.errors import StoreError
from volcli.store.catalogue import DERIVED, Catalogue
from volcli.store.home import Format, checksum

_FORMAT = Format(7, "Delete it, and it is made again.")
"""The format of stored figures. Its version also rises when a figure's definition changes."""
_ROWS_IN_A_GROUP = 16_384


def stamp_of(catalogue: Catalogue, calendar: pl.DataFrame) -> str:
    """A checksum that changes with each change to a data set, as its files then have new names, or to its events."""
    return checksum(catalogue.parts, catalogue.tables, catalogue.settings, calendar)


def _path(catalogue: Catalogue) -> Path:
    return catalogue.folder / DERIVED / f"figures-{_FORMAT.version}.parquet"


def read_figures(
    catalogue: Catalogue, wanted: pl.Expr | None = None, columns: Sequence[str] | None = None
) -> pl.DataFrame | None:
    """The stored rows that meet a condition, whether or not they are up to date. None if none can be read."""
    with suppress(StoreError), _FORMAT.reading(path := _path(catalogue)), path.open("rb") as file:
        rows = pl.scan_parquet(file).filter(pl.lit(True) if wanted is None else wanted)
        return rows.select(columns or pl.all()).collect()
    return None


def write_figures(catalogue: Catalogue, rows: pl.DataFrame) -> None:
    """Stores the rows in order of date, so that one day of a long history is read quickly."""
    _FORMAT.write_table(_path(catalogue), rows.sort("date", "symbol", "time"), group_rows=_ROWS_IN_A_GROUP)
