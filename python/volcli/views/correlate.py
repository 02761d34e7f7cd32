"""The correlation map."""

from rich.console import RenderableType

from volcli.api.correlate import Correlations, Map
from volcli.charts.heatmap import AROUND_A_MAP, TALLEST_CELL, HeatMap
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import ORANGE
from volcli.views.parts import Beside, heading, notes
from volcli.views.screenful import GAP, Screenful, chart_row


def correlation_map(result: Correlations, month: Map) -> HeatMap:
    """The features' correlations over the window that ends in one month."""
    return HeatMap(
        f"{result.window} days to {month.date}",
        f"correlation, tightness {month.tightness:.2f}",
        month.matrix,
        result.features,
        result.features,
        "feature by feature",
        signed=True,
        limits=(-1, 1),
    )


def tightness_chart(result: Correlations, marked: Map | None = None) -> LineChart:
    """How closely the features move together, through time."""
    days = result.table.drop_nulls("tightness")
    series = [Series("", days["date"], days["tightness"], "line" if len(days) > 1 else "dots")]
    if marked:
        series.append(Series("shown", days.filter(date=marked.date)["date"], [marked.tightness], "marks", ORANGE))
    return LineChart("Tightness", "", "mean absolute correlation", series, height=10)


def correlation_view(result: Correlations, *, monthly: bool) -> RenderableType:
    """The last map or each month's, above the tightness."""
    maps = [correlation_map(result, month) for month in (result.months if monthly else result.months[-1:])]
    rows = len(result.features)
    return Screenful(
        heading("Correlation map", f"on {result.dataset}", simulated=result.simulated),
        GAP,
        Beside(maps, 78) if monthly else chart_row(maps, rows + AROUND_A_MAP, TALLEST_CELL * rows + AROUND_A_MAP),
        GAP,
        chart_row([tightness_chart(result)], 8, 18),
        notes(result.notes),
    )
