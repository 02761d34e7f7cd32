"""When a file's quotes were made, from its title, its columns and what the user says."""

import datetime as dt
import re
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from volcli.core.errors import DataError
from volcli.core.rows import Runs
from volcli.ingest.files.dates import DateReader
from volcli.ingest.files.numbers import decimal_mark, require_readable, to_numbers
from volcli.ingest.files.table import Table, plain
from volcli.ingest.vendors.hints import Hints
from volcli.ingest.vendors.layout import Layout
from volcli.ingest.vendors.moment import Moment, overridden, quoted_at
from volcli.market.calendar import OPEN_HOUR


@dataclass(frozen=True)
class Preamble:
    saved_at: dt.datetime | None = None
    spot: float | None = None
    symbol: str | None = None


def read_preamble(table: Table, dates: DateReader) -> Preamble:
    """Only what is labelled, or in Cboe's own form, counts: the date in a report's title need not be the quotes'."""
    saved_at, spot, symbol = None, None, None
    for cells in (cells for row in table.preamble if (cells := [cell for cell in row if cell])):
        labelled = [match[1] for cell in cells if (match := re.fullmatch(r"(?:last|spot)\s*:\s*(.+)", cell, re.I))]
        if (named := re.fullmatch(r"(\^?[A-Za-z.]{1,6}) \(.*\)", cells[0])) and len(cells) > 1:
            symbol, labelled = named[1], [cells[1]]
        if labelled:
            written = pl.Series(labelled)
            spot = to_numbers(written, decimal_mark([written], table.name), f"The title of {table.name}")[0]
        if stamp := re.fullmatch(r"(?:quote )?date\s*:\s*(.+)|(.+@.+ ET)", cells[0], re.I):
            saved_at = dates.moments(pl.Series([stamp[1] or stamp[2]]))[0]
    return Preamble(saved_at, spot, symbol)


_MOST_RUNS = 1_000_000


class Clock:
    def __init__(self, table: Table, layout: Layout, hints: Hints) -> None:
        self._table, self._layout, self._hints = table, layout, hints
        self._dates = DateReader(table.name, hints.date_order)
        self.preamble = read_preamble(table, self._dates)
        self.assumptions: list[str] = []
        self._timed = True
        self._moment: Moment | None = None

    def settle(self, symbol: Callable[[], str | None]) -> None:
        """Finds the one moment of all the quotes, unless each row's own date holds."""
        stamp = self._early_stamp() if "date" in self._layout else self.preamble.saved_at
        self._moment = quoted_at(stamp, symbol(), self._hints.calendar) if stamp else None
        if (day := self._hints.date) and self._moment:
            self._moment = overridden(self._moment, day)
        elif day and "date" not in self._layout:
            self._moment = Moment(day)
        if self._moment and self._moment.assumption:
            self.assumptions.append(self._moment.assumption)

    def _early_stamp(self) -> dt.datetime | None:
        """The latest stamp of a file that holds one day, and all of it from before the open."""
        clock = self._layout.get("time", self._layout["date"])

        def latest_if_early(cells: pl.Series) -> float | None:
            # Only the time matters here, and the order of day and month may not be known yet.
            reader = DateReader(self._table.name, self._dates.order)
            if reader.is_in_doubt(cells):
                cells = cells.str.extract(r"(\d\d?:\d\d.*)").fill_null(cells.str.extract(r"^\s*([\d.,]+)\s*$"))
                cells = cells.filter(~cells.str.contains(r"\.\d+\."))
            hours = reader.hours(cells).drop_nulls().sort() if cells.count() else pl.Series()
            return hours[-1] if len(hours) and hours[-1] < OPEN_HOUR else None

        if not latest_if_early(self._table.sample(clock).head(20)):
            return None
        if not (hour := latest_if_early(self._table.distinct(clock))):
            return None
        cells = {name: self._table.distinct(at) for name, at in self._layout.items() if name in ("date", "expiry")}
        days = self._dates.dates_together(cells)["date"].drop_nulls().unique()
        if len(days) == 1:
            return dt.datetime.combine(days[0], dt.time()) + dt.timedelta(minutes=round(60 * hour))
        # In a history, an early hour on every row is most often midnight in another zone.
        self._timed = False
        self.assumptions.append("Every time stamp is before the open, so each is taken as the close of its own date.")
        return None

    def runs_of_days(self) -> pl.DataFrame | None:
        """The `date` and `len` of each run of rows, if the date column alone tells them and they are not too many."""
        if self._moment:
            return pl.DataFrame({"date": self._moment.day, "len": self._table.row_count})
        found: list[pl.DataFrame] = []
        column = [self._layout["date"]]
        for chunk in self._table.chunks(column, repetitive=column):
            runs = Runs(chunk.to_series())
            if self._dates.is_in_doubt(runs.distinct) or len(runs.heads) + sum(map(len, found)) > _MOST_RUNS:
                return None
            found.append(pl.DataFrame({"date": self._dates.dates(runs.heads), "len": runs.lengths}))
        return pl.concat(found)

    def read(self, cells: dict[str, pl.Series], count: int) -> dict[str, pl.Series]:
        """Those of `date`, `expiry` and `hour` that the file gives."""
        columns = self._dates.dates_together({name: cells[name] for name in ("date", "expiry") if name in cells})
        for name, dates in columns.items():
            require_readable(cells[name], dates, self._table.where(self._layout[name]), "date")
        hour = 15.75 if any(plain(self._table.header[at]) == "bid1545" for at in self._layout.values()) else None
        if self._moment:
            columns["date"], hour = pl.repeat(self._moment.day, count, eager=True), self._moment.hour
        elif self._hints.date and (columns["date"] != self._hints.date).any():
            raise DataError(
                f"{self._table.name} has its own dates, which are not {self._hints.date}.", "Leave out --date."
            )
        if hour := self._hints.hour or hour:
            columns["hour"] = pl.repeat(hour, count, eager=True)
        elif self._has_own_hours(cells):
            columns["hour"] = self._dates.hours(cells.get("time", cells.get("date", pl.Series())))
        return columns

    def _has_own_hours(self, cells: dict[str, pl.Series]) -> bool:
        if "date" not in cells:
            return "time" in cells
        if self._moment or not self._timed:
            return False
        return "time" in cells or bool(self._dates.hours(cells["date"].head(2000)).count())
