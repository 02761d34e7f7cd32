"""The timing illustration."""

import datetime as dt

from rich.console import RenderableType

from volcli.api.timing import Timing
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import ORANGE
from volcli.views.parts import Column, Rows, by_sign, heading, line, notes
from volcli.views.screenful import GAP, Screenful, chart_row


def timing_chart(result: Timing, until: dt.date | None = None) -> LineChart:
    """The running gain of timing and of always being short, with one day marked."""
    table = result.table
    series = [
        Series(label, table["date"], table[name].cum_sum())
        for name, label in (("gain", "timed"), ("always_short", "always short"))
    ]
    shown = table.with_columns(table["gain"].cum_sum()).filter(date=until or dt.date.min)
    if len(shown):
        series.append(Series("shown", shown["date"], shown["gain"], "marks", ORANGE))
    return LineChart("Timing illustration", "", "vol points", series, height=11)


def timing_view(result: Timing) -> RenderableType:
    """The running gain, and each year's."""
    columns = [
        Column("year", form="d"),
        Column("days"),
        Column("gain", "timed", "+.1f", tint=by_sign),
        Column("always_short", form="+.1f", tint=by_sign),
        Column("hit_rate", "days won", ".0%"),
        Column("long", "days long", ".0%"),
    ]
    total = (
        f"In all {result.gain:+.1f} vol points, against {result.always_short:+.1f} for always "
        f"short; it won on {result.hit_rate:.0%} of days."
    )
    return Screenful(
        heading(
            "Long vol below the model, short above", f"out of sample, on {result.dataset}", simulated=result.simulated
        ),
        chart_row([timing_chart(result)], 9, 24),
        GAP,
        Rows(result.years, columns),
        GAP,
        line(total),
        notes([*result.notes, result.caveat]),
    )
