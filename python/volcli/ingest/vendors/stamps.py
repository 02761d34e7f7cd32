"""When a file's quotes were made and when they expire, from its columns, its title and what the user says."""

import datetime as dt
import re
from typing import Any

import polars as pl

from volcli.core.errors import DataError
from volcli.core.notes import Note
from volcli.core.rows import Runs
from volcli.ingest.files.dates import DateReader
from volcli.ingest.files.numbers import require_readable
from volcli.ingest.files.table import Table, plain
from volcli.ingest.files.times import is_zone, zone_offset
from volcli.ingest.vendors.hints import Hints
from volcli.ingest.vendors.layout import Layout
from volcli.ingest.vendors.title import Title

_MOST_RUNS = 1_000_000
_DATASHOP_HOUR, _DATASHOP_MINUTES = 15.75, 15
"""The time of Cboe DataShop's "1545" columns on a full day, and how long that is before any day's close."""
_LONGEST_CLOSURE = 4
"""The days after a session on which a saved page can still show its closing quotes."""
_HOURS_OF_A_DATE = (-12, 32)
"""The hours from a date's midnight in UTC within which an exchange somewhere can be in that date's session."""


class Stamps:
    """The reader of one file's quote dates, times of day and expiries."""

    def __init__(self, table: Table, layout: Layout, title: Title, hints: Hints) -> None:
        self._table, self._layout, self._title, self._hints = table, layout, title, hints
        self._dates = DateReader(table.name, hints.date_order)
        is_datashop = any(plain(table.header[at]) == "bid1545" for at in layout.values())
        self.minutes_before_close = _DATASHOP_MINUTES if is_datashop and not hints.time else None
        self.notes: list[Note] = []
        self._of_file = self._stamp_of_file()

    def _stamp_of_file(self) -> dict[str, Any] | None:
        """The one `date`, `hour` and `utc_offset` of all the quotes, or None if each row's own hold."""
        given = self._hints.date
        if "date" in self._layout:
            stated = self._only_stamp() if given else None
            if stated is None:
                return None
        elif self._title.stamp:
            stated = self._dates.stamps(pl.Series([self._title.stamp])).row(0, named=True)
        else:
            return {"date": given}
        if not stated["date"] and not given:
            raise DataError(
                f"The title of {self._table.name} has {self._title.stamp!r}, which is not a date.", "Give `date`."
            )
        if not given or given == stated["date"]:
            return stated
        if stated["date"]:
            text = f"The date is {given}, as given, though the file is stamped {stated['date']}."
            self.notes.append(Note(text, "date given", date=str(given), stamped=str(stated["date"])))
        return {"date": given}

    def _only_stamp(self) -> dict[str, Any] | None:
        """The date of a file that was saved all at once, a little after the session that the user names."""
        names = [name for name in ("date", "time", "expiry") if name in self._layout]
        distinct = {name: self._table.distinct(self._layout[name]) for name in names}
        self._dates.learn_order(distinct.values())
        stamps = self._dates.stamps(distinct["date"])
        days = stamps["date"].drop_nulls().unique()
        if len(days) != 1 or not ("hour" in stamps or "time" in distinct):
            return None
        return {"date": days[0]} if 0 < (days[0] - self._hints.date).days <= _LONGEST_CLOSURE else None

    def runs_of_days(self) -> pl.DataFrame | None:
        """The `date` and `len` of each run of rows, if the date column alone tells them and they are not too many."""
        if self._of_file or self._has_zones():
            return None
        found: list[pl.DataFrame] = []
        column = [self._layout["date"]]
        for chunk in self._table.chunks(column, repetitive=column):
            runs = Runs(chunk.to_series())
            if self._dates.is_in_doubt(runs.distinct) or len(runs.heads) + sum(map(len, found)) > _MOST_RUNS:
                return None
            if "utc_offset" in (stamps := self._dates.stamps(runs.heads)):
                return None
            found.append(pl.DataFrame({"date": stamps["date"], "len": runs.lengths}))
        return pl.concat(found) if found else None

    def _has_zones(self) -> bool:
        """Whether a zone is named by the columns of the stamps, or by the first cells of a column of times."""
        if self._zone_in_name("date") or self._zone_in_name("time"):
            return True
        if "time" not in self._layout:
            return False
        cells = {name: self._table.sample(at) for name, at in self._layout.items() if name in ("date", "time")}
        return self._dates.is_in_doubt(cells["date"]) or "utc_offset" in self._quoted(cells, len(cells["date"]))

    def read(self, cells: dict[str, pl.Series], count: int) -> dict[str, pl.Series]:
        """The `date` and the `expiry`, each with its hour and offset, as far as the file gives them."""
        self._dates.learn_order(cells[name] for name in ("date", "expiry") if name in cells)
        columns = self._quoted(cells, count).to_dict()
        if "expiry" in cells:
            for name, column in self._stamps("expiry", cells).to_dict().items():
                columns["expiry" if name == "date" else f"expiry_{name}"] = column
        return columns

    def _quoted(self, cells: dict[str, pl.Series], count: int) -> pl.DataFrame:
        if self._of_file:
            stamps = pl.select(pl.repeat(value, count).alias(name) for name, value in self._of_file.items())
        else:
            stamps = self._stamps("date", cells)
            if self._hints.date and (stamps["date"] != self._hints.date).any():
                raise DataError(
                    f"{self._table.name} has its own dates, which are not {self._hints.date}.", "Leave out `date`."
                )
        if self._hints.time:
            return stamps.select("date", hour=_in_hours(self._hints.time))
        if self.minutes_before_close:
            return stamps.select("date", hour=_DATASHOP_HOUR)
        if "time" in cells and not self.notes:
            times = self._dates.times(cells["time"], stamps["date"])
            return self._in_named_zone("time", _at_times(stamps, times)) if "hour" in times else stamps
        return stamps

    def _stamps(self, field: str, cells: dict[str, pl.Series]) -> pl.DataFrame:
        stamps = self._dates.stamps(cells[field])
        require_readable(cells[field], stamps["date"], self._table.where(self._layout[field]), "date")
        return self._in_named_zone(field, stamps)

    def _zone_in_name(self, field: str) -> str | None:
        """The zone that a column's name ends in, as `snapshot_utc` and `Time (ET)` do."""
        name = self._table.header[self._layout[field]] if field in self._layout else ""
        words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
        return next((word for word in words if is_zone(word) and len(word) > 1), None)

    def _in_named_zone(self, field: str, stamps: pl.DataFrame) -> pl.DataFrame:
        if "hour" not in stamps or "utc_offset" in stamps or not (zone := self._zone_in_name(field)):
            return stamps
        moment = pl.col("date").cast(pl.Datetime("ms")) + pl.duration(minutes=60 * pl.col("hour"))
        return stamps.with_columns(utc_offset=pl.when(pl.col("hour").is_not_null()).then(zone_offset(zone, moment)))


def _in_hours(time: dt.time) -> float:
    return time.hour + time.minute / 60 + time.second / 3600


def _at_times(stamps: pl.DataFrame, times: pl.DataFrame) -> pl.DataFrame:
    """The rows' dates at their times. A whole stamp from another day says when a row was saved, and gives no time."""
    if "date" not in times:
        return times.with_columns(date=stamps["date"])
    days_later = (pl.col("date") - stamps["date"]).dt.total_days()
    belongs = days_later == 0
    if "utc_offset" in times:
        belongs |= (24 * days_later + pl.col("hour") - pl.col("utc_offset")).is_between(*_HOURS_OF_A_DATE)
    return times.select(
        pl.when(belongs).then(pl.exclude("date")), date=pl.when(belongs).then("date").otherwise(stamps["date"])
    )
