"""Times of day and time zones, as people write them."""

import datetime as dt
import zoneinfo
from functools import cache

import polars as pl

from volcli.core.errors import DataError

HOUR = 3_600_000
"""An hour in milliseconds."""

_TIME = (
    r"(?<h>\d\d?):(?<n>\d\d)(?::(?<s>\d\d)(?:[.,]\d+)?)?\s*(?:(?<half>[ap])\.?m\b\.?)?\s*"
    r"(?:(?:utc|gmt)?\s*(?<sign>[-+])(?<zone_h>\d\d?):?(?<zone_n>\d\d)?\b|[(\[]?(?<zone>[a-z_/]+(?: europe)?))?"
)
_OFFSETS = {
    "z": 0, "utc": 0, "gmt": 0, "bst": 1, "cest": 2, "mesz": 2, "eest": 3, "ist": 5.5, "hkt": 8, "sgt": 8, "jst": 9,
    "kst": 9, "aest": 10, "aedt": 11, "edt": -4, "cdt": -5, "mdt": -6, "pdt": -7,
}  # fmt: skip
_REGIONS = {
    abbreviation: region
    for region, abbreviations in {
        "America/New_York": "et est eastern",
        "America/Chicago": "ct cst central",
        "America/Denver": "mt mst",
        "America/Los_Angeles": "pt pst pacific",
        "Europe/Berlin": "cet mez",
    }.items()
    for abbreviation in abbreviations.split()
}
"""Zones whose offset depends on the day. People write EST all year round, and mean New York's clock."""
_CENTRES = (
    "America/New_York", "America/Chicago", "Europe/London", "Europe/Berlin", "Asia/Kolkata", "Asia/Hong_Kong",
    "Asia/Tokyo", "Australia/Sydney",
)  # fmt: skip


def with_times(dates: pl.Series, text: pl.Series, file: str) -> pl.DataFrame:
    """`moment`, each date at the time of day in its lower-case `text`, and `utc_offset`, where that names a zone."""
    if not text.str.contains(":", literal=True).any():
        return pl.DataFrame({"moment": dates}).with_columns(utc_offset=pl.lit(None, pl.Float64))
    hour, minute, second, zone_hours, zone_minutes = (
        pl.col(name).cast(pl.Int64).fill_null(0) for name in ("h", "n", "s", "zone_h", "zone_n")
    )
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "p"))
    parts = text.str.extract_groups(_TIME).struct.unnest().with_columns(date=dates)
    parts = parts.with_columns(moment=pl.col("date") + pl.duration(hours=hour, minutes=minute, seconds=second))
    offset = pl.col("sign").replace_strict({"+": 1, "-": -1}, default=None) * (zone_hours + zone_minutes / 60)
    for zone in parts.drop_nulls("date")["zone"].drop_nulls().unique():
        if not is_zone(zone):
            raise DataError(
                f"{file} has times in the zone {zone.upper()}, which volcli does not know.",
                "Write the zone as an offset from UTC, such as +02:00.",
            )
        offset = pl.when(pl.col("zone") == zone).then(zone_offset(zone, pl.col("moment"))).otherwise(offset)
    return parts.select(pl.col("moment").cast(pl.Datetime("ms")), utc_offset=offset)


def is_zone(word: str) -> bool:
    """Whether a lower-case word names a time zone."""
    return word in _OFFSETS or word in _REGIONS or ("/" in word and word in _full_names())


@cache
def _full_names() -> dict[str, str]:
    """The zones of the tz database, by their names in lower case."""
    return {name.lower(): name for name in zoneinfo.available_timezones()}


def zone_offset(zone: str, moment: pl.Expr) -> pl.Expr:
    """The hours that a named zone's clock is ahead of UTC when it shows `moment`."""
    if zone in _OFFSETS:
        return pl.lit(_OFFSETS[zone], pl.Float64)
    region = _REGIONS.get(zone) or _full_names()[zone]
    return offset_of(moment.dt.replace_time_zone(region, ambiguous="earliest", non_existent="null"))


def offset_of(zoned: pl.Expr) -> pl.Expr:
    """The hours that each moment's own clock is ahead of UTC."""
    return (zoned.dt.base_utc_offset() + zoned.dt.dst_offset()).dt.total_milliseconds() / HOUR


def as_stamps(moments: pl.DataFrame) -> pl.DataFrame:
    """A `moment` and its `utc_offset` as `date`, `hour` and `utc_offset`."""
    hour = pl.col("moment").dt.time().cast(pl.Int64) / (1e6 * HOUR)
    # Midnight, with a zone or without, is how libraries print a plain date, and must stay on its day.
    return moments.select(
        date=pl.col("moment").cast(pl.Date),
        hour=pl.when(hour > 0).then(hour),
        utc_offset=pl.when(hour > 0).then(pl.col("utc_offset").cast(pl.Float32)),
    )


def as_plain_dates(columns: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Columns of stamps as dates alone, if all are weekdays' midnights in one financial centre, written in UTC."""
    zoned = [stamps for stamps in columns if "utc_offset" in stamps]
    if not zoned or any("hour" in stamps and "utc_offset" not in stamps for stamps in columns):
        return columns
    # Midnight in UTC has no hour, and is London's midnight in winter.
    instant = pl.col("date").cast(pl.Datetime("ms", "UTC")) + pl.duration(minutes=60 * pl.col("hour").fill_null(0))
    for zone in _CENTRES:
        local = instant.dt.convert_time_zone(zone)
        fits = (local.dt.time() == dt.time()) & (local.dt.weekday() <= 5) & (pl.col("utc_offset").fill_null(0) == 0)
        if all(rows.select(fits.all()).item() for stamps in zoned for rows in (stamps.head(1), stamps)):
            return [stamps.select(date=local.dt.date()) if "utc_offset" in stamps else stamps for stamps in columns]
    return columns
