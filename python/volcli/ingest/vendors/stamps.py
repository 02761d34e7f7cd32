"""When a file's quotes were made and when they expire, from its columns, its title and what the user says."""

import datetime as dt
import re
from typing import Any

import polars as pl

from volcli.core.errors import DataError
from volcli.core.notes import Note
from volcli.core.rows import Runs
from volcli.ingest.files.dates import DateReader, are_months
from volcli.ingest.files.numbers import require_readable
from volcli.ingest.files.table import Table, any_matches, plain
from volcli.ingest.files.times import as_plain_dates, is_zone, zone_offset
from volcli.ingest.vendors.fields import END_OF_HOUR, EXPIRY_HEADING, LAST_CHANGE_NAMES
from volcli.ingest.vendors.hints import Hints
from volcli.ingest.vendors.layout import Layout, missing_fields
from volcli.ingest.vendors.symbols import parse_contracts
from volcli.ingest.vendors.title import Title
from volcli.market.venue import hour_of

Stamp = dict[str, Any]
"""A `date`, with its `hour` and `utc_offset` where they are known."""

_MOST_RUNS = 1_000_000
_MOST_ROWS_OF_A_SNAPSHOT = 2_000_000
_DATASHOP_HOUR, _DATASHOP_MINUTES = 15.75, 15
"""The time of Cboe DataShop's "1545" columns on a full day, and how long that is before any day's close."""
_LAST_SECOND = 3599 / 3600
_LONGEST_CLOSURE = 4
"""The days after a session on which a saved page can still show its closing quotes."""
_HOURS_OF_A_DATE = (-12, 32)
"""The hours from a date's midnight in UTC within which an exchange somewhere can be in that date's session."""


class Stamps:
    """The reader of one file's quote dates, times of day and expiries."""

    def __init__(self, table: Table, layout: Layout, title: Title, hints: Hints) -> None:
        self._table, self._layout, self._title, self._hints = table, layout, title, hints
        self._dates = DateReader(table.name, hints.date_order, title.date_order)
        is_datashop = any(plain(table.header[at]) == "bid1545" for at in layout.values())
        self.minutes_before_close = _DATASHOP_MINUTES if is_datashop and not hints.time else None
        self.notes: list[Note] = []
        self._is_overridden = False
        self._of_file = self._stamp_of_file()
        self.has_date = "date" in layout or self._of_file is not None
        self.expiry = self._expiry_of_file() if "expiry" in missing_fields(layout) else None
        """The one expiry of a file whose rows have none."""

    def _stamp_of_file(self) -> Stamp | None:
        """The one stamp of all the quotes, or None if each row has its own or nothing tells."""
        given = self._hints.date
        if "date" in self._layout:
            stated = self._last_change() or (self._saved_after(given) if given else None)
            if stated is None:
                return None
        elif self._title.stamp:
            stated = self._parsed(self._title.stamp)
        else:
            stated = None if given else self._stamp_in_name()
        if not given or (stated and stated["date"] == given):
            return stated
        if stated:
            self._is_overridden = True
            text = f"The date is {given}, as given, though the file is stamped {stated['date']}."
            self.notes.append(Note(text, "date given", date=str(given), stamped=str(stated["date"])))
        return {"date": given}

    def _parsed(self, text: str) -> Stamp | None:
        """A stamp in the title or the name. The expiries may show which of its day and month comes first."""
        cells = pl.Series([text])
        if "expiry" in self._layout:
            self._dates.learn_order([cells, self._table.sample(self._layout["expiry"])])
        stamp = self._dates.stamps(cells).row(0, named=True)
        return stamp if stamp["date"] else None

    def _last_change(self) -> Stamp | None:
        """The latest stamp of one snapshot in which each quote is stamped with its own last change."""
        column = self._layout["date"]
        if plain(self._table.header[column]) not in LAST_CHANGE_NAMES:
            return None
        if not 0 < self._table.row_count <= _MOST_ROWS_OF_A_SNAPSHOT:
            return None
        keys = [
            at
            for name, at in self._layout.items()
            if name in ("contract", "symbol", "root", "expiry", "strike", "right")
        ]
        rows = pl.concat(self._table.chunks([column, *keys]))
        if not keys or rows.select(str(at) for at in set(keys)).is_duplicated().any():
            return None
        self._dates.learn_order(rows[str(at)] for name, at in self._layout.items() if name in ("date", "expiry"))
        stamps = self._dates.stamps(rows[str(column)]).drop_nulls("date").sort(pl.all())
        if stamps.is_empty() or (stamps["date"][-1] - stamps["date"][len(stamps) // 2]).days > _LONGEST_CLOSURE:
            return None
        return stamps.row(-1, named=True)

    def _saved_after(self, session: dt.date) -> Stamp | None:
        """The date of a file that was saved all at once, a little after the session that the user names."""
        names = [name for name in ("date", "expiry") if name in self._layout]
        distinct = {name: self._table.distinct(self._layout[name]) for name in names}
        self._dates.learn_order(distinct.values())
        stamps = self._dates.stamps(distinct["date"])
        days = stamps["date"].drop_nulls().unique()
        if len(days) != 1 or not ("hour" in stamps or "time" in self._layout):
            return None
        return {"date": days[0]} if 0 < (days[0] - session).days <= _LONGEST_CLOSURE else None

    def _stamps_in_name(self) -> list[Stamp]:
        """The stamps in the file's name and its folder's, earliest first, and one for each date."""
        stamps = filter(None, map(self._parsed, reversed(self._title.stamps_in_name)))
        return [stamp for _, stamp in sorted({stamp["date"]: stamp for stamp in stamps}.items())]

    def _stamp_in_name(self) -> Stamp | None:
        """The date in the file's name that can be the quotes' own. Files are as often named by their expiry."""
        if not (stamps := self._stamps_in_name()):
            return None
        if not (expiries := self._known_expiries()):
            stamps = stamps[:1] if len(stamps) == 2 else []
        elif len(expiries) == 1:
            stamps = [stamp for stamp in stamps if stamp["date"] < expiries[0]]
        else:
            stamps = [stamp for stamp in stamps if (stamp["date"] - expiries[0]).days <= _LONGEST_CLOSURE]
        if len(stamps) != 1:
            return None
        date, hour = stamps[0]["date"], stamps[0].get("hour")
        when = f"{date} {dt.datetime.min + dt.timedelta(minutes=round(60 * hour)):%H:%M}" if hour else str(date)
        text = f"The quotes of {self._table.name} are taken as of {when}, going by its name."
        self.notes.append(Note(text, "date from name", "date", date=str(date)))
        return stamps[0]

    def _known_expiries(self) -> list[dt.date]:
        """The expiries, in order, that anything but a bare date in the name gives."""
        contracts = self._layout.get("contract", self._layout.get("call_contract"))
        if "expiry" in self._layout:
            found = self._dates.dates(self._table.distinct(self._layout["expiry"]))
        elif contracts is not None:
            found = parse_contracts(self._table.distinct(contracts), self._table.written(contracts))["expiry"]
        elif "expiry" not in missing_fields(self._layout):
            # Terms are counted from the quotes' date, whichever that is.
            return [dt.date.max]
        else:
            found = pl.Series([self._hints.expiry or self._expiry_in_title()], dtype=pl.Date)
        return found.drop_nulls().unique().sort().to_list()

    def _expiry_in_title(self) -> dt.date | None:
        stamp = self._parsed(self._title.expiry) if self._title.expiry else None
        return stamp["date"] if stamp else None

    def _expiry_of_file(self) -> dt.date | None:
        stated, given = self._expiry_in_title(), self._hints.expiry
        if stated and given and stated != given:
            raise DataError(f"{self._table.name} is of the expiry {stated}, not {given}.", "Leave out `expiry`.")
        if stated or given or not self.has_date:
            return stated or given
        if self._of_file:
            quoted = self._of_file["date"]
        else:
            quoted = self._dates.dates(self._table.distinct(self._layout["date"])).max() or dt.date.max
        later = [stamp["date"] for stamp in self._stamps_in_name() if stamp["date"] > quoted]
        if len(later) != 1:
            return None
        text = f"The options in {self._table.name} are taken to expire on {later[0]}, going by its name."
        self.notes.append(Note(text, "expiry from name", "expiry", expiry=str(later[0])))
        return later[0]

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
        """Whether a zone is named by the columns of the stamps, or by the first cell of a column of times."""
        if self._zone_in_name("date") or self._zone_in_name("time"):
            return True
        if "time" not in self._layout:
            return False
        first = self._table.written(self._layout["time"]).head(1)
        return any_matches(first, r"(?i)\d{9}|:\d\d(\.\d+)?\s*([ap]m)?\s*([-+]\d|[b-oq-z]|p[sd]?t)")

    def read(self, cells: dict[str, pl.Series], count: int) -> dict[str, pl.Series]:
        """The `date` and the `expiry`, each with its hour and offset, as far as the file gives them."""
        self._dates.learn_order(cells[name] for name in ("date", "expiry") if name in cells)
        if self._of_file:
            quoted = pl.select(pl.repeat(value, count).alias(name) for name, value in self._of_file.items())
        else:
            quoted = self._stamps("date", cells)
        expiries = self._stamps("expiry", cells) if "expiry" in cells else pl.DataFrame()
        if "expiry" in cells and plain(self._table.header[self._layout["expiry"]]) == EXPIRY_HEADING:
            expiries = expiries.select(pl.when(pl.col("date").is_null()).then(pl.col("date").forward_fill()))
        if "utc_offset" in expiries:
            quoted, expiries = as_plain_dates([quoted, expiries])
        if self._hints.date and (quoted["date"] != self._hints.date).any():
            raise DataError(
                f"{self._table.name} has its own dates, which are not {self._hints.date}.", "Leave out `date`."
            )
        of_expiry = {"expiry" if column.name == "date" else f"expiry_{column.name}": column for column in expiries}
        return self._timed(quoted, cells).to_dict() | of_expiry

    def _timed(self, quoted: pl.DataFrame, cells: dict[str, pl.Series]) -> pl.DataFrame:
        """The quotes' stamps at the time that the user, the vendor or a column of times gives."""
        if time := self._hints.time:
            return quoted.select("date", hour=hour_of(time))
        if self.minutes_before_close:
            return quoted.select("date", hour=_DATASHOP_HOUR)
        if "time" not in cells or self._is_overridden or (self._of_file and "hour" in self._of_file):
            return quoted
        if set(map(plain, self._table.header)) >= END_OF_HOUR:
            return quoted.select("date", hour=cells["time"].cast(pl.Float64, strict=False) + _LAST_SECOND)
        times = self._dates.times(cells["time"], quoted["date"])
        if "hour" not in times:
            return quoted
        if "date" not in times:
            return self._in_named_zone("time", times.with_columns(date=quoted["date"]))
        timed = _on_their_dates(self._in_named_zone("time", times), quoted["date"])
        return timed if timed["hour"].count() else quoted

    def _stamps(self, field: str, cells: dict[str, pl.Series]) -> pl.DataFrame:
        stamps = self._dates.stamps(cells[field])
        if field == "expiry" and not stamps["date"].count() and are_months(cells[field]):
            raise DataError(
                f"{self._table.where(self._layout[field])} holds months, such as {cells[field].drop_nulls()[0]}, "
                "and not the days of expiry.",
                "Write the days in, or import one month at a time with `expiry`.",
            )
        require_readable(cells[field], stamps["date"], self._table.where(self._layout[field]), "date")
        return self._in_named_zone(field, stamps)

    def _zone_in_name(self, field: str) -> str | None:
        """The zone in a column's name, such as `snapshot_utc` or `Time (ET)`."""
        name = self._table.header[self._layout[field]] if field in self._layout else ""
        words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
        return next((word for word in words if is_zone(word)), None)

    def _in_named_zone(self, field: str, stamps: pl.DataFrame) -> pl.DataFrame:
        if "hour" not in stamps or "utc_offset" in stamps or not (zone := self._zone_in_name(field)):
            return stamps
        moment = pl.col("date").cast(pl.Datetime("ms")) + pl.duration(minutes=60 * pl.col("hour"))
        return stamps.with_columns(utc_offset=pl.when(pl.col("hour").is_not_null()).then(zone_offset(zone, moment)))


def is_one_month(table: Table, column: int) -> bool:
    """Whether a column of expiries names a single month, so that the user can give the day."""
    return are_months(table.written(column)) and len(table.distinct(column)) == 1


def _on_their_dates(stamps: pl.DataFrame, dates: pl.Series) -> pl.DataFrame:
    """The stamps that fall in their rows' sessions, and else the dates alone: those stamps say when a row was saved."""
    days_later = (pl.col("date") - dates).dt.total_days()
    belongs = days_later == 0
    if "utc_offset" in stamps:
        belongs |= (24 * days_later + pl.col("hour") - pl.col("utc_offset")).is_between(*_HOURS_OF_A_DATE)
    return stamps.select(pl.when(belongs).then(pl.exclude("date")), date=pl.when(belongs).then("date").otherwise(dates))
