"""The surface of five Heston parameters, and what each does."""

from rich.console import Group, RenderableType

from volcli.api.heston import HestonSurface
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import BLUE, GREY, ORANGE
from volcli.core.notes import counted
from volcli.core.units import POINTS
from volcli.views.fit import scalars
from volcli.views.parts import Beside, heading, line, page
from volcli.views.screenful import HALF
from volcli.views.solids import Extent, solid

_MEANINGS = {
    "v0": "variance today",
    "kappa": "speed of reversion",
    "theta": "long-run variance",
    "sigma": "vol of variance",
    "rho": "spot-variance correlation",
}


def heston_view(result: HestonSurface) -> RenderableType:
    """The solid, and for each parameter the smile at a lower value, the given one and a higher."""
    charts: list[RenderableType] = [solid(result.surface, Extent.at_vol(result.typical_vol, 14, 365))]
    for (name,), moves in result.moves.group_by("parameter", maintain_order=True):
        smiles = moves.partition_by("value")
        series = [
            Series(f"{smile['value'][0]:.3g}", 100 * smile["moneyness"], POINTS * smile["iv"], colour=colour)
            for smile, colour in zip(smiles, (BLUE, GREY, ORANGE), strict=False)
        ]
        charts.append(LineChart(f"{name}: {_MEANINGS[name]}", "strike %", "vol %", series, height=10))
    return page(
        Group(
            heading("Heston", f"smiles at {counted(result.days, 'day')}", simulated=True),
            line(scalars(result.parameters)),
        ),
        charts[0],
        Beside(charts[1:], HALF),
    )
