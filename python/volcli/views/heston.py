"""The surface of five Heston parameters, and what each does."""

import numpy as np
import polars as pl
from rich.console import Group, RenderableType

from volcli.api.heston import HestonSurface
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import BLUE, GREY, ORANGE
from volcli.charts.solid import Solid
from volcli.core.notes import counted
from volcli.core.units import DAYS_PER_YEAR, POINTS
from volcli.views.fit import scalars
from volcli.views.parts import Beside, Column, Rows, heading, line, page
from volcli.views.screenful import GAP, HALF, Screenful, chart_row
from volcli.views.solids import Extent, solid

_MEANINGS = {
    "v0": "variance today",
    "kappa": "speed of reversion",
    "theta": "long-run variance",
    "sigma": "vol of variance",
    "rho": "spot-variance correlation",
}


def heston_view(result: HestonSurface) -> RenderableType:
    """The solid, above what a lower and a higher value of each parameter make of one smile."""
    effects = pl.DataFrame([_effect(result, name, smiles) for name, smiles in _smiles(result).items()])
    columns = [Column("name", ""), Column("meaning", "", spare=1), Column("value"), Column("atm", "ATM vol")]
    return Screenful(
        _title(result),
        chart_row([_solid(result)], 12, 34),
        GAP,
        Rows(effects, [*columns, Column("skew")]),
        line("Skew is the vol a deviation up, less that one down. --details draws the smiles.", "dim"),
    )


def heston_details(result: HestonSurface) -> RenderableType:
    """The solid, and for each parameter the smile at a lower value, the given one and a higher."""
    charts = []
    for name, smiles in _smiles(result).items():
        series = [
            Series(f"{smile['value'][0]:.3g}", 100 * smile["moneyness"], POINTS * smile["iv"], colour=colour)
            for smile, colour in zip(smiles, (BLUE, GREY, ORANGE), strict=False)
        ]
        charts.append(LineChart(f"{name}: {_MEANINGS[name]}", "strike %", "vol %", series, height=12))
    return page(_title(result), _solid(result), Beside(charts, HALF))


def _title(result: HestonSurface) -> Group:
    title = heading("Heston", f"smiles at {counted(result.days, 'day')}", simulated=True)
    return Group(title, line(scalars(result.parameters)))


def _solid(result: HestonSurface) -> Solid:
    return solid(result.surface, Extent.at_vol(result.typical_vol, 14, 365))


def _smiles(result: HestonSurface) -> dict[str, list[pl.DataFrame]]:
    """Each parameter's smiles, from its lowest value to its highest."""
    by_name = result.moves.partition_by("parameter", as_dict=True)
    return {name: moves.partition_by("value") for (name,), moves in by_name.items()}


def _effect(result: HestonSurface, name: str, smiles: list[pl.DataFrame]) -> dict[str, str]:
    """A parameter's row: its lowest and highest value, and the level and skew that each gives."""
    deviation, ends = result.typical_vol * np.sqrt(result.days / DAYS_PER_YEAR), (smiles[0], smiles[-1])
    vols = [POINTS * np.interp([-deviation, 0, deviation], np.log(end["moneyness"]), end["iv"]) for end in ends]
    return {
        "name": name,
        "meaning": _MEANINGS[name],
        "value": " to ".join(f"{end['value'][0]:.3g}" for end in ends),
        "atm": " to ".join(f"{atm:.1f}" for _, atm, _ in vols),
        "skew": " to ".join(f"{up - down:+.1f}" for down, _, up in vols),
    }
