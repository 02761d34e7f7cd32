"""The timing illustration."""

import datetime as dt

from rich.console import Group, RenderableType

from volcli.api.timing import Timing
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import ORANGE
from volcli.views.parts import Column, Rows, heading, line, notes, page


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
