"""A surface on a grid: as a table of vols, and as charts."""

from dataclasses import replace

import numpy as np
import polars as pl
from rich.console import Group, RenderableType

from volcli.analysis.local_vol import Slopes, local_vols
from volcli.api.surface import SurfaceGrid
from volcli.charts.lines import LineChart, Series
from volcli.charts.solid import Solid
from volcli.core.defaults import TILT, TURN
from volcli.core.errors import UsageError
from volcli.core.notes import counted
from volcli.core.units import DAYS_PER_YEAR, POINTS
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.views.parts import Column, Rows, cell, heading, line, moment, notes, price_form
from volcli.views.screenful import GAP, SPARE_GAP, Across, Screenful, Stretch, chart_row
from volcli.views.solids import quoted_solid

_MOST_ROWS, _MOST_COLUMNS, _MOST_CURVES = 12, 7, 3
_FURTHEST_CURVE = 90


def _evenly(values: pl.Series, most: int) -> pl.Series:
    """The distinct values, or an even choice of them."""
    distinct = values.unique(maintain_order=True)
    return distinct.gather(np.linspace(0, len(distinct) - 1, min(most, len(distinct))).round().astype(int))


def _label(axis: str, point: float) -> str:
    if axis == "delta":
        return "50d" if point == 0.5 else f"{100 * abs(point):.3g}d{'C' if point > 0 else 'P'}"
    return f"{100 * point:.4g}%" if axis == "moneyness" else f"{point:.6g}"


def _title(result: SurfaceGrid) -> RenderableType:
    if result.spot is None:
        title, about = f"{counted(result.table['symbol'].n_unique(), 'underlying')} on {result.date}", result.dataset
    else:
        title, about = moment(result.symbol, result.date, result.instant), f"{result.dataset}, spot {result.spot:,.2f}"
    return heading(title, f"{about}, {result.model} model", simulated=result.simulated)


def _grid(rows: pl.DataFrame, axis: str, value: str, leading: list[Column]) -> Rows:
    """One column of the table, with the grid's points across. Those that are extrapolated have a star."""
    if rows["extrapolated"].any():
        marks = rows["extrapolated"].replace_strict({True: "*", False: " "})
        texts = pl.Series([cell(vol, "vol") for vol in rows[value]]) + marks
        rows = rows.with_columns(texts.str.pad_start(max(map(len, texts))).alias(value))
    points = _evenly(rows[axis], _MOST_COLUMNS)
    cells = [pl.col(value).filter(pl.col(axis) == point).first().alias(str(point)) for point in points]
    wide = rows.group_by("symbol", "days", maintain_order=True).agg(pl.first("forward", "rate"), *cells)
    return Rows(wide, [*leading, *(Column(str(point), _label(axis, point), "vol") for point in points)])


def surface_view(
    result: SurfaceGrid, turn: float = TURN, tilt: float = TILT, *, keeps_tenors: bool = False
) -> RenderableType:
    """The solid above its vols by tenor, with local vols if there is room. For several underlyings, a row each.

    Tenors are left out to fit the screen, unless it `keeps_tenors`, as for those that the user chose.
    """
    table, axis = result.table, result.axis
    leading = [Column("days", form="g"), Column("forward", form=f",{price_form(table['forward'][0])}", spare=1)]
    leading.append(Column("rate", form=".2%", spare=2))
    written = f"-o writes all {len(table):,} points."
    if result.surface is None:
        distance = (pl.col("days") - 30).abs()
        month = table.filter(pl.col("days") == pl.col("days").sort_by(distance).first().over("symbol"))
        symbols = month["symbol"].unique(maintain_order=True)

        def underlyings(lines: int) -> Rows:
            rows = month.filter(pl.col("symbol").is_in(symbols.head(lines - 1).implode()))
            return _grid(rows, axis, "iv", [Column("symbol"), *leading])

        return Screenful(
            _title(result),
            Stretch(underlyings, 4, len(symbols) + 1),
            line(f"Vols in %. {written} --symbol draws one underlying.", "dim"),
            notes(result.notes),
        )

    def tenors(lines: int) -> Across:
        rows = table.filter(pl.col("days").is_in(_evenly(table["days"], lines - 1).implode()))
        local = _grid(rows, axis, "local_vol", [Column("days", "local vol: days", "g")])
        return Across([_grid(rows, axis, "iv", leading), local], [70, 64])

    count = table["days"].n_unique()
    return Screenful(
        _title(result),
        chart_row([_solid(result, turn, tilt)], 12, 34),
        SPARE_GAP,
        tenors(count + 1) if keeps_tenors else Stretch(tenors, 4, min(count, _MOST_ROWS) + 1),
        line(f"Vols in %. {written} --charts draws local vols and densities.", "dim"),
        notes(result.notes),
    )


def surface_charts(result: SurfaceGrid) -> RenderableType:
    """The curves, two above two."""
    charts = _curves(result)
    return Screenful(_title(result), chart_row(charts[:2]), GAP, chart_row(charts[2:]))


def surface_picture(result: SurfaceGrid, turn: float = TURN, tilt: float = TILT) -> RenderableType:
    """The solid and the curves, for an image file."""
    return Group(_title(result), _solid(result, turn, tilt), *_curves(result))


def _one_underlying(result: SurfaceGrid) -> tuple[Snapshot, Surface]:
    if result.day is None or result.surface is None:
        raise UsageError("The charts are of one underlying.", "Choose it with `symbol`.")
    return result.day, result.surface


def _solid(result: SurfaceGrid, turn: float, tilt: float) -> Solid:
    return replace(quoted_solid(*_one_underlying(result)), turn=turn, tilt=tilt)


def _curves(result: SurfaceGrid) -> list[LineChart]:
    """Smiles, local vols and densities of a few tenors, between their 2-delta strikes, and the forward curve."""
    _, surface = _one_underlying(result)
    smiles, local, densities = [], [], []
    tenors = result.table["days"].unique(maintain_order=True)
    # Far tenors would flatten the near ones' curves, so they are drawn only if there are few.
    near = tenors.filter(tenors <= _FURTHEST_CURVE)
    for days in _evenly(near if len(near) >= _MOST_CURVES else tenors, _MOST_CURVES):
        tau = np.full(120, days / DAYS_PER_YEAR)
        lowest, highest = surface.strike_at_delta([-0.02, 0.02], tau[0])
        strikes = np.linspace(lowest, highest, len(tau))
        k, label = np.log(strikes / surface.carry.forward(tau)), f"{days:g}d"
        smiles.append(Series(label, strikes, POINTS * surface.iv(k, tau)))
        local.append(Series(label, strikes, POINTS * local_vols(surface, k[None], np.array([days], float))[0]))
        densities.append(Series(label, strikes, Slopes.at(surface, k, tau).density() / strikes * surface.carry.spot))
    days = np.linspace(0, result.table["days"][-1], 200)[1:]
    forwards = Series("", days, surface.carry.forward(days / DAYS_PER_YEAR))
    spot = {"spot": surface.carry.spot}
    return [
        LineChart("Implied vol", "strike", "%", smiles, guides=spot),
        LineChart("Local vol", "strike", "%", local, guides=spot),
        LineChart("Density", "strike", "% chance in a band 1% wide", densities, guides=spot),
        LineChart("Forward", "days", result.currency or "", [forwards]),
    ]
