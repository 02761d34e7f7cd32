"""The ways that view 3 draws a surface."""

from dataclasses import dataclass, replace

import numpy as np

from volcli.charts.heatmap import HeatMap
from volcli.charts.lines import LineChart
from volcli.charts.wireframe import Wireframe
from volcli.core.units import DAYS_PER_YEAR, POINTS
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface, with_model_vols
from volcli.views.smiles import extent, mesh, miss_chart, smile_chart, vol_map, wireframe


@dataclass(frozen=True)
class SurfaceCharts:
    day: Snapshot
    surface: Surface
    market: Surface
    """The market's own surface, which sets the scales so that they stay put while a network converges."""

    def solid(self, turn: int, tilt: int) -> Wireframe:
        low, high = self._market_range()
        chart = wireframe("Implied vol", mesh(self.surface.iv, *extent(self.day), (25, 33)))
        return replace(chart, turn=turn, tilt=tilt, z_range=(0.9 * low, 1.05 * high))

    def heat_map(self, width: int, height: int) -> HeatMap:
        """Rows lie closer at short expiries, where vols change fastest."""
        (first, last), ks = extent(self.day)
        shape = min(height - 4, 14), min((width - 6) // 6, 17)
        strikes, roots, vols = mesh(lambda k, root: self.surface.iv(k, root**2), (first**0.5, last**0.5), ks, shape)
        return replace(vol_map("Implied vol", (strikes, roots**2 / DAYS_PER_YEAR, vols)), limits=self._market_range())

    def smiles(self, tau: float) -> tuple[LineChart, LineChart]:
        """One expiry, and the market less the surface there."""
        quotes = with_model_vols(self.day, self.surface).filter(tau=tau)
        vols, smile = POINTS * quotes["iv"].to_numpy(), smile_chart(self.day, self.surface, tau, "model")
        return replace(smile, y_range=(0.85 * vols.min(), 1.08 * vols.max())), miss_chart(quotes, "model_iv", "model")

    def _market_range(self) -> tuple[float, float]:
        vols = mesh(self.market.iv, *extent(self.day), (9, 9))[2]
        return float(np.min(vols)), float(np.max(vols))
