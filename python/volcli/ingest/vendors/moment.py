"""When a snapshot's quotes were made, given when it was saved."""

import datetime as dt
from dataclasses import dataclass
from typing import Any

import numpy as np

from volcli.market.calendar import OPEN_HOUR
from volcli.market.venue import sessions

_EARLY_SESSIONS = {
    "SPX": ((dt.date(2015, 3, 9), 3.0), (dt.date(2021, 11, 22), 0.0)),
    "VIX": ((dt.date(2015, 3, 2), 3.0), (dt.date(2021, 11, 22), 0.0)),
    "XSP": ((dt.date(2022, 12, 12), 0.0),),
}
"""From which day and hour they are quoted before the open, by Cboe's notices of its Global Trading Hours."""


@dataclass(frozen=True)
class Moment:
    day: dt.date
    hour: float | None = None
    """New York time. None is the close, and so is any later hour."""
    assumption: str | None = None


def quoted_at(stamp: dt.datetime, symbol: str | None, calendar: str) -> Moment:
    """A snapshot shows live quotes while its options trade, and otherwise the last session's close."""
    day, hour = stamp.date(), stamp.hour + stamp.minute / 60 or None
    open_days = sessions(calendar, day, day)
    if np.is_busday(day, busdaycal=open_days):
        if hour is None or hour >= OPEN_HOUR or calendar == "everyday":
            return Moment(day, hour)
        if any(day >= since and hour >= start for since, start in _EARLY_SESSIONS.get(symbol or "", ())):
            return Moment(
                day,
                hour,
                f"Quotes stamped {stamp:%Y-%m-%d %H:%M} are taken as live, as {symbol} options trade before the open; "
                "the spot may still be the last close. --date overrides that.",
            )
    session: Any = np.busday_offset(day - dt.timedelta(days=1), 0, "backward", busdaycal=open_days).item()
    return Moment(
        session,
        None,
        f"Quotes stamped {stamp:%Y-%m-%d %H:%M}, when the market was shut, are taken as the close of {session}; "
        "--date overrides that.",
    )


def overridden(stated: Moment, day: dt.date) -> Moment:
    """The moment when the user gives the day."""
    if day == stated.day:
        return Moment(day, stated.hour)
    return Moment(day, None, f"The date is {day}, as --date says, though the file's time stamp points to {stated.day}.")
