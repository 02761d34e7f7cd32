"""The correlation map."""

from rich.console import RenderableType

from volcli.api.correlate import Correlations, Map
from volcli.charts.heatmap import HeatMap
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import ORANGE
from volcli.views.parts import Beside, heading, notes, page


def correlation_map(result: Correlations, month: Map) -> HeatMap:
    short = [name[:5] for name in result.features]
    return HeatMap(
        f"{result.window} days to {month.date}",
        f"correlation, tightness {month.tightness:.2f}",
        month.matrix,
        result.features,
        short,
        "feature by feature",
        signed=True,
        limits=(-1, 1),
    )


def tightness_chart(result: Correlations, marked: Map | None = None) -> LineChart:
    days = result.table.drop_nulls("tightness")
    series = [Series("tightness", days["date"], days["tightness"], "line" if len(days) > 1 else "dots")]
    series += (
        [Series("shown", days["date"].filter(days["date"] == marked.date), [marked.tightness], "marks", ORANGE)]
        if marked
        else []
    )
    return LineChart("Tightness", "date", "mean absolute correlation", series, height=10)


def correlation_view(result: Correlations, *, monthly: bool) -> RenderableType:
    maps = [correlation_map(result, month) for month in (result.months if monthly else result.months[-1:])]
    return page(
        heading("Correlation map", f"on {result.dataset}", simulated=result.simulated),
        Beside(maps, 58),
        tightness_chart(result),
        notes(result.notes),
    )
