"""What a surface implies beyond its vols: the density of the underlying, and Dupire's local vol.

Both follow from the slopes of total variance (Gatheral, The Volatility Surface, chapter 1), so they serve any model.
"""

import math
from dataclasses import dataclass

import numpy as np

from volcli.core.units import DAYS_PER_YEAR, Floats
from volcli.market.pricing import Options
from volcli.market.surface import Surface

_STEP = 0.01
"""The step of the differences across strikes, in standard deviations."""
_CELL = 0.1
"""How far to each side a local vol is averaged, in standard deviations."""
_ROUNDING = 1e-4
"""How far below zero a local variance may be without counting as an arbitrage."""
_FAINTEST = 1e-9
"""The probability of a cell below which prices tell no local vol."""
_MOST_RATIO = 4.0
"""The highest local vol over the implied. Far in a wing a surface may jump, which takes an infinite vol."""
_AT_ONCE = 1e-6
"""The share of a span that stands for no time at all, at which a surface has no vol."""
_HALF_A_WEEK = 3.5
"""The most days to each side over which a local vol is averaged. A whole week holds one weekend, wherever it starts."""
_GAUSS_POINTS = 4


@dataclass(frozen=True)
class Slopes:
    """Total variance at points of a surface, with its first two derivatives in `k`."""

    k: Floats
    variance: Floats
    slope: Floats
    curvature: Floats

    @classmethod
    def at(cls, surface: Surface, k: Floats, tau: Floats) -> "Slopes":
        variance = _variance(surface, k, tau)
        step = _STEP * np.sqrt(variance)
        below, above = _variance(surface, k - step, tau), _variance(surface, k + step, tau)
        return cls(k, variance, (above - below) / (2 * step), (above - 2 * variance + below) / step**2)

    def convexity(self) -> Floats:
        """The density over a lognormal's of the same vol. It is negative where a butterfly is an arbitrage."""
        lean = 1 - self.k * self.slope / (2 * self.variance)
        return lean**2 - self.slope**2 / 4 * (1 / self.variance + 1 / 4) + self.curvature / 2

    def density(self) -> Floats:
        """The density of `k`."""
        return self.convexity() * self._lognormal_density()

    def probability_below(self) -> Floats:
        """The probability of ending below each strike."""
        lognormal = np.vectorize(math.erfc, otypes=[float])(self._d2() / math.sqrt(2)) / 2
        return lognormal + self._lognormal_density() * self.slope / 2

    def _d2(self) -> Floats:
        return -(self.k + self.variance / 2) / np.sqrt(self.variance)

    def _lognormal_density(self) -> Floats:
        return np.exp(-(self._d2() ** 2) / 2) / np.sqrt(2 * np.pi * self.variance)


def local_vols(surface: Surface, k: Floats, start: Floats, end: Floats) -> Floats:
    """The local vol of the underlying over its forward, over the time from each `start` to its `end`.

    Local vol steps at every listed expiry, so a grid of its values at instants would not add up to the variance
    between them. It is NaN where the surface has an arbitrage.
    """
    tau, reach = (start + end) / 2, (end - start) / 2
    vols, strike = surface.iv(k, tau), np.exp(k)
    step = strike * np.minimum(_CELL * vols * np.sqrt(tau), _CELL)
    strikes = strike + np.outer([-1, 0, 1], step)

    def prices(when: Floats) -> Floats:
        return Options(strikes, k >= 0, when, 1.0).prices(surface.iv(np.log(strikes), when))

    points, weights = np.polynomial.legendre.leggauss(_GAUSS_POINTS)
    meanwhile = sum(weight / 2 * prices(tau + point * reach) for point, weight in zip(points, weights, strict=True))
    butterfly = np.array([1, -2, 1]) @ meanwhile
    # Numerov's weights average the calendar spread over the strikes that the butterfly spans.
    calendar = (
        np.array([1, 10, 1]) / 12 @ ((prices(end) - prices(np.maximum(start, _AT_ONCE * end))) * (step / strikes) ** 2)
    )
    is_sound = (butterfly >= _FAINTEST * step) & (calendar > -_ROUNDING * butterfly * reach)
    local = np.sqrt(np.maximum(calendar, 0) / (reach * np.where(is_sound, butterfly, np.nan)))
    return np.where(np.abs(butterfly) < _FAINTEST * step, vols, np.minimum(local, _MOST_RATIO * vols))


def spans_around(tenors: Floats) -> tuple[Floats, Floats]:
    """The start and end, in years, of the time that each tenor of a grid stands for. `tenors` are sorted days.

    The spans meet half-way, so that no variance is lost between them, and the first starts now.
    """
    halves = np.diff(tenors) / 2
    before = np.minimum(np.append(tenors[0], halves), _HALF_A_WEEK)
    after = np.minimum(np.append(halves, before[-1]), _HALF_A_WEEK)
    return (tenors - before) / DAYS_PER_YEAR, (tenors + after) / DAYS_PER_YEAR


def _variance(surface: Surface, k: Floats, tau: Floats) -> Floats:
    return surface.iv(k, tau) ** 2 * tau
