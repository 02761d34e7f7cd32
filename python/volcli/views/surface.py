"""A surface on a grid: as a table of vols, and as charts."""

import numpy as np
import polars as pl
from rich.console import Group, RenderableType

from volcli.analysis.local_vol import Slopes, local_vols, spans_around
from volcli.api.surface import SurfaceGrid
from volcli.charts.lines import LineChart, Series
from volcli.core.errors import UsageError
from volcli.core.units import DAYS_PER_YEAR, POINTS
from volcli.views.parts import Beside, Column, Rows, heading, line, moment, notes, price_form

_MOST_ROWS, _MOST_COLUMNS, _MOST_CURVES = 8, 7, 3
_FURTHEST_CURVE = 90
_HEIGHT = 10


def _evenly(values: pl.Series, most: int) -> pl.Series:
    """The distinct values, or an even choice of them."""
    distinct = values.unique(maintain_order=True)
    return distinct.gather(np.linspace(0, len(distinct) - 1, min(most, len(distinct))).round().astype(int))


def _label(axis: str, point: float) -> str:
    if axis == "delta":
        return "50d" if point == 0.5 else f"{100 * abs(point):.3g}d{'C' if point > 0 else 'P'}"
    return f"{100 * point:.4g}%" if axis == "moneyness" else f"{point:.6g}"


def _title(result: SurfaceGrid) -> RenderableType:
    about = result.dataset if result.spot is None else f"{result.dataset}, spot {result.spot:,.2f}"
    return heading(
        f"{result.model} of {moment(result.symbol, result.date, result.time)}", about, simulated=result.simulated
    )


def _grid(rows: pl.DataFrame, axis: str, value: str, leading: list[Column]) -> Rows:
    """One column of the table, with the grid's points across."""
    points = _evenly(rows[axis], _MOST_COLUMNS)
    cells = [pl.col(value).filter(pl.col(axis) == point).first().alias(str(point)) for point in points]
    wide = rows.group_by("symbol", "days", maintain_order=True).agg(pl.first("forward", "rate"), *cells)
    return Rows(wide, [*leading, *(Column(str(point), _label(axis, point), "vol") for point in points)])


def surface_view(result: SurfaceGrid) -> RenderableType:
    """Implied and local vols by tenor, or for several underlyings, each one's vols nearest a month."""
    table, axis = result.table, result.axis
    leading = [Column("days", form="g"), Column("forward", form=price_form(table["forward"][0]), spare=1)]
    leading.append(Column("rate", form=".2%", spare=2))
    if result.surface is None:
        distance = (pl.col("days") - 30).abs()
        rows = table.filter(pl.col("days") == pl.col("days").sort_by(distance).first().over("symbol"))
        rows = rows.filter(
            pl.col("symbol").is_in(rows["symbol"].unique(maintain_order=True).head(2 * _MOST_ROWS).implode())
        )
        blocks = [_grid(rows, axis, "iv", [Column("symbol"), *leading])]
        more = f"--symbol shows one of the {table['symbol'].n_unique():,} in full."
    else:
        rows = table.filter(pl.col("days").is_in(_evenly(table["days"], _MOST_ROWS).implode()))
        blocks = [_grid(rows, axis, "iv", leading), _grid(rows, axis, "local_vol", [Column("days", "local vol", "g")])]
        more = "--charts draws them."
    return Group(
        _title(result),
        *blocks,
        line(f"Vols in %. -o writes all {len(table):,} points. {more}", "dim"),
        notes(result.notes),
    )


def surface_charts(result: SurfaceGrid) -> RenderableType:
    """Smiles, local vols and densities of a few tenors, between their 2-delta strikes, and the forward curve."""
    if (surface := result.surface) is None:
        raise UsageError("The charts are of one underlying.", "Choose it with `symbol`.")
    smiles, local, densities = [], [], []
    tenors = result.table["days"].unique(maintain_order=True)
    # Far tenors would flatten the near ones' curves, so they are drawn only if there are few.
    near = tenors.filter(tenors <= _FURTHEST_CURVE)
    for days in _evenly(near if len(near) >= _MOST_CURVES else tenors, _MOST_CURVES):
        tau = np.full(120, days / DAYS_PER_YEAR)
        lowest, highest = surface.strike_at_delta([-0.02, 0.02], tau[0])
        strikes = np.linspace(lowest, highest, len(tau))
        k, label = np.log(strikes / surface.carry.forward(tau)), f"{days:g}d"
        start, end = np.repeat(spans_around(np.array([days])), len(tau), axis=1)
        smiles.append(Series(label, strikes, POINTS * surface.iv(k, tau)))
        local.append(Series(label, strikes, POINTS * local_vols(surface, k, start, end)))
        densities.append(Series(label, strikes, Slopes.at(surface, k, tau).density() / strikes * surface.carry.spot))
    days = np.linspace(0, result.table["days"][-1], 200)[1:]
    forwards = Series("forward", days, surface.carry.forward(days / DAYS_PER_YEAR))
    charts = [
        LineChart("Implied vol", "strike", "%", smiles, height=_HEIGHT),
        LineChart("Local vol", "strike", "%", local, height=_HEIGHT),
        LineChart("Density", "strike", "% for 1% of spot", densities, height=_HEIGHT),
        LineChart("Forward", "days", result.currency or "", [forwards], height=_HEIGHT),
    ]
    return Group(_title(result), Beside(charts, 38))
