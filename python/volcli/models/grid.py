"""Coordinates that keep their meaning from day to day, a grid in them, and residuals smoothed over them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.machine import simd_level
from volcli.core.units import DAYS_PER_YEAR, Floats, Floats32, Ints
from volcli.market.quotes import SPOT_MONEYNESS, values_of
from volcli.market.venue import Venue

_TYPICAL_VOL = 0.2


def spot_moneyness(points: pl.DataFrame) -> Floats:
    """The log of each strike over its spot."""
    return values_of(points, SPOT_MONEYNESS)


def wing(k: Floats, tau: Floats, vol: Floats | float = _TYPICAL_VOL) -> Floats:
    """Standard deviations from the money, with the far wings drawn in."""
    return np.arcsinh(k / (vol * np.sqrt(tau)))


def moneyness_of(wings: Floats, tau: Floats) -> Floats:
    """The inverse of `wing`."""
    return np.sinh(wings) * _TYPICAL_VOL * np.sqrt(tau)


def network_inputs(k: Floats, tau: Floats, vol: float) -> Floats32:
    """A contract's place as four inputs of order one."""
    return np.column_stack(
        [wing(k, tau, vol), np.arcsinh(k / vol), np.log(tau) + 2, 0.3 / np.sqrt(tau + 0.003) - 1]
    ).astype(np.float32)


def session_share(venue: Venue, dates: np.ndarray, tau: Floats) -> Floats:
    """The log of trading time over calendar time: a short option that spans a long weekend has a lower vol."""
    ends = dates + (tau * DAYS_PER_YEAR + 1e-6).astype(np.int64)
    days = np.arange(dates[0], ends.max() + 1)
    elapsed = np.cumsum(np.is_busday(days, busdaycal=venue.sessions(days[0].item(), days[-1].item())))
    sessions = elapsed[(ends - dates[0]).astype(np.int64)] - elapsed[(dates - dates[0]).astype(np.int64)]
    return np.log(np.maximum(sessions, 1) / venue.sessions_a_year / np.maximum(tau, 1 / DAYS_PER_YEAR))


@dataclass(frozen=True)
class Grid:
    """An even grid over the surface. Cells are numbered row by row, with a row for each wing."""

    wings: Floats
    terms: Floats

    @property
    def size(self) -> int:
        return len(self.wings) * len(self.terms)

    def counts(self, wings: Floats, terms: Floats) -> Floats:
        """The number of these points that each cell has a share in."""
        return np.add.reduce([np.bincount(cells, shares, self.size) for cells, shares in self.corners(wings, terms)])

    def reader(self, wings: Floats, terms: Floats) -> Callable[[Floats], Floats]:
        """A function that reads these points off any values of the cells."""
        corners = self.corners(wings, terms)
        return lambda values: np.add.reduce([values[cells] * shares for cells, shares in corners])

    def points(self) -> tuple[Floats, Floats]:
        return np.repeat(self.wings, len(self.terms)), np.tile(self.terms, len(self.wings))

    def corners(self, wings: Floats, terms: Floats) -> list[tuple[Ints, Floats]]:
        """The four cells around each point, with bilinear shares. Beyond the grid, its edge."""
        axes = []
        for values, ticks in ((wings, self.wings), (terms, self.terms)):
            position = ((values - ticks[0]) / (ticks[1] - ticks[0])).clip(0, len(ticks) - 1.001)
            below = position.astype(np.int64)
            axes.append([(below, below + 1 - position), (below + 1, position - below)])
        return [(row * len(self.terms) + column, across * down) for row, across in axes[0] for column, down in axes[1]]


@dataclass(frozen=True)
class Residuals:
    """Misses in log vol, each at its `wing` and log term, with a weight and in a numbered group such as its day."""

    wings: Floats
    terms: Floats
    values: Floats
    weights: Floats
    groups: Ints

    def smoothed(
        self,
        wings: Floats,
        terms: Floats,
        widths: tuple[float, float],
        prior_weight: float,
        groups: tuple[Ints | int, Ints | int] = (0, 1),
    ) -> Floats:
        """The mean around each point, over a range of `groups`, under a Gaussian of these widths in wing and in term.

        It fades to zero where quotes are few, as a residual of zero counts as `prior_weight` of them.
        """
        order = np.lexsort((self.terms, self.groups))
        known = {"wing": self.wings, "term": self.terms, "value": self.values, "weight": self.weights}
        known = {name: values[order] for name, values in known.items()}
        first, end = (np.full(len(wings), bound, np.int64) for bound in groups)
        points = {"wing": wings, "term": terms, "first": first, "end": end}
        return _core.smooth_residuals(known | {"group": self.groups[order]}, points, widths, prior_weight, simd_level())
