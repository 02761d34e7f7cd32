"""A network's error bars.

An error bar is a scale that follows the contract and the day, times a quantile of out-of-sample errors. The quantile
starts as validation's. A model ages and markets change, so later it follows the errors of the days just before.
"""

import datetime as dt
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.core.units import Floats, Floats32
from volcli.features.chains import days_of
from volcli.models.mlp.inputs import Encoded
from volcli.models.network import thinning
from volcli.models.recent_errors import DAYS_RECALLED, recent_bound

COVERAGE = 0.9
_MOST_ROWS = 50_000


@dataclass(frozen=True)
class Intervals:
    """The widths of a network's 90% intervals, as of its validation."""

    centre: list[float]
    slopes: list[float]
    """The slopes of the log of the half-width in the columns of uncertainty, less their `centre`."""
    half_width: float
    """The half-width at the centre, in log vol."""
    unseen_after: str
    """The last training day, after which errors are out of sample."""
    days: int | None = None
    """The days of underlyings that it was validated on. Runs of format 1 do not say."""

    @classmethod
    def fit(cls, training: tuple[Floats32, Floats], validation: tuple[Floats32, Floats], last: dt.date) -> "Intervals":
        """Intervals from each part's columns of uncertainty and errors in log vol.

        Training has more days to show the pattern of the errors, but only validation shows their true size.
        """
        rows = thinning(len(training[1]), _MOST_ROWS)
        uncertainty, errors = training[0][rows].astype(np.float64), training[1][rows]
        centre = uncertainty.mean(axis=0)
        sizes = np.log(np.abs(errors) + 0.2 * np.median(np.abs(errors)) + 1e-9)
        design = uncertainty - centre
        slopes = np.linalg.solve(
            design.T @ design + (1 + 0.01 * len(sizes)) * np.eye(len(centre)), design.T @ (sizes - sizes.mean())
        )
        shape = cls(centre.tolist(), slopes.tolist(), 1.0, last.isoformat())
        scores = np.abs(validation[1]) / shape._scaled(validation[0])
        return replace(shape, half_width=float(np.quantile(scores, COVERAGE)))

    def half_widths(self, encoded: Encoded) -> Floats:
        """Each point's half-width in log vol, before recent errors are heeded."""
        widths = self._scaled(encoded.uncertainty)
        return widths if encoded.floor is None else np.sqrt(widths**2 + encoded.floor**2)

    def widening(self, days: np.ndarray, record: pl.DataFrame) -> Floats:
        """The factor on the widths of each of some sorted days, from the record of the days before it."""
        scores = np.abs(np.log(record["iv"].to_numpy() / record["model_iv"].to_numpy())) / record["width"].to_numpy()
        factors = recent_bound(days, record["date"].to_numpy(), scores, prior=1.0)
        if self.days is None:
            return factors
        # A day's errors move together, so intervals that rest on few days are too narrow.
        scored, per_day = np.unique(days_of(record["symbol", "date"])["date"].to_numpy(), return_counts=True)
        so_far, ends = np.append(0, np.cumsum(per_day)), np.searchsorted(scored, days)
        count = self.days + so_far[ends] - so_far[np.maximum(ends - DAYS_RECALLED, 0)]
        return np.asarray(factors * (1 + 3 / (count + 1) ** 1.5))

    def _scaled(self, uncertainty: Floats32) -> Floats:
        # A matrix product could round a point differently in different company.
        sums = np.einsum("ij,j->i", uncertainty, np.array(self.slopes, np.float32))
        return np.asarray(self.half_width * np.exp((sums - np.dot(self.centre, self.slopes)).clip(-2, 2)), np.float64)
