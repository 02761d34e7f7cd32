"""A command's table, written for the user."""

from pathlib import Path

import polars as pl
import polars.selectors as cs

from volcli.core.atomic import replacing
from volcli.core.checks import user_path
from volcli.core.errors import UsageError
from volcli.store.home import EVENTS_FILE, SERIES_FILE, home


def check_path(path: Path, endings: tuple[str, ...] = (".csv", ".parquet")) -> None:
    """Refuses a path that has another ending, lies in no folder, or would overwrite the store."""
    if path.suffix.lower() not in endings:
        raise UsageError(
            f"Cannot tell what kind of file {path} should be.", f"End its name with {' or '.join(endings)}."
        )
    if not path.parent.is_dir():
        raise UsageError(f"The folder {path.parent} does not exist.", "Create it, or choose another.")
    stored = ("datasets", "runs", SERIES_FILE, EVENTS_FILE)
    if any(path.resolve().is_relative_to(home().resolve() / own) for own in stored):
        raise UsageError(f"{path} is in volcli's store.", "Choose another place.")


def write_table(table: pl.DataFrame, path: Path | str, *, simulated: bool = False) -> None:
    """Writes CSV or parquet, by the path's ending. Simulated data gets a `simulated` column, unless it has one."""
    check_path(path := user_path(path))
    if simulated and "simulated" not in table.columns:
        table = table.with_columns(simulated=True)
    table = table.with_columns((cs.enum() | cs.categorical()).cast(pl.String))
    with replacing(path, pl.exceptions.ComputeError) as draft:
        if path.suffix.lower() == ".parquet":
            table.write_parquet(draft)
        else:
            # A leading quote keeps a spreadsheet from running a symbol or a name as a formula.
            table.with_columns(cs.string().str.replace(r"^([=+\-@\t\r])", "'$1")).write_csv(draft)
