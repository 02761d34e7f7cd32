"""Principal components of the log vol surface, on a fixed grid."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli.core.units import Floats
from volcli.core.watch import Watch
from volcli.market.quotes import FORWARD_MONEYNESS
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Fit, Surface
from volcli.models.coordinates import moneyness_of, wing
from volcli.models.grid import Grid
from volcli.models.interface import History, ModelOptions
from volcli.models.linear import interpolate
from volcli.models.sampling import thinning

DEFAULT_COMPONENTS = 9
_MOST_DAYS = 1000
_LOG_VOL_NOISE = 0.02
_SHAPE = (25, 12)


@dataclass(frozen=True)
class Pca:
    grid: Grid
    mean: Floats
    components: Floats
    """A column for each, scaled so that its score has unit variance."""
    explained: list[float]

    @classmethod
    def train(cls, history: History, options: ModelOptions, watch: Watch) -> "Pca":
        dates = history.dates("pca")
        chosen = pl.Series(dates[thinning(len(dates), _MOST_DAYS)])
        quotes = history.dataset.read(
            dates[0], dates[-1], only=chosen, columns=["date", "strike", "forward", "tau", "iv"]
        ).with_columns(k=FORWARD_MONEYNESS)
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
            watch.report("Finding principal components", len(surfaces), len(chosen))
            surfaces.append(np.log(interpolate(day).iv(k, tau)))
        # Cells are weighed by how often they are quoted, or the components would describe extrapolation.
        density = np.sqrt(grid.binned(wings, terms, wings, 1.0)[1].ravel())
        mean = np.mean(surfaces, axis=0)
        scores, sizes, _ = np.linalg.svd((surfaces - mean) * density, full_matrices=False)
        count = min(options.factors or DEFAULT_COMPONENTS, len(surfaces) - 1)
        components = (surfaces - mean).T @ scores[:, :count] / np.sqrt(len(surfaces))
        return cls(grid, mean, components, (sizes[:count] ** 2 / max(np.sum(sizes**2), 1e-300)).tolist())

    def calibrate(self, day: Snapshot) -> Surface:
        mean, loadings = self._at(day.column("k"), day.column("tau"))
        vols = day.column("iv")
        weighted = loadings.T / (_LOG_VOL_NOISE**2 + (day.column("noise") / vols) ** 2)
        scores = np.linalg.solve(weighted @ loadings + np.eye(loadings.shape[1]), weighted @ (np.log(vols) - mean))

        def iv(k: Floats, tau: Floats) -> Floats:
            mean, loadings = self._at(k, tau)
            return np.asarray(np.exp(mean + loadings @ scores))

        shares = zip(scores.tolist(), self.explained, np.cumsum(self.explained).tolist(), strict=True)
        rows = [
            {"component": number, "score": score, "explained": share, "cumulative": total}
            for number, (score, share, total) in enumerate(shares, 1)
        ]
        return Fit(iv, {"components": rows})

    def _at(self, k: Floats, tau: Floats) -> tuple[Floats, Floats]:
        table = np.column_stack([self.mean, self.components])
        values = np.sum(
            [table[cells] * shares[:, None] for cells, shares in self.grid.corners(wing(k, tau), np.log(tau))], axis=0
        )
        return values[:, 0], values[:, 1:]
