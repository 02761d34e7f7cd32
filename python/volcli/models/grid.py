"""An even grid over the surface."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from volcli.core.units import Floats, Ints


@dataclass(frozen=True)
class Grid:
    """Cells are numbered row by row, with a row for each wing."""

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
        """Weighted sums of the values, and sums of the weights, on a stack of grids: shaped (2, layers, wings,
        terms).
        """
        sums = np.zeros((2, layers * self.size))
        for cells, shares in self.corners(wings, terms):
            cells, shares = cells + layer * self.size, shares * weights
            sums += [np.bincount(cells, part, layers * self.size) for part in (shares * values, shares)]
        return sums.reshape(2, layers, *self.shape)

    def reader(self, wings: Floats, terms: Floats, layer: Ints | int = 0) -> Callable[[np.ndarray], Floats]:
        """Reads these points off any stack of grids."""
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
"""For residuals: by the arcsinh of standard deviations from the money, and by the log of years."""
