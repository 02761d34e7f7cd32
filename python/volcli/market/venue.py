"""Venues: the hours, calendar and contract terms under which an underlying's options trade."""

import datetime as dt
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli.core.units import DAYS_PER_YEAR, SESSIONS_PER_YEAR, Flags, Floats

Dates = npt.NDArray[np.datetime64]
"""An array of days."""
Times = npt.NDArray[np.datetime64]
"""An array of moments on a venue's own clock, in milliseconds."""

_MILLISECONDS_A_DAY = 86_400_000
PLAIN_CALENDARS = {"weekdays": "1111100", "everyday": "1111111"}
SETTLEMENT_DAYS = ("every day", "friday", "third friday")


@dataclass(frozen=True)
class Settlement:
    """A time of day at which some expiries settle, in place of the close."""

    at: dt.time
    on: str = "every day"
    months: tuple[int, ...] = tuple(range(1, 13))
    roots: tuple[str, ...] = ()
    """The roots that it holds for. With none, it holds for all."""


@dataclass(frozen=True)
class Venue:
    """The terms of one underlying's options. Times are on the clock of `zone`."""

    name: str
    """The venue's name."""
    zone: str
    """Its time zone, such as America/New_York."""
    calendar: str
    """`weekdays`, `everyday`, or an exchange's code in the `holidays` library."""
    opens: dt.time
    """A time after `ends` is on the evening before, and one equal to it means that trading never stops."""
    closes: dt.time
    """When a day's closing prices are taken, and when options settle unless `settlement` says otherwise."""
    ends: dt.time
    """When trading stops. Quotes with a later stamp are those of this moment."""
    currency: str
    """The currency of prices."""
    multiplier: float | None
    """Units of the underlying in a contract. None where only the file can tell."""
    tick: float
    """The smallest step of a price."""
    exercise: str
    """`american` or `european`."""
    underlying: str = "spot"
    """`spot`; `futures`, of which each expiry has its own; or `index`, which cannot be held and so follows futures."""
    prices: str = "cash"
    """`cash`, or `coin` where prices are quoted in units of the underlying."""
    half_day_closes: dt.time | None = None
    """The close of a shortened session."""
    last_day_ends: dt.time | None = None
    """When an option stops trading on its own last day, if that is after the close."""
    settlement: tuple[Settlement, ...] = ()
    """Rules for the time of settlement, of which the first that fits an expiry holds.

    Each has the time `at`, and any of `on` (`friday` or `third friday`), `months` and `roots`.
    """
    roots: tuple[str, ...] = ()
    """The underlying's other option roots, such as SPXW."""
    european_roots: tuple[str, ...] = ()
    """Further roots of options on futures, which are European whatever the others are."""
    vol_index: str | None = None
    """The market series of its implied vol, such as `vix`. Underlyings that share one are twins."""
    fee: float | None = None
    """The commission on one contract, each way. By default 0.65 for a US one, and in proportion to tick and size."""
    fee_of_underlying: float | None = None
    """Without a `fee`, the share of the underlying's price that is charged, as 0.0003 is on Deribit."""
    fee_cap: float = 1.0
    """The share of the option's price beyond which that is not charged."""
    strike_tick: float = 0.01
    """The step to which strikes are rounded when a split adjusts them."""
    least_strike: float = 0.0
    """A chain whose strikes are all below this is refused, as in other units than the `multiplier` is for."""

    @property
    def on_futures(self) -> bool:
        return self.underlying != "spot"

    @property
    def has_spot(self) -> bool:
        """Whether the underlying has a price apart from its futures', as a coin has and crude oil has not."""
        return self.underlying != "futures" or self.prices == "coin"

    @property
    def is_american(self) -> bool:
        return self.exercise == "american"

    def exercise_of(self, root: str | None) -> str:
        """The style of exercise of one root's options."""
        return "european" if root in self.european_roots else self.exercise

    @property
    def never_stops(self) -> bool:
        return self.opens == self.ends

    @property
    def best_hour(self) -> float:
        """The hour of the day whose quotes stand for its close. Spreads gape in the minute of the close itself."""
        return hour_of(self.closes) + 0.25

    @property
    def sessions_a_year(self) -> int:
        return int(DAYS_PER_YEAR) if self.calendar == "everyday" else SESSIONS_PER_YEAR

    def sessions(self, first: dt.date, last: dt.date) -> np.busdaycalendar:
        """The days on which it trades. Valid a year beyond both dates."""
        return sessions(self.calendar, first, last)

    def close_of(self, dates: Dates) -> Times:
        """The moment of each day's close."""
        return self._on(dates, self.closes)

    def closing_days(self, moments: pl.Series) -> pl.Series:
        """The day of the first close at or after each moment of a session."""
        days = moments.cast(pl.Date).to_numpy()
        return pl.Series(days + (moments.to_numpy() > self.close_of(days)).astype(np.int64), dtype=pl.Date)

    def end_of(self, dates: Dates) -> Times:
        """The moment at which each day's trading stops."""
        if self.never_stops:
            return (dates + 1).astype("datetime64[ms]")
        return self._on(dates, self.ends)

    def open_of(self, dates: Dates) -> Times:
        """The moment at which each day's trading starts."""
        if self.never_stops:
            return dates.astype("datetime64[ms]")
        return dates - int(self.opens > self.ends) + since_midnight(self.opens)

    def settlement_of(self, expiries: Dates, roots: npt.ArrayLike) -> Times:
        """The moment at which each expiry settles. One that is dated on a closed day settles on the session before."""
        first, last = expiries.min().item(), expiries.max().item()
        calendar = self.sessions(first, min(last, first.replace(year=first.year + 40, day=1)))
        days = last_sessions(expiries, calendar)
        moments = self.close_of(days)
        for rule in reversed(self.settlement):
            fits = np.isin(days.astype("datetime64[M]").astype(np.int64) % 12 + 1, rule.months)
            if rule.on != "every day":
                fridays = third_fridays(days) if rule.on == "third friday" else next_fridays(days)
                fits &= last_sessions(fridays, calendar) == days
            if rule.roots:
                fits &= np.isin(roots, rule.roots)
            moments = np.where(fits, self._on(days, rule.at), moments)
        return moments

    def with_late_trading(self, settlements: Times, dates: Dates, is_live: Flags) -> Times:
        """The settlements, of which those at the close of their quotes' own day move on to `last_day_ends`."""
        if self.last_day_ends is None:
            return settlements
        late = settlements + since_midnight(self.last_day_ends) - since_midnight(self.closes)
        return np.where(is_live & (settlements == self.close_of(dates)), late, settlements)

    def years_to(self, dates: Dates, times: Times, settlements: Times) -> Floats:
        """Calendar time in years from quotes of these days and moments to their settlement."""
        left = settlements - np.minimum(times, self.end_of(dates))
        return left.astype(np.int64) / _MILLISECONDS_A_DAY / DAYS_PER_YEAR

    def years_from_close(self, dates: Dates, expiries: Dates, roots: npt.ArrayLike) -> Floats:
        """Calendar time in years from each day's close to the settlement of an expiry, which need not be listed."""
        return self.years_to(dates, self.close_of(dates), self.settlement_of(expiries, roots))

    def as_record(self) -> dict[str, Any]:
        """Its fields, which `from_record` reads again from JSON."""
        return asdict(self)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Venue":
        """A venue from its fields, with times as objects or as text."""

        def typed(fields: dict[str, Any], times: tuple[str, ...]) -> dict[str, Any]:
            sequences = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
            clocks = {name: dt.time.fromisoformat(str(fields[name])) for name in times if fields.get(name)}
            return fields | sequences | clocks

        rules = tuple(Settlement(**typed(rule, ("at",))) for rule in record.get("settlement", ()))
        times = ("opens", "closes", "ends", "half_day_closes", "last_day_ends")
        return replace(cls(**typed(record, times)), settlement=rules)

    def _on(self, dates: Dates, time: dt.time) -> Times:
        """That time on each day, or the early close on a half day if that comes first."""
        moments = dates + since_midnight(time)
        if self.half_day_closes is None or time <= self.half_day_closes or not len(dates):
            return moments
        years = np.unique(dates.astype("datetime64[Y]")).astype(np.int64) + 1970
        short = np.array([day for year in years for day in _half_days(self.calendar, int(year))], "datetime64[D]")
        return np.where(np.isin(dates, short), dates + since_midnight(self.half_day_closes), moments)


def clean_symbol(symbol: str) -> str:
    """A ticker without its vendor's marks: `^SPX`, `$SPX.X`, `I:SPX`, `SPX Index`, `SPX.US` and `spx` are `SPX`."""
    return re.sub(r"^(I:|[\^_$.]+)|(\.X|\.US|\s+INDEX|(\s+US)?\s+EQUITY)$", "", symbol.strip().upper())


def symbols_by_venue(symbols: pl.Series, venues: Mapping[str, Venue]) -> dict[Venue, pl.Expr]:
    """Each distinct set of terms among the symbols, with the test for its rows."""
    groups: dict[Venue, list[str]] = {}
    for symbol in sorted(symbols.unique()):
        groups.setdefault(venues[symbol], []).append(symbol)
    if len(groups) == 1:
        return dict.fromkeys(groups, pl.repeat(True, pl.len()))
    return {venue: pl.col("symbol").is_in(names) for venue, names in groups.items()}


def hour_of(time: dt.time) -> float:
    """A time of day in hours."""
    return time.hour + time.minute / 60 + time.second / 3600


def since_midnight(time: dt.time) -> np.timedelta64:
    """A time of day as a duration."""
    return np.timedelta64(1000 * (3600 * time.hour + 60 * time.minute + time.second), "ms")


def sessions(calendar: str, first: dt.date, last: dt.date) -> np.busdaycalendar:
    """The open days of a venue's calendar, or of "federal", on which US agencies publish.

    It is valid a year beyond both dates.
    """
    if calendar in PLAIN_CALENDARS:
        return np.busdaycalendar(PLAIN_CALENDARS[calendar])
    years = range(first.year - 1, last.year + 2)
    return np.busdaycalendar(holidays=[day for year in years for day in _closures(calendar, year)])


def last_sessions(dates: Dates, calendar: np.busdaycalendar) -> Dates:
    """The session on or before each date."""
    return np.busday_offset(dates, 0, "backward", busdaycal=calendar)


def next_fridays(dates: Dates) -> Dates:
    """The Friday on or after each date."""
    return np.busday_offset(dates, 0, "forward", weekmask="Fri")


def third_fridays(dates: Dates) -> Dates:
    """The third Friday of each date's month."""
    return next_fridays(dates.astype("datetime64[M]").astype("datetime64[D]")) + 14


@cache
def _closures(calendar: str, year: int) -> list[dt.date]:
    import holidays  # Not at the top, where a command that needs no calendar would wait for it.

    if calendar == "federal":
        return list(holidays.country_holidays("US", years=year))
    return list(holidays.financial_holidays(calendar.upper(), years=year))


@cache
def _half_days(calendar: str, year: int) -> list[dt.date]:
    import holidays

    code = calendar.upper()
    if calendar in PLAIN_CALENDARS or "half_day" not in holidays.financial_holidays(code).supported_categories:
        return []
    return list(holidays.financial_holidays(code, years=year, categories=("half_day",)))
