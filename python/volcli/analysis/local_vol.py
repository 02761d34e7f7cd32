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
_ALLOWED_MISS = 0.25
"""The miss of a tenor's variance, as a share of one span's, that weighs as much as doubling a local vol. With less, the
local vols would zigzag for long after each step."""
_MOST_CHANGE, _ROUNDS = 0.5, 8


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


def local_vols(surface: Surface, k: Floats, tenors: Floats) -> Floats:
    """The local vol of the underlying over its forward, for a row of `k` at each of the `tenors`, in sorted days.

    Local vol steps at listed expiries, weekends and events, so a grid of its values at instants would not add up to the
    variance between them. Each is an average over the time around its tenor, scaled so that straight lines from one
    tenor to the next, which is how pricers read a grid, add up too. It is NaN where the surface has an arbitrage.
    """
    starts, ends = _spans_around(tenors)
    averages = _averages(surface, k.ravel(), np.repeat(starts, k.shape[1]), np.repeat(ends, k.shape[1]))
    return averages.reshape(k.shape) * _scales(surface, tenors / DAYS_PER_YEAR, starts, ends)[:, None]


def _averages(surface: Surface, k: Floats, start: Floats, end: Floats) -> Floats:
    """Dupire's local vol over the time from each `start` to its `end`."""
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


def _spans_around(tenors: Floats) -> tuple[Floats, Floats]:
    """The start and end, in years, of the time that each tenor of a grid stands for. `tenors` are sorted days.

    The spans meet half-way, so that no variance is lost between them, and the first starts now.
    """
    halves = np.diff(tenors) / 2
    before = np.minimum(np.append(tenors[0], halves), _HALF_A_WEEK)
    after = np.minimum(np.append(halves, before[-1]), _HALF_A_WEEK)
    return (tenors - before) / DAYS_PER_YEAR, (tenors + after) / DAYS_PER_YEAR


def _scales(surface: Surface, taus: Floats, starts: Floats, ends: Floats) -> Floats:
    """The factors near one with which straight lines through the average forward vols give each tenor its variance.

    Such lines lose variance wherever the vol steps, and move some across the step. This is Gauss-Newton on the
    factors, in the dual form, whose matrix is tridiagonal. From the first gap between spans on, nothing adds up.
    """
    totals, before, after = (
        _variance(surface, np.zeros(len(taus)), times) for times in (taus, np.maximum(starts, _AT_ONCE * ends), ends)
    )
    if not (after > before).all():
        return np.ones(len(taus))
    averages = np.sqrt((after - before) / (ends - starts))
    meets = np.logical_and.accumulate(starts <= np.append(0, ends[:-1]) + _AT_ONCE * ends)
    lengths, wanted = np.where(meets, np.diff(taus, prepend=0), 0), np.where(meets, np.diff(totals, prepend=0), 0)
    allowed = (_ALLOWED_MISS * totals * (ends - starts) / taus) ** 2
    changes, is_free = np.zeros(len(taus)), np.ones(len(taus), np.bool_)
    for _ in range(_ROUNDS):
        end = averages * (1 + changes)
        start = np.append(end[0], end[:-1])
        misses = lengths * (start**2 + start * end + end**2) / 3 - wanted
        by_start, by_end = lengths * (2 * start + end) / 3, lengths * (start + 2 * end) / 3
        # Before the first tenor the vol is flat, so that tenor stands at both ends.
        by_start[0], by_end[0] = 0, by_start[0] + by_end[0]
        by_start, by_end = by_start * np.roll(averages * is_free, 1), by_end * averages * is_free
        diagonal = by_start**2 + by_end**2 + allowed + np.append(0, allowed[:-1])
        beside = by_end[:-1] * by_start[1:] - allowed[:-1]
        prices = _solve_tridiagonal(diagonal, beside, by_start * np.roll(changes, 1) + by_end * changes - misses)
        best = by_end * prices + np.append((by_start * prices)[1:], 0)
        changes = np.where(is_free, best.clip(-_MOST_CHANGE, _MOST_CHANGE), changes)
        is_free &= np.abs(changes) < _MOST_CHANGE
    return 1 + changes


def _solve_tridiagonal(diagonal: Floats, beside: Floats, right: Floats) -> Floats:
    """The solution for a symmetric positive definite matrix, by Thomas's algorithm."""
    pivots, solution = diagonal.copy(), right.copy()
    for row in range(1, len(pivots)):
        factor = beside[row - 1] / pivots[row - 1]
        pivots[row] -= factor * beside[row - 1]
        solution[row] -= factor * solution[row - 1]
    solution /= pivots
    for row in reversed(range(len(beside))):
        solution[row] -= beside[row] / pivots[row] * solution[row + 1]
    return solution


def _variance(surface: Surface, k: Floats, tau: Floats) -> Floats:
    return surface.iv(k, tau) ** 2 * tau
