"""Dates and times as people write them. Day and month are never told apart by a guess."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from volcli.core.errors import DataError
from volcli.core.rows import Runs, by_distinct

EXCHANGE_ZONE = "America/New_York"
DATE_ORDERS = ("mdy", "dmy")

_MONTHS = {name: number for number, name in enumerate("jan feb mar apr may jun jul aug sep oct nov dec".split(), 1)}  # noqa: SIM905
_MONTH = f"(?<m>{'|'.join(_MONTHS)})[a-z]*"
_GAP = r"[-/., ]"
_YEAR_LAST = rf"^(?<a>\d\d?){_GAP}+(?<b>\d\d?){_GAP}+(?<y>\d{{4}}|\d\d)\b"
_SPELLINGS = (
    rf"^(?<y>\d{{4}}){_GAP}(?<m>\d\d?){_GAP}(?<d>\d\d?)",
    r"^(?<y>(?:19|20)\d\d)(?<m>\d\d)(?<d>\d\d)(?:\.0)?(?:$|[t _])",
    rf"^(?<y>\d{{4}}){_GAP}+{_MONTH}{_GAP}+(?<d>\d\d?)",
    rf"\b{_MONTH}{_GAP}+(?<d>\d\d?)(?:st|nd|rd|th)?{_GAP}+'?(?<y>\d{{4}}|\d\d)\b",
    rf"\b(?<d>\d\d?)(?:st|nd|rd|th)?{_GAP}*{_MONTH}{_GAP}*(?<y>\d{{4}}|\d\d)\b",
)
_TIME = r"(?<h>\d\d?):(?<n>\d\d)(?::(?<s>\d\d)(?:[.,]\d+)?)?\s*(?<half>[ap]m)?\s*(?<zone>z\b|utc|gmt|[-+]\d\d:?\d\d)?"
_SPREADSHEET_EPOCH = -25569


@dataclass
class DateReader:
    """Reads the dates of one file. `order` is given, or proved by the first date that can be read only one way."""

    file: str
    order: str | None = None

    def dates_together(self, columns: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
        """Looks at every column before it reads any, as expiries often settle what the quote date cannot."""
        for column in columns.values():
            if self.is_in_doubt(column.head(1)):
                self._learn(_tidy(pl.concat([Runs(other).distinct.cast(pl.String) for other in columns.values()])))
        return {name: self.dates(column) for name, column in columns.items()}

    def is_in_doubt(self, cells: pl.Series) -> bool:
        """Whether reading them needs an order of day and month that is not known yet."""
        return (
            self.order is None
            and cells.dtype in (pl.String, pl.Categorical)
            and not _tidy(cells).str.contains(r"^\d{4}").fill_null(False).all()
        )

    def moments(self, cells: pl.Series) -> pl.Series:
        """Exchange time, with midnight where a cell has no time of day."""
        if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
            return _exchange_time(cells)
        if cells.dtype.is_temporal():
            return cells.cast(pl.Datetime("ms"))
        return by_distinct(cells, lambda distinct: self._parse(_tidy(distinct)))

    def dates(self, cells: pl.Series) -> pl.Series:
        if cells.dtype.is_temporal():
            return self.moments(cells).cast(pl.Date)
        return by_distinct(cells, lambda distinct: self._parse(_tidy(distinct)).cast(pl.Date))

    def hours(self, cells: pl.Series) -> pl.Series:
        """The time of day in hours, from full stamps, clock times or decimal hours. Midnight counts as no time."""

        def convert(distinct: pl.Series) -> pl.Series:
            if distinct.dtype.is_numeric() and distinct.is_between(0, 24, "none").all():
                return distinct.cast(pl.Float64)
            text = _tidy(distinct)
            clock = text.str.replace(r"^(\d\d?:\d\d)", "2000-01-01 $1")
            moments = self.moments(distinct) if isinstance(distinct.dtype, pl.Datetime) else self._parse(clock)
            hours = moments.dt.time().cast(pl.Int64) / 3.6e12
            hours = hours.fill_null(text.str.replace(",", ".").cast(pl.Float64, strict=False))
            return hours.to_frame().select(pl.when(pl.first().is_between(0, 24, "none")).then(pl.first())).to_series()

        return by_distinct(cells, convert)

    def _learn(self, text: pl.Series) -> None:
        parts = text.str.extract_groups(_YEAR_LAST).struct.unnest().cast(pl.Int32)
        day_first, month_first = text.filter(parts["a"] > 12), text.filter(parts["b"] > 12)
        if len(day_first) and len(month_first):
            raise DataError(
                f"{self.file} has dates both like {day_first[0]} and like {month_first[0]}.",
                "Save it with dates as year-month-day.",
            )
        self.order = self.order or ("dmy" if len(day_first) else "mdy" if len(month_first) else None)

    def _parse(self, text: pl.Series) -> pl.Series:
        if text.str.contains(r"^(19|20)\d\d-\d\d-\d\d$").all():
            return text.str.to_datetime("%Y-%m-%d", time_unit="ms", strict=False)
        self._learn(text)
        parts = text.str.extract_groups(_YEAR_LAST).struct.unnest().cast(pl.Int32)
        doubtful = text.filter(parts["a"] != parts["b"])
        if self.order is None and len(doubtful):
            raise DataError(
                f"In {self.file}, {doubtful[0]} could have the day or the month first.",
                "Say which with --date-order dmy or --date-order mdy.",
            )
        month, day = "ba" if self.order == "dmy" else "ab"
        impossible = text.filter(parts[month] > 12)
        if len(impossible):
            raise DataError(
                f"In {self.file}, {impossible[0]} is not in the order {self.order}.",
                "Check --date-order, or save the file with dates as year-month-day.",
            )
        year_last = _YEAR_LAST.replace(f"<{month}>", "<m>").replace(f"<{day}>", "<d>")
        moments = pl.Series(dtype=pl.Datetime("ms")).extend_constant(None, len(text))
        for pattern in (*_SPELLINGS[:2], year_last, *_SPELLINGS[2:]):
            if moments.has_nulls():
                moments = moments.fill_null(_calendar_dates(text, pattern))
        return _with_time_of_day(moments, text).fill_null(_from_counts(text))


def _tidy(cells: pl.Series) -> pl.Series:
    spaced = cells.cast(pl.String).str.replace_all("[\u00a0\u2009\u202f]", " ")
    return spaced.str.strip_chars(" \t'\"=").str.to_lowercase().alias("text")


def _calendar_dates(text: pl.Series, pattern: str) -> pl.Series:
    year = pl.col("y").cast(pl.Int32)
    year = pl.when(year >= 100).then(year).when(year >= 70).then(year + 1900).otherwise(year + 2000)
    month = pl.col("m").replace({name: str(number) for name, number in _MONTHS.items()})
    moment = pl.concat_str(year, month, "d", separator="-").str.to_date("%Y-%m-%d", strict=False)
    parts = text.str.extract_groups(pattern).struct.unnest()
    return parts.select(pl.when(year.is_between(1900, 2200)).then(moment).cast(pl.Datetime("ms"))).to_series()


def _with_time_of_day(dates: pl.Series, text: pl.Series) -> pl.Series:
    if not text.str.contains(":", literal=True).any():
        return dates
    hour, minute, second = (pl.col(name).cast(pl.Int64).fill_null(0) for name in "hns")
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "pm"))
    offset = pl.col("zone").str.replace(":", "").cast(pl.Int64, strict=False).fill_null(0)
    offset = offset.sign() * (offset.abs() // 100 * 60 + offset.abs() % 100)
    local = pl.col("date") + pl.duration(hours=hour, minutes=minute, seconds=second, time_unit="ms")
    zoned = (local - pl.duration(minutes=offset, time_unit="ms")).dt.replace_time_zone("UTC")
    # Midnight with a zone is how libraries print a plain date, and must stay on its day.
    is_instant = pl.col("zone").is_not_null() & (hour + minute + second > 0)
    moment = (
        pl.when(is_instant).then(zoned.dt.convert_time_zone(EXCHANGE_ZONE).dt.replace_time_zone(None)).otherwise(local)
    )
    return text.str.extract_groups(_TIME).struct.unnest().with_columns(date=dates).select(moment).to_series()


def _from_counts(text: pl.Series) -> pl.Series:
    """Spreadsheet day numbers, and Unix time in seconds, milliseconds, microseconds or nanoseconds."""
    count = pl.first().cast(pl.Float64, strict=False)
    unix = (pl.when((count / unit).is_between(3e8, 5e9)).then(count / unit * 1000) for unit in (1, 1e3, 1e6, 1e9))
    days, milliseconds = (
        text.to_frame().select(moment.round().cast(pl.Int64).cast(pl.Datetime("ms"))).to_series()
        for moment in (
            pl.when(count.is_between(20_000, 80_000)).then(((count + _SPREADSHEET_EPOCH) * 86_400).round() * 1000),
            pl.coalesce(unix),
        )
    )
    return days.fill_null(_exchange_time(milliseconds.dt.replace_time_zone("UTC")))


def _exchange_time(zoned: pl.Series) -> pl.Series:
    own = zoned.dt.replace_time_zone(None)
    converted = zoned.dt.convert_time_zone(EXCHANGE_ZONE).dt.replace_time_zone(None)
    return own.zip_with((own == own.dt.truncate("1d")).fill_null(True), converted).cast(pl.Datetime("ms"))
