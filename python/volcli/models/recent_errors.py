"""Error bars for any model, from its errors on the days just before."""

import numpy as np

from volcli.core.units import Floats

DAYS_RECALLED = 30
"""The days whose errors say how far a model can be trusted on the next."""
_PRIOR_DAYS = 5
_RECENT_COVERAGE = 0.915
"""The quantile of recent errors that covers 90%. A day's errors move together, so a month has few independent ones."""


def recent_bound(dates: np.ndarray, error_dates: np.ndarray, errors: Floats, prior: float | None = None) -> Floats:
    """The size that 90% of each sorted date's errors should stay under, from those of the days before it.

    Where those days are few it leans on the `prior`, or without one is NaN.
    """
    days, day = np.unique(dates, return_inverse=True)
    starts = np.flatnonzero(np.append(len(errors) > 0, error_dates[1:] != error_dates[:-1]))
    scored = error_dates[starts]
    starts, bounds = np.append(starts, len(errors)), np.full(len(days), np.nan if prior is None else prior)
    for position, end in enumerate(np.searchsorted(scored, days)):
        if count := min(end, DAYS_RECALLED):
            recent = errors[starts[end - count] : starts[end]]
            rank = int(_RECENT_COVERAGE * len(recent))
            bound = np.partition(recent, rank)[rank]
            if prior is not None:
                bounds[position] = (count * bound + _PRIOR_DAYS * prior) / (count + _PRIOR_DAYS)
            elif count >= _PRIOR_DAYS:
                bounds[position] = bound
    return bounds[day]
