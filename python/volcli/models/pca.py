"""Principal components of the log vol surface, on a fixed grid."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from volcli.core.checks import within
from volcli.core.units import Floats
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import History
from volcli.market.quotes import FORWARD_MONEYNESS
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Slices, Surface
from volcli.models.grid import Grid, moneyness_of, wing
from volcli.models.network import thinning
from volcli.models.protocol import Model, days_to_learn_from

_MOST_DAYS, _MOST_FACTORS = 1000, 64
_LOG_VOL_NOISE = 0.02
_SHAPE = (25, 12)


@dataclass(frozen=True)
class GridShape:
    """Vols that are interpolated in their logs on a grid."""

    grid: Grid
    log_vols: Floats

    def __call__(self, k: Floats, tau: Floats) -> Floats:
        return np.exp(self.grid.reader(wing(k, tau), np.log(tau))(self.log_vols))


@dataclass(frozen=True)
class Components:
    """The mean surface of the training days, and the ways in which they differ most."""

    grid: Grid
    mean: Floats
    components: Floats
    """A column for each, scaled so that its score has unit variance."""
    explained: list[float]

    def calibrate(self, snapshot: Snapshot) -> Surface:
        tau, vols = snapshot.column("tau"), snapshot.column("iv")
        read = self.grid.reader(wing(snapshot.column("k"), tau), np.log(tau))
        loadings = np.column_stack([read(component) for component in self.components.T])
        # The components know nothing of a term beyond their grid, so its quotes say the less the further it lies.
        beyond = np.log(tau) - np.log(tau).clip(self.grid.terms[0], self.grid.terms[-1])
        weighted = loadings.T / (_LOG_VOL_NOISE**2 + (snapshot.column("noise") / vols) ** 2 + beyond**2)
        surprises = np.log(vols) - read(self.mean)
        scores = np.linalg.solve(weighted @ loadings + np.eye(loadings.shape[1]), weighted @ surprises)
        shares = zip(scores.tolist(), self.explained, np.cumsum(self.explained).tolist(), strict=True)
        rows = [
            {"component": number, "score": score, "explained": share, "cumulative": total}
            for number, (score, share, total) in enumerate(shares, 1)
        ]
        return Surface.of(snapshot, GridShape(self.grid, self.mean + self.components @ scores), {"components": rows})


@dataclass(frozen=True)
class Pca(Model):
    """Principal components of log vol on a fixed grid, whose scores are solved for on each day."""

    name = "pca"
    factors: int = 9
    watch: Watch = UNWATCHED

    def checked(self) -> Self:
        within("factors", self.factors, 1, _MOST_FACTORS)
        return self

    def train(self, history: History) -> Components:
        dates = days_to_learn_from(history, self.name)
        chosen = dates[thinning(len(dates), _MOST_DAYS)]
        quotes = history.quotes_on(chosen).with_columns(k=FORWARD_MONEYNESS)
        wings, terms = wing(quotes["k"].to_numpy(), quotes["tau"].to_numpy()), np.log(quotes["tau"].to_numpy())
        low, high = np.quantile(wings, [0.001, 0.999])
        grid = Grid(
            np.linspace(low - 0.01, high + 0.01, _SHAPE[0]),
            np.linspace(terms.min() - 0.01, terms.max() + 0.01, _SHAPE[1]),
        )
        across, down = grid.points()
        tau = np.exp(down)
        k = moneyness_of(across, tau)
        surfaces: list[Floats] = []
        for day in quotes.partition_by("date"):
            self.watch.report("Finding principal components", len(surfaces), len(chosen))
            surfaces.append(np.log(Slices.through(day)(k, tau)))
        # Cells are weighed by how often they are quoted, or the components would describe extrapolation.
        density = np.sqrt(grid.counts(wings, terms))
        mean = np.mean(surfaces, axis=0)
        scores, sizes, _ = np.linalg.svd((surfaces - mean) * density, full_matrices=False)
        count = min(self.factors, len(surfaces) - 1)
        components = (surfaces - mean).T @ scores[:, :count] / np.sqrt(len(surfaces))
        return Components(grid, mean, components, (sizes[:count] ** 2 / max(np.sum(sizes**2), 1e-300)).tolist())

    def save(self, fitted: Components) -> Components:
        return fitted
