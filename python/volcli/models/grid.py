"""An even grid over the surface."""

from dataclasses import dataclass

import numpy as np

from volcli.domain.units import Floats, Ints


@dataclass(frozen=True)
class Grid:
    """Cells are numbered row by row, with a row for each wing."""

    wings: Floats
    terms: Floats

    @property
    def size(self) -> int:
        return len(self.wings) * len(self.terms)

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
