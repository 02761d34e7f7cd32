"""The market series as they were known on each day."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from volcli.core.errors import DataError
from volcli.core.units import Flags, Floats
from volcli.market.series import INDICES, INDICES_VENUE, as_known_on
from volcli.market.venue import Dates, Venue
from volcli.market.venue_files import shipped_exchange

_LEAD_DAYS = 365
"""The days before a data set's first over which a series is followed."""


class StaleSeries(DataError):
    """A market series that a model cannot do without, and that is missing on a day."""


@dataclass(frozen=True)
class KnownSeries:
    """The market series up to a day."""

    _every: pl.DataFrame = field(repr=False)
    _calendar: Dates
    """The run of days that most questions are about."""
    _last: dt.date = dt.date.max
    _gaps: pl.Expr | None = None
    """The values that cannot be read."""
    _daily: dict[str, Floats] = field(default_factory=dict, repr=False)
    """Each series that has been asked for, on each day of the calendar."""

    @classmethod
    def of(cls, series: pl.DataFrame, venue: Venue, dates: Dates) -> "KnownSeries":
        """The series for a venue's sorted dates, without the indices if those close later than it does."""
        if _closes_earlier(venue, shipped_exchange(INDICES_VENUE).venue(None)):
            series = series.filter(~pl.col("series").is_in(INDICES))
        return cls(series, np.arange(dates[0] - _LEAD_DAYS, dates[-1] + 1) if len(dates) else dates)

    def until(self, last: dt.date, gaps: pl.Expr | None) -> "KnownSeries":
        """What is public by a day, less some values."""
        return replace(self, _last=last, _gaps=gaps, _daily=self._daily if gaps is None else {})

    @cached_property
    def table(self) -> pl.DataFrame:
        """Each one's name as `series`, and its `value` by `date`, `public` from that day on."""
        return self._without_gaps.filter(pl.col("public") <= self._last)

    def on(self, name: str, dates: Dates) -> Floats:
        """A series as it was known on each date, with NaN where it is stale or there is no date."""
        calendar, is_date, values = self._calendar, ~np.isnat(dates), np.full(len(dates), np.nan)
        if not len(days := dates[is_date]):
            return values
        if len(calendar) and calendar[0] <= days.min() and days.max().item() <= min(calendar[-1].item(), self._last):
            if name not in self._daily:
                self._daily[name] = as_known_on(pl.Series(calendar), self._without_gaps, [name])[name].to_numpy()
            values[is_date] = self._daily[name][(days - calendar[0]).astype(np.int64)]
        else:
            values[is_date] = as_known_on(pl.Series(days), self.table, [name])[name].to_numpy()
        return values

    def cover(self, dates: Dates, names: Sequence[str]) -> Flags:
        """Whether each date has a value of every one of the series."""
        is_known = np.ones(len(dates), np.bool_)
        for name in names:
            is_known &= ~np.isnan(self.on(name, dates))
        return is_known

    def require(self, dates: Dates, names: Sequence[str]) -> None:
        """Raises `StaleSeries` unless each of the sorted dates has a value of every one of the series."""
        gapped = {name: days for name in names if len(days := dates[~self.cover(dates, [name])])}
        cure = "Load newer files with `load_market()` or `fetch_market()`, narrow the dates, or use `anchor='chain'`."
        if absent := [name for name in gapped if name not in self._every["series"]]:
            verb = "is" if len(absent) == 1 else "are"
            raise StaleSeries(f"The market series {', '.join(absent)} {verb} missing.", cure)
        if gapped:
            name, lacking = next(iter(gapped.items()))
            own = self._every.filter(series=name)["date"].sort()
            span = f"{lacking[0]}" if len(lacking) == 1 else f"{len(lacking):,} days from {lacking[0]} to {lacking[-1]}"
            raise StaleSeries(
                f"The market series {name} is missing or stale on {span}; it runs from {own[0]} to {own[-1]}.", cure
            )

    def begun_by(self, date: dt.date) -> set[str]:
        """The names of the series that had a public value by the date."""
        return set(self.table.filter(pl.col("public") <= date)["series"].unique())

    def weekdays_until(self, last: np.datetime64) -> Dates:
        """The weekdays from a year before the data set's first day, over which a series can be followed."""
        days = np.arange(min([last, *self._calendar[:1]]), last + 1)
        return days[np.is_busday(days)]

    @cached_property
    def _without_gaps(self) -> pl.DataFrame:
        return self._every if self._gaps is None else self._every.remove(self._gaps)


def _closes_earlier(venue: Venue, other: Venue) -> bool:
    """Whether a venue closes before another in winter or in summer, as not every zone moves its clocks."""

    def close(of: Venue, day: dt.date) -> dt.datetime:
        return dt.datetime.combine(day, of.closes, ZoneInfo(of.zone))

    return any(close(venue, day) < close(other, day) for day in (dt.date(2020, 1, 2), dt.date(2020, 7, 2)))
