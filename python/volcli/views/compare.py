"""Models side by side."""

import polars as pl
from rich.console import Group, RenderableType

from volcli.analysis.hiding import HIDING
from volcli.api.compare import Comparison
from volcli.charts.heatmap import AROUND_A_MAP, HeatMap
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import BLUE, GREY, ORANGE
from volcli.core.notes import counted
from volcli.core.units import POINTS
from volcli.studies.heston_reading import Reading
from volcli.training.vol_errors import ERROR
from volcli.views.fit import scalars
from volcli.views.parts import Beside, Column, Rows, facts, heading, line, notes, page, time_left
from volcli.views.screenful import GAP, HALF, Screenful, chart_row, if_room

_MAP_WIDTH = 66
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


def _error_map(table: pl.DataFrame, errors: dict[str, float | None], key: str, title: str, axes: str) -> HeatMap:
    """Each model's error by one key, from the best model down."""
    grid = table.with_columns(pl.col(key).cast(pl.String)).pivot(key, index="model", values="rmse")
    grid = grid.sort(pl.col("model").replace_strict(errors, return_dtype=pl.Float64), nulls_last=True)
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
    """The ranking, and if there is room, where each model's errors lie."""
    maps, on_the_reading = _error_maps(result), result.heston_reading.notes() if result.heston_reading else []
    lines = len(maps[0].rows) + AROUND_A_MAP if maps else 0
    return Screenful(
        _ranking(result),
        GAP,
        if_room(chart_row(maps, lines, lines, [_MAP_WIDTH] * len(maps))) if maps else None,
        line("--details has each model's worst day, and its errors by term and strike.", "dim"),
        notes(note for note in result.notes if note not in on_the_reading),
    )


def comparison_details(result: Comparison) -> RenderableType:
    """Each model's worst day and where its errors lie. The ranking comes last, where it stays in view."""
    return page(
        Group(
            heading("Worst days", simulated=result.simulated),
            Beside([_worst_chart(name, table) for name, table in result.worst.items()], HALF),
        ),
        _reading(result.heston_reading) if result.heston_reading else None,
        Beside(_error_maps(result), _MAP_WIDTH),
        Group(_ranking(result), notes(result.notes)),
    )


def _error_maps(result: Comparison) -> list[HeatMap]:
    if not result.worst:
        return []
    errors = {name: score.rmse for name, score in result.models.items()}
    return [
        _error_map(result.by_maturity, errors, "term", "RMSE by maturity", "model by days to expiry"),
        _error_map(
            result.by_moneyness, errors, "rank", "RMSE by moneyness rank", "model by rank; 1 is the lowest strikes"
        ),
    ]


def _ranking(result: Comparison) -> Group:
    rows = [{"model": name, **vars(score)} for name, score in result.models.items()]
    scores = pl.DataFrame(rows, infer_schema_length=None).sort("rmse", nulls_last=True)
    scores = scores.with_columns(milliseconds=1000 * pl.col("seconds_per_day").cast(pl.Float64))
    span = f"{counted(result.days, 'day')}, {result.first} to {result.last}"
    return Group(
        heading(f"Models over {span}", f"on {result.dataset}", simulated=result.simulated),
        Rows(scores, _COLUMNS),
        line(f"Errors in vol points, with {HIDING[result.hide]}.", "dim"),
        line("Calendar and butterfly count the days with such arbitrage.", "dim"),
    )
