"""Models side by side."""

import polars as pl
from rich.console import Group, RenderableType

from volcli.analysis.hiding import HIDING
from volcli.analysis.vol_errors import ERROR
from volcli.api.compare import Comparison
from volcli.charts.heatmap import HeatMap
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import BLUE, GREY, ORANGE
from volcli.core.notes import counted
from volcli.core.units import POINTS
from volcli.studies.heston_reading import Reading
from volcli.views.fit import scalars
from volcli.views.parts import Beside, Column, Rows, facts, heading, line, notes, page, time_left
from volcli.views.screenful import HALF

_COLUMNS = [
    Column("model"),
    Column("rmse", "RMSE"),
    Column("mae", "MAE"),
    Column("worst_rmse", "worst day", spare=1),
    Column("worst_day", "on", spare=3),
    Column("calendar_days", "calendar"),
    Column("butterfly_days", "butterfly"),
    Column("failed_days", "failed"),
    Column("milliseconds", "ms/day", ".1f", 2),
]


def _error_map(table: pl.DataFrame, key: str, title: str, axes: str) -> HeatMap:
    grid = table.with_columns(pl.col(key).cast(pl.String)).pivot(key, index="model", values="rmse")
    return HeatMap(title, "vol points", grid.drop("model").to_numpy(), grid["model"].to_list(), grid.columns[1:], axes)


def _worst_chart(name: str, table: pl.DataFrame) -> LineChart:
    """The expiry with the most error on the model's worst day."""
    share = (ERROR**2).filter("scored").sum().over("tau")
    smile = table.filter(share == share.max())
    series = [Series("fit", smile["strike"], POINTS * smile["model_iv"], colour=BLUE)]
    series += [
        Series(label, part["strike"], POINTS * part["iv"], "dots", colour)
        for label, flag, colour in (("shown", False, GREY), ("scored", True, ORANGE))
        if len(part := smile.filter(scored=flag))
    ]
    return LineChart(
        f"{name} on {smile['date'][0]}", "strike", f"vol %, {time_left(smile['tau'][0])}", series, height=10
    )


def _reading(reading: Reading) -> RenderableType:
    smile, fitted = reading.smile, reading.parameters
    about = {
        "skewness": f"{reading.skewness:+.2f}, beside rho {fitted['rho']:+.2f}",
        "variance": f"{reading.variance:.4f} a year, beside theta {fitted['theta']:.4f}",
        "kurtosis": (
            f"{reading.excess_kurtosis:+.2f} in excess, "
            f"beside sigma {fitted['sigma']:.2f} and kappa {fitted['kappa']:.2f}"
        ),
        "fit": scalars(fitted) + ". One expiry does not identify kappa.",
    }
    series = [
        Series("heston", smile["strike"], POINTS * smile["model_iv"], colour=BLUE),
        Series("market", smile["strike"], POINTS * smile["iv"], "dots", ORANGE),
    ]
    words = Group(heading("Realized 5-month returns", f"{reading.returns:,}, overlapping"), facts(about))
    title = f"heston's fit of {reading.expiry} on {reading.date}"
    return Beside([LineChart(title, "strike", "vol %", series, height=10), words], 2 * HALF)


def comparison_view(result: Comparison) -> RenderableType:
    """Each model's worst day and where its errors lie. The ranking comes last, where it stays in view."""
    scores = pl.DataFrame(
        [{"model": name, **vars(score)} for name, score in result.models.items()], infer_schema_length=None
    )
    scores = scores.with_columns(milliseconds=1000 * pl.col("seconds_per_day").cast(pl.Float64)).sort(
        "rmse", nulls_last=True
    )
    title = heading(
        f"{counted(result.days, 'day')}, {result.first} to {result.last}",
        f"on {result.dataset}",
        simulated=result.simulated,
    )
    maps = [
        _error_map(result.by_maturity, "term", "RMSE by maturity", "model by days to expiry"),
        _error_map(result.by_moneyness, "rank", "RMSE by moneyness rank", "model by rank; 1 is the lowest strikes"),
    ] if result.worst else []  # fmt: skip
    return page(
        Group(
            heading("Worst days", simulated=result.simulated),
            Beside([_worst_chart(name, table) for name, table in result.worst.items()], HALF),
        ),
        _reading(result.heston_reading) if result.heston_reading else None,
        Beside(maps, 66),
        Group(
            title,
            Rows(scores, _COLUMNS),
            line(f"Errors in vol points, with {HIDING[result.hide]}.", "dim"),
            line("Calendar and butterfly count the days with such arbitrage.", "dim"),
            notes(result.notes),
        ),
    )
