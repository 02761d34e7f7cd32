"""Dates and time stamps as people write them. Day and month are never told apart by a guess."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import polars as pl

from volcli.core.errors import DataError
from volcli.core.rows import Runs
from volcli.ingest.files.table import reading
from volcli.ingest.files.times import HOUR, as_stamps, offset_of, with_times

DATE_ORDERS = ("mdy", "dmy")

_MONTH_NAMES = (
    "jan ene gen jän", "feb fév fev", "mar mär mrz maa mrt", "apr avr abr", "may mai mag mei", "jun juin giu",
    "jul juil lug", "aug aoû aou ago", "sep set", "oct okt ott out", "nov", "dec déc dez dic",
)  # fmt: skip
"""How each month's name starts in English, French, German, Spanish, Italian, Portuguese and Dutch."""
_MONTHS = {name: str(number) for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_MONTH = f"(?<m>{'|'.join(_MONTHS)})[a-zéû]*"
_ISO_DATE = r"^(19|20)\d\d-\d\d-\d\d$"
_GAP = r"[-/., ]"
_YEAR_LAST = rf"^(?<a>\d\d?){_GAP}+(?<b>\d\d?){_GAP}+(?<y>\d{{4}}|\d\d)\b"
_SPELLINGS = (
    rf"^(?<y>\d{{4}}){_GAP}(?<m>\d\d?){_GAP}(?<d>\d\d?)",
    r"^(?<y>(?:19|20)\d\d)(?<m>\d\d)(?<d>\d\d)(?:\.0)?(?:$|[t _])",
    rf"^(?<y>\d{{4}}){_GAP}+{_MONTH}{_GAP}+(?<d>\d\d?)",
    rf"\b{_MONTH}{_GAP}+(?<d>\d\d?)(?:st|nd|rd|th)?{_GAP}+'?(?<y>\d{{4}}|\d\d)(?:$|[^:\d])",
    rf"\b(?<d>\d\d?)(?:st|nd|rd|th|er| de)?{_GAP}*{_MONTH}(?: de)?{_GAP}*(?<y>\d{{4}}|\d\d)\b",
)
_MONTH_ALONE = rf"^((19|20)\d\d{_GAP}?(0[1-9]|1[0-2])|({_MONTH}|\d\d?){_GAP}*(19|20)\d\d|[a-z]{{3}}-?\d\d)$"
_RESPELLINGS = {
    r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]": "$1-$2-$3",
    r"^((?:19|20)\d{6})[t_ ]?(\d\d)(\d\d)(?:\d\d)?(z?|[-+][\d:]+)$": "$1 $2:$3$4",
    r"^(.* \d\d?) (\d\d:\d\d.*) (\d{4})$": "$1 $3 $2",
    r"^(\d{4}-\d\d-\d\d):\d+$": "$1",
    r"(:\d\d) ?(uhr|hrs|h)\b": "$1",
}
"""Stamps that are put in a usual form first: East Asian, without colons, with the year last, and with a suffix."""
_SPREADSHEET_EPOCH = -25569
"""Day zero of spreadsheets, in days from 1970."""
_SPREADSHEET_DAYS = (10_000, 80_000)
_LAST_SAS_DAY = 30_000
"""SAS and Stata count days from 1960, so their dates up to 2042 look like a spreadsheet's up to 1982."""


@dataclass
class DateReader:
    """The reader of one file's dates. `order` is given, or proved by the first date that can be read only one way."""

    file: str
    order: str | None = None
    usual_order: str | None = None
    """The order that the file's publisher writes, which serves for dates within one month that prove none."""

    def learn_order(self, columns: Iterable[pl.Series]) -> None:
        """Looks at all the columns together, as expiries often settle what the quote date cannot."""
        columns = list(columns)
        if any(self.is_in_doubt(column.head(1)) for column in columns):
            self._learn(_tidy(pl.concat([Runs(column).distinct.cast(pl.String) for column in columns])))

    def is_in_doubt(self, cells: pl.Series) -> bool:
        """Whether reading them needs an order of day and month that is not known yet."""
        return (
            self.order is None
            and cells.dtype in (pl.String, pl.Categorical)
            and not _tidy(cells).str.contains(r"^\d{4}").fill_null(False).all()
        )

    def dates(self, cells: pl.Series) -> pl.Series:
        """The dates as written."""
        return self.stamps(cells)["date"]

    def stamps(self, cells: pl.Series) -> pl.DataFrame:
        """The `date` as written, with `hour` if any cell has a time of day and `utc_offset` if any names its zone."""
        if cells.dtype == pl.Date:
            return cells.to_frame("date")
        return _each_distinct(cells, self._stamps)

    def times(self, cells: pl.Series, dates: pl.Series) -> pl.DataFrame:
        """The stamps of a column beside `dates` that holds clock times, decimal hours or whole stamps."""
        first = _tidy(cells.drop_nulls().head(1))
        if first.str.contains(r"^\d\d?:\d\d.*[a-z]{2}$").any():
            # The offset of a zone such as ET depends on the day.
            return self.stamps(dates.cast(pl.String) + " " + cells.cast(pl.String).str.strip_chars())
        return _each_distinct(cells, self._times)

    def _stamps(self, cells: pl.Series) -> pl.DataFrame:
        if cells.dtype == pl.String and (text := cells.str.strip_chars()).str.contains(_ISO_DATE).all():
            return text.str.to_date("%Y-%m-%d", strict=False).to_frame("date")
        return as_stamps(self._moments(cells))

    def _times(self, cells: pl.Series) -> pl.DataFrame:
        text = _tidy(cells)
        number = text.str.replace(",", ".").cast(pl.Float64, strict=False)
        if number.count() and number.is_between(0, 24 * HOUR).all():
            return pl.DataFrame({"hour": _hours_from_numbers(number)})
        if text.str.contains(r"^\d\d?:\d\d").any():
            return as_stamps(self._moments("2000-01-01 " + text)).drop("date")
        return self._stamps(cells)

    def _learn(self, text: pl.Series) -> None:
        parts = text.str.extract_groups(_YEAR_LAST).struct.unnest().cast(pl.Int32)
        day_first, month_first = text.filter(parts["a"] > 12), text.filter(parts["b"] > 12)
        if len(day_first) and len(month_first):
            raise DataError(
                f"{self.file} has dates both like {day_first[0]} and like {month_first[0]}.",
                "Save it with dates as year-month-day.",
            )
        if not self.order and (len(day_first) or len(month_first)):
            self.order = "dmy" if len(day_first) else "mdy"

    def _moments(self, cells: pl.Series) -> pl.DataFrame:
        """`moment`, on the clock that it is written in, and that clock's `utc_offset`."""
        if isinstance(cells.dtype, pl.Datetime):
            with reading(self.file, ZoneInfoNotFoundError):
                ZoneInfo(cells.dtype.time_zone or "UTC")  # Polars would panic at one that does not exist.
            offset = offset_of(pl.first()) if cells.dtype.time_zone else pl.lit(None, pl.Float64)
            return cells.to_frame().select(moment=pl.first().dt.replace_time_zone(None), utc_offset=offset)
        text = _tidy(cells)
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.count() and numbers.is_between(_SPREADSHEET_DAYS[0], _LAST_SAS_DAY).all():
            raise DataError(
                f"In {self.file}, the date {numbers.drop_nulls()[0]:g} could count days from 1960, as SAS and Stata "
                "do, or from 1900, as spreadsheets do.",
                "Save it with dates as year-month-day.",
            )
        counted = _from_counts(text)
        if counted["moment"].count() == len(text):
            return counted
        for pattern, usual in _RESPELLINGS.items():
            text = text.str.replace(pattern, usual)
        written = with_times(self._midnights(text), text, self.file)
        return written.select(pl.col(name).fill_null(counted[name]) for name in written.columns)

    def _midnights(self, text: pl.Series) -> pl.Series:
        """The start of the day that each cell spells."""
        self._learn(text)
        parts = text.str.extract_groups(_YEAR_LAST).struct.unnest().cast(pl.Int32)
        doubtful = text.filter(parts["a"] != parts["b"])
        order = self.order
        if order is None and parts["b" if self.usual_order == "dmy" else "a"].drop_nulls().n_unique() == 1:
            order = self.usual_order
        if order is None and len(doubtful):
            raise DataError(
                f"In {self.file}, {doubtful[0]} could have the day or the month first.",
                "Say which with `date_order='dmy'` or `date_order='mdy'`.",
            )
        month, day = "ba" if order == "dmy" else "ab"
        impossible = text.filter(parts[month] > 12)
        if len(impossible):
            raise DataError(
                f"In {self.file}, {impossible[0]} is not in the order {order}.",
                "Check `date_order`, or save the file with dates as year-month-day.",
            )
        year_last = _YEAR_LAST.replace(f"<{month}>", "<m>").replace(f"<{day}>", "<d>")
        midnights = pl.Series(dtype=pl.Datetime("ms")).extend_constant(None, len(text))
        for pattern in (*_SPELLINGS[:2], year_last, *_SPELLINGS[2:]):
            if midnights.has_nulls():
                midnights = midnights.fill_null(_calendar_dates(text, pattern))
        return midnights


def are_months(cells: pl.Series) -> bool:
    """Whether the cells name months without a day, as 202406 and Jun 2024 do."""
    written = _tidy(cells.drop_nulls().unique())
    return len(written) > 0 and written.str.contains(_MONTH_ALONE).all()


def _each_distinct(cells: pl.Series, convert: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
    """A row for each cell, converting each distinct one once. Columns but `date` are left out if they are empty."""
    runs = Runs(cells)
    converted = convert(runs.distinct)
    converted = converted.select(column for column in converted if column.name == "date" or column.count())
    return runs.spread(converted) if converted.width else converted


def _tidy(cells: pl.Series) -> pl.Series:
    spaced = pl.first().cast(pl.String).str.normalize("NFKC").str.replace_all("\u2212", "-", literal=True)
    return cells.to_frame().select(text=spaced.str.strip_chars(" \t'\"=").str.to_lowercase()).to_series()


def _calendar_dates(text: pl.Series, pattern: str) -> pl.Series:
    year = pl.col("y").cast(pl.Int32)
    year = pl.when(year >= 100).then(year).when(year >= 70).then(year + 1900).otherwise(year + 2000)
    date = pl.concat_str(year, pl.col("m").replace(_MONTHS), "d", separator="-").str.to_date("%Y-%m-%d", strict=False)
    parts = text.str.extract_groups(pattern).struct.unnest()
    return parts.select(pl.when(year.is_between(1900, 2200)).then(date).cast(pl.Datetime("ms"))).to_series()


def _from_counts(text: pl.Series) -> pl.DataFrame:
    """Spreadsheets' day numbers, and Unix time in seconds, milliseconds, microseconds or nanoseconds."""
    count = pl.first().cast(pl.Float64, strict=False)
    unix = pl.coalesce(pl.when((count / unit).is_between(3e8, 5e9)).then(count / unit) for unit in (1, 1e3, 1e6, 1e9))
    spreadsheet = pl.when(count.is_between(*_SPREADSHEET_DAYS)).then((count + _SPREADSHEET_EPOCH) * 86_400)
    moment = (1000 * pl.coalesce(spreadsheet, unix).round()).cast(pl.Int64).cast(pl.Datetime("ms"))
    return text.to_frame().select(moment=moment, utc_offset=pl.when(unix.is_not_null()).then(0.0))


def _hours_from_numbers(numbers: pl.Series) -> pl.Series:
    """Hours, from a day's fraction, decimal hours, HHMM, HHMMSS or milliseconds. The largest number tells which."""
    values, largest = numbers.to_numpy(), numbers.to_frame().max().item()
    if largest <= 24:
        hours = values * 24 if largest < 1 else values
    elif largest <= 240_000:
        clock = values * 100 if largest <= 2400 else values
        minutes, seconds = clock // 100 % 100, clock % 100
        hours = np.where((minutes < 60) & (seconds < 60), clock // 10_000 + minutes / 60 + seconds / 3600, np.nan)
    else:
        hours = values / HOUR
    return pl.Series(np.where((hours > 0) & (hours < 24), hours, np.nan), nan_to_null=True)
