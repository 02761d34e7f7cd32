"""Tables of values by date: closes, dividends and market series."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from volcli.core.errors import DataError
from volcli.ingest.files.dates import DateReader
from volcli.ingest.files.numbers import decimal_mark, require_readable, to_numbers, unreadable
from volcli.ingest.files.table import Table, WrongTable, plain
from volcli.ingest.files.times import as_plain_dates

DATE_NAMES = (
    "exdate", "exdividenddate", "exeffdate", "exdivdate", "ex", "date", "day", "timeperiod", "fridayofweek",
    "observationdate", "tradedate", "quotedate", "datetime", "timestamp", "time", "index",
)  # fmt: skip
MOST_ROWS = 50_000_000
"""The rows in a file of closes, dividends or a series."""


@dataclass(frozen=True)
class DatedTable:
    """A table with a column of dates."""

    table: Table
    date_order: str | None = None
    usual_order: str | None = None
    """The order of day and month that the table's publisher writes."""

    @property
    def date_column(self) -> int:
        """The position of the dates."""
        column = self.find(DATE_NAMES)
        if column is None:
            raise self.lacks("date")
        return column

    def find(self, names: tuple[str, ...]) -> int | None:
        """The column with the earliest of the names."""
        header = [plain(cell) for cell in self.table.header]
        return next((header.index(name) for name in names if name in header), None)

    def value_column(self, names: tuple[str, ...], what: str) -> int:
        """The column with one of the names, or else the only one beside the date."""
        others = [
            index
            for index, cell in enumerate(self.table.header)
            if cell not in ("", "index") and index != self.date_column
        ]
        column = self.find(names)
        if column is None and len(others) != 1:
            raise self.lacks(what)
        return others[0] if column is None else column

    def lacks(self, what: str) -> DataError:
        """The error for a table without the column."""
        return WrongTable(
            f"{self.table.name} has no {what} column; it has {', '.join(filter(None, self.table.header[:12]))}.",
            "Give a file with a header such as date,value.",
        )

    def read(self, columns: Mapping[str, int], *, named_by: int | None = None, add_up: bool = False) -> pl.DataFrame:
        """The `series`, `date` and `value` of each value, sorted in that order.

        The series are named by `columns`, or by the cells of the column `named_by`. Different values on one
        day conflict, unless they are payments, which `add_up`.
        """
        name, date_column = self.table.name, self.date_column
        self.table.require_whole()
        if self.table.row_count > MOST_ROWS:
            raise DataError(f"{name} has over {MOST_ROWS:,} rows.", "Give a file with one row a day.")
        chunks = list(self.table.chunks([date_column, *columns.values(), named_by or date_column]))
        if not chunks:
            raise DataError(f"{name} has no rows.", "Check the file.")
        cells = pl.concat(chunks)
        stamps = DateReader(name, self.date_order, self.usual_order).stamps(cells[str(date_column)])
        dates = as_plain_dates([stamps])[0]["date"]
        require_readable(cells[str(date_column)], dates, self.table.where(date_column), "date", can_map=False)
        is_dated = dates.is_not_null()
        mark = decimal_mark((cells[str(column)].filter(is_dated) for column in columns.values()), name)
        parts = []
        for series, column in columns.items():
            where, written = self.table.where(column), cells[str(column)]
            values = to_numbers(written, mark, where)
            require_readable(written, values, where, "number", can_map=False)
            # Passed over, an older yield would stand in for it, or a dividend would be lost.
            if len(corrupt := unreadable(written.filter(is_dated), values.filter(is_dated))):
                raise DataError(
                    f"{where} holds {corrupt[0]!r}, which is not a number.", "Correct it, or leave it blank."
                )
            undated = cells[str(date_column)].filter(dates.is_null() & values.is_not_null()).cast(pl.String)
            if len(undated := undated.filter(undated.str.contains(r"\d"))):
                raise DataError(f"{name} has a value dated {undated[0]!r}, which is not a date.", "Correct that row.")
            names = series if named_by is None else cells[str(named_by)]
            parts.append(pl.DataFrame({"series": names, "date": dates, "value": values}))
        rows = pl.concat(parts).drop_nulls().unique().sort("series", "date", "value")
        if add_up and not (rows["value"] < 0).any():
            rows = rows.group_by("series", "date", maintain_order=True).sum()
        if rows.is_empty():
            raise DataError(f"{name} has no dated values.", "Check the file.")
        if len(twice := rows.filter(pl.struct("series", "date").is_duplicated())):
            raise DataError(f"{name} has two different values for {twice['date'][0]}.", "Keep one row for each day.")
        return rows
