"""Coordinates that keep their meaning from day to day, a grid in them, and residuals smoothed over that grid."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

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

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.wings), len(self.terms)

    def smoothed(self, fields: np.ndarray, wing_width: float, term_width: float) -> np.ndarray:
        """Gaussian sums over the last two axes, in which a cell's own value counts once."""

        def kernel(ticks: Floats, width: float) -> np.ndarray:
            distance = np.abs(ticks[:, None] - ticks) / width
            # Cut off, as the far tails would be subnormal numbers, which are slow.
            return np.where(distance < 5, np.exp(-0.5 * distance**2), 0).astype(fields.dtype)

        return np.asarray(kernel(self.wings, wing_width) @ fields @ kernel(self.terms, term_width))

    def binned(
        self,
        wings: Floats,
        terms: Floats,
        values: Floats,
        weights: Floats | float,
        layer: Ints | int = 0,
        layers: int = 1,
    ) -> Floats:
        """Weighted sums of the values, and sums of the weights, on a stack of grids.

        The shape is (2, layers, wings, terms).
        """
        sums = np.zeros((2, layers * self.size))
        for cells, shares in self.corners(wings, terms):
            cells, shares = cells + layer * self.size, shares * weights
            sums += [np.bincount(cells, part, layers * self.size) for part in (shares * values, shares)]
        return sums.reshape(2, layers, *self.shape)

    def reader(self, wings: Floats, terms: Floats, layer: Ints | int = 0) -> Callable[[np.ndarray], Floats]:
        """A function that reads these points off any stack of grids."""
        corners = [(cells + layer * self.size, shares) for cells, shares in self.corners(wings, terms)]
        return lambda stack: np.add.reduce([stack.ravel()[cells] * shares for cells, shares in corners])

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


SURFACE = Grid(np.linspace(-4.0, 2.4, 65), np.linspace(np.log(1 / 365), np.log(3), 48))
"""The grid for residuals: by the arcsinh of standard deviations from the money, and by the log of years."""


@dataclass(frozen=True)
class Residuals:
    """Residuals smoothed over the surface: local weighted sums and their weights, for each of a stack of days."""

    fields: np.ndarray
    """The sums and the weights, shaped (2, layers, wings, terms)."""
    prior_weight: float
    """The number of quotes that a prior residual of zero counts as."""

    @classmethod
    def of(cls, binned: np.ndarray, widths: tuple[float, float], prior_weight: float) -> "Residuals":
        """The residuals that `SURFACE.binned` gave, smoothed over these widths in wing and in term."""
        return cls(SURFACE.smoothed(binned, *widths), prior_weight)

    def at(self, read: Callable[[np.ndarray], Floats]) -> Floats:
        """The mean residual at a reader's points, which fades to zero where quotes are few."""
        total, weight = map(read, self.fields)
        return total / (weight + self.prior_weight)
