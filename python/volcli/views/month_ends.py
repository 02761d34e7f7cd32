"""The classic screen on each month-end."""

from dataclasses import replace

import polars as pl
from rich.console import Group, RenderableType

from volcli.api.month_ends import MonthEnds
from volcli.charts.lines import LineChart, Series
from volcli.core.notes import counted
from volcli.views.parts import Column, Rows, facts, heading, line, notes
from volcli.views.raw_screen import CAVEAT, gap_rows
from volcli.views.screenful import GAP, Across, Screenful, Stretch

_YEARS_WIDTH, _CHART_WIDTH = 46, 30


def month_ends_view(result: MonthEnds) -> RenderableType:
    """How far the market lay from the network at each month-end, and the last one's picks."""
    months = result.months
    series = [Series("mean gap", months["date"], months["mean_gap"]), Series("RMSE", months["date"], months["rmse"])]
    columns = [
        Column("year", form="d"),
        Column("month_ends", "month-ends"),
        Column("mean_gap", form="+.2f"),
        Column("rmse", "RMSE"),
        Column("cheap", "below model", ".0%"),
    ]
    latest = result.picks.filter(pl.col("date") == months["date"][-1])
    about = {
        "model": f"{result.run}, trained until {result.trained_until}",
        "error": f"RMSE {result.rmse:.2f} vol points, out of time",
    }
    chart = LineChart("Market less model", "", "vol points", series)

    def through_time(lines: int) -> Across:
        return Across([Rows(result.years, columns), replace(chart, height=lines)], [_YEARS_WIDTH, _CHART_WIDTH])

    def picks(lines: int) -> Group:
        shown = latest.filter(pl.int_range(pl.len()).over("side") < (lines - 2) // latest["side"].n_unique())
        return Group(heading(str(months["date"][-1]), "-o FILE writes every month's picks"), gap_rows(shown))

    title, least = f"Raw screens of {counted(len(months), 'month-end')}", max(len(result.years) + 1, 8)
    return Screenful(
        heading(title, f"on {result.dataset}", simulated=result.simulated),
        facts(about),
        GAP,
        Stretch(through_time, least, max(least, 20)),
        GAP,
        Stretch(picks, 4, len(latest) + 2),
        line(CAVEAT, "dim"),
        notes(result.notes),
    )
