"""The correlation map and the timing illustration."""

import datetime as dt

from rich.console import Group, RenderableType

from volcli.api.correlating import Correlations, Map
from volcli.api.market_timing import Timing
from volcli.charts.heatmap import HeatMap
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import ORANGE
from volcli.views.parts import Beside, Column, Rows, heading, line, notes, page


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


def timing_chart(result: Timing, until: dt.date | None = None) -> LineChart:
    table = result.table
    series = [
        Series(label, table["date"], table[name].cum_sum())
        for name, label in (("gain", "timed"), ("always_short", "always short"))
    ]
    shown = table.with_columns(table["gain"].cum_sum()).filter(date=until or dt.date.min)
    series += [Series("shown", shown["date"], shown["gain"], "marks", ORANGE)] if len(shown) else []
    return LineChart("Timing illustration", "date", "vol points", series, height=11)


def timing_view(result: Timing) -> RenderableType:
    columns = [
        Column("year", form="d"),
        Column("days"),
        Column("gain", "timed", "+.1f"),
        Column("always_short", form="+.1f"),
        Column("hit_rate", "days won", ".0%"),
        Column("long", "days long", ".0%"),
    ]
    total = (
        f"In all {result.gain:+.1f} vol points, against {result.always_short:+.1f} for always "
        f"short; it won on {result.hit_rate:.0%} of days."
    )
    return page(
        heading(
            "Long vol below the model, short above", f"out of sample, on {result.dataset}", simulated=result.simulated
        ),
        timing_chart(result),
        Rows(result.years, columns),
        Group(line(total), notes([*result.notes, result.caveat])),
    )
