"""Error bars: a scale that follows the contract and the day, times a quantile of out-of-sample errors.

The quantile starts as validation's. A model ages and markets change, so on later days it follows
the errors that the model made on the days just before.
"""

import datetime as dt
from dataclasses import dataclass, replace

import numpy as np

from volcli.core.units import Floats, Floats32
from volcli.models.sampling import thinning

COVERAGE = 0.9
DAYS_RECALLED = 30
_MOST_ROWS = 50_000
_PRIOR_DAYS = 5
_RECENT_COVERAGE = 0.915
"""A day's errors move together, so a month holds few independent ones, and its 90% quantile would cover less."""


@dataclass(frozen=True)
class Intervals:
    centre: list[float]
    slopes: list[float]
    """The log of the half-width is linear in the columns of doubt, less their `centre`."""
    half_width: float
    """In log vol, at the centre."""
    unseen_after: str
    """The last training day, after which errors are out of sample."""

    @classmethod
    def fit(cls, training: tuple[Floats32, Floats], validation: tuple[Floats32, Floats], last: dt.date) -> "Intervals":
        """Each part is its columns of doubt and its errors in log vol. Training has more days to show the
        pattern of the errors, but only validation shows their true size."""
        rows = thinning(len(training[1]), _MOST_ROWS)
        doubt, errors = training[0][rows].astype(np.float64), training[1][rows]
        centre = doubt.mean(axis=0)
        sizes = np.log(np.abs(errors) + 0.2 * np.median(np.abs(errors)) + 1e-9)
        design = doubt - centre
        slopes = np.linalg.solve(design.T @ design + np.eye(len(centre)), design.T @ (sizes - sizes.mean()))
        shape = cls(centre.tolist(), slopes.tolist(), 1.0, last.isoformat())
        scores = np.abs(validation[1]) / shape.half_widths(validation[0])
        return replace(shape, half_width=float(np.quantile(scores, COVERAGE)))

    def half_widths(self, doubt: Floats32) -> Floats:
        log_scale = np.zeros(len(doubt))
        for column, centre, slope in zip(doubt.T, self.centre, self.slopes, strict=True):
            log_scale += slope * (column - centre)
        return self.half_width * np.exp(log_scale.clip(-2, 2))


def recent_widening(dates: np.ndarray, score_dates: np.ndarray, scores: Floats) -> Floats:
    """For each sorted date, how much wider than at validation the errors of the days before it were.

    A score is an error over its half-width.
    """
    days, day = np.unique(dates, return_inverse=True)
    scored, starts = np.unique(score_dates, return_index=True)
    starts, factors = np.append(starts, len(scores)), np.ones(len(days))
    for position, end in enumerate(np.searchsorted(scored, days)):
        if count := min(end, DAYS_RECALLED):
            recent = scores[starts[end - count] : starts[end]]
            rank = int(_RECENT_COVERAGE * len(recent))
            factors[position] = (count * np.partition(recent, rank)[rank] + _PRIOR_DAYS) / (count + _PRIOR_DAYS)
    return factors[day]
