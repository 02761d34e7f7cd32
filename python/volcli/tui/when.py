"""The day that the views show."""

import bisect
import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class When:
    """A day as the user asked for it. Keys only note a move, and a worker finds the day that it leads to."""

    start: dt.date = dt.date.max
    moves: tuple[tuple[int, int], ...] = ()
    """The steps from there, each in days and in months."""

    def moved(self, days: int = 0, months: int = 0) -> "When":
        return When(self.start, (*self.moves, (days, months)))

    def among(self, dates: Sequence[dt.date]) -> dt.date:
        """The day that it leads to, among those that have quotes."""
        position, last = max(bisect.bisect_right(dates, self.start) - 1, 0), len(dates) - 1
        for days, months in self.moves:
            if months > 0:
                position = bisect.bisect_right(dates, _month(dates[min(position + 1, last)]), key=_month) - 1
            elif months < 0 and (first := bisect.bisect_left(dates, _month(dates[position]))):
                position = first - 1
            position = min(max(position + days, 0), last)
        return dates[position]


def _month(day: dt.date) -> dt.date:
    return day.replace(day=1)
