"""The cells of the surface by which errors are mapped: strike over spot, by years to expiry."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from volcli.core.units import DAYS_PER_YEAR, Ints

LEAST_QUOTES_TO_SCORE = 30


@dataclass(frozen=True)
class Regions:
    """Edges between cells. The outer cells are open-ended."""

    moneyness: tuple[float, ...]
    tau: tuple[float, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.tau) + 1, len(self.moneyness) + 1

    def cells(self, quotes: pl.DataFrame) -> Ints:
        row = np.searchsorted(self.tau, quotes["tau"].to_numpy(), "right")
        column = np.searchsorted(self.moneyness, (quotes["strike"] / quotes["spot"]).to_numpy(), "right")
        return row * self.shape[1] + column

    def moneyness_labels(self) -> list[str]:
        return _labels([f"{100 * edge:.0f}" for edge in self.moneyness], "%")

    def tau_labels(self) -> list[str]:
        return _labels([f"{DAYS_PER_YEAR * edge:.0f}" for edge in self.tau], "d")


def _labels(edges: list[str], unit: str) -> list[str]:
    return [f"<{edges[0]}{unit}", *(f"{low}-{high}{unit}" for low, high in pairwise(edges)), f">{edges[-1]}{unit}"]


COARSE = Regions((0.85, 0.95, 1.05, 1.15), (0.08, 0.25, 0.5))
FINE = Regions(tuple(np.linspace(0.8, 1.2, 13).tolist()), (0.08, 0.17, 0.33, 0.5, 0.75))
