"""The classic screen on each month-end."""

import polars as pl
from rich.console import Group, RenderableType

from volcli.api.month_ends import MonthEnds
from volcli.charts.lines import LineChart, Series
from volcli.core.notes import counted
from volcli.views.parts import Column, Rows, facts, heading, line, notes, page
from volcli.views.raw_screen import CAVEAT, gap_rows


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
    return page(
        Group(
            heading(
                f"Raw screens of {counted(len(months), 'month-end')}",
                f"on {result.dataset}",
                simulated=result.simulated,
            ),
            facts(about),
            notes(result.notes),
        ),
        LineChart("Market less model", "month-end", "vol points", series, height=11),
        Rows(result.years, columns),
        Group(
            heading(str(months["date"][-1]), "-o FILE writes every month's picks"),
            gap_rows(latest),
        ),
        line(CAVEAT, "dim"),
    )
