"""The ways that view 3 draws a surface."""

from dataclasses import dataclass, replace

from volcli.charts.heatmap import HeatMap
from volcli.charts.lines import LineChart
from volcli.charts.solid import Solid
from volcli.core.units import POINTS
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface, with_model_vols
from volcli.views.smiles import miss_chart, smile_chart
from volcli.views.solids import quoted_solid, vol_map, vol_range


@dataclass(frozen=True)
class SurfaceCharts:
    day: Snapshot
    surface: Surface
    market: Surface
    """The market's own surface, which sets the scales so that they stay put while a network converges."""

    def solid(self, turn: int, tilt: int) -> Solid:
        low, high = vol_range(self.day, self.market)
        return replace(quoted_solid(self.day, self.surface), turn=turn, tilt=tilt, z_range=(0.9 * low, 1.05 * high))

    def heat_map(self, width: int, height: int) -> HeatMap:
        chart = vol_map(self.day, self.surface, min(height - 4, 14), min((width - 6) // 6, 17))
        return replace(chart, limits=vol_range(self.day, self.market))

    def smiles(self, tau: float) -> tuple[LineChart, LineChart]:
        """One expiry, and the market less the surface there."""
        quotes = with_model_vols(self.day, self.surface).filter(tau=tau)
        vols, smile = POINTS * quotes["iv"].to_numpy(), smile_chart(self.day, self.surface, tau, "model")
        return replace(smile, y_range=(0.85 * vols.min(), 1.08 * vols.max())), miss_chart(quotes, "model_iv", "model")
