"""Files about the underlying: its daily closes and its dividends."""

from pathlib import Path

import polars as pl

from volcli.data.tables.dated import DATE_NAMES, DatedTable
from volcli.data.tables.files import each_file
from volcli.data.tables.table import open_table, plain
from volcli.domain.errors import DataError
from volcli.storage.scratch import scratch_folder

# Never "Adj Close": strikes are not adjusted for later dividends.
CLOSE_NAMES = ("close", "closelast", "closeprice", "last", "pxlast", "spot", "price", "value")
_DIVIDEND_NAMES = ("dividend", "dividends", "amount", "cashamount", "cash", "value")


def read_closes(path: Path, date_order: str | None = None) -> pl.DataFrame:
    """`date` and `spot`."""
    return _read(path, "spot", CLOSE_NAMES, "Close", date_order)


def read_dividends(path: Path, date_order: str | None = None) -> pl.DataFrame:
    """`date`, the ex-date, and `amount`."""
    return _read(path, "amount", _DIVIDEND_NAMES, "Dividend", date_order)


def _read(path: Path, series: str, names: tuple[str, ...], title: str, date_order: str | None) -> pl.DataFrame:
    parts = []
    with scratch_folder() as scratch:
        for file in each_file([path], scratch):
            dated = DatedTable(open_table(file, lambda cell: plain(cell) in DATE_NAMES + names), date_order)
            column = dated.value_column(names, title)
            if plain(dated.table.header[column]).startswith("adj"):
                raise DataError(f"{file.name} has only adjusted prices.", "Give the closes as they were quoted.")
            parts.append(dated.read({series: column}))
    rows = pl.concat(parts).unique().sort("date")
    if rows["date"].is_duplicated().any():
        raise DataError(f"The files in {path} disagree about a day.", "Give one file, for one underlying.")
    if len(negative := rows.filter(pl.col("value") < 0)):
        raise DataError(f"{path} has a negative {title} on {negative['date'][0]}.", "Correct that row.")
    return rows.filter(pl.col("value") > 0).select("date", pl.col("value").alias(series))
