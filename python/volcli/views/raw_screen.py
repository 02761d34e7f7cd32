"""The classic screen."""

import polars as pl
from rich.console import Group, RenderableType

from volcli.api.month_ends import MonthEnds
from volcli.api.raw_screening import RawScreen
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import BLUE, ORANGE
from volcli.views.parts import Column, Rows, count, facts, heading, line, notes, page

_COLUMNS = [
    Column("side"),
    Column("expiry"),
    Column("strike", form=".6g"),
    Column("right"),
    Column("bid", spare=1),
    Column("ask", spare=1),
    Column("iv", "market", "vol"),
    Column("model_iv", "model", "vol"),
    Column("gap", form="+.2f"),
    Column("delta", form="+.2f", spare=2),
]
_CAVEAT = (
    "A raw gap is mostly the model's own error, and ignores the spread. `volcli screen` without --raw takes both out."
)


def side_styles(picks: pl.DataFrame) -> list[str]:
    return [BLUE if side == "buy" else ORANGE for side in picks["side"]]


def raw_view(result: RawScreen) -> RenderableType:
    about = {
        "model": f"{result.run}, trained until {result.trained_until}",
        "surface": (
            f"{abs(result.mean_gap):.2f} points {'above' if result.mean_gap > 0 else 'below'} the "
            f"model over {count(result.quotes, 'quote')}"
        ),
    }
    return page(
        Group(
            heading(f"Raw screen of {result.date}", f"on {result.dataset}", simulated=result.simulated),
            facts(about),
            notes(result.notes),
        ),
        Rows(result.picks, _COLUMNS, side_styles(result.picks))
        if len(result.picks)
        else line("No quote passes the filters."),
        line(_CAVEAT, "dim"),
    )


def month_ends_view(result: MonthEnds) -> RenderableType:
    months = result.months
    series = [Series("mean gap", months["date"], months["mean_gap"]), Series("RMSE", months["date"], months["rmse"])]
    years = (
        months.group_by(year=pl.col("date").dt.year())
        .agg(pl.len(), pl.mean("mean_gap", "cheap"), rmse=(pl.col("rmse") ** 2).mean().sqrt())
        .sort("year")
    )
    columns = [
        Column("year", form="d"),
        Column("len", "month-ends"),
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
                f"Raw screens of {count(len(months), 'month-end')}", f"on {result.dataset}", simulated=result.simulated
            ),
            facts(about),
        ),
        LineChart("Market less model", "month-end", "vol points", series, height=11),
        Rows(years, columns),
        Group(
            heading(str(months["date"][-1]), "-o FILE writes every month's picks"),
            Rows(latest, _COLUMNS, side_styles(latest)),
        ),
        line(_CAVEAT, "dim"),
    )
