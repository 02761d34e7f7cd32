"""The backtest."""

import polars as pl
from rich.console import Group, RenderableType

from volcli.api.backtest import Backtest
from volcli.charts.lines import LineChart, Series
from volcli.core.notes import counted
from volcli.views.parts import Column, Rows, heading, line, notes, page

_TOTALS = [
    Column("strategy"),
    Column("trades"),
    Column("unfilled", spare=5),
    Column("settled", spare=4),
    Column("profit", "total", "+,.0f"),
    Column("per_trade", "a trade", "+.2f"),
    Column("standard_error", "+-"),
    Column("per_trade_closed", "closed only", "+.2f", 1),
    Column("win_rate", "wins", ".0%", 3),
    Column("spread_cost", "spread", spare=2),
    Column("fees", spare=6),
]
_YEARS = [
    Column("year", form="d"),
    Column("trades"),
    Column("profit", "screen", "+,.0f"),
    Column("per_trade", "a trade", "+.2f"),
    Column("closed_by_entry", "gap closed: entry", ".0%"),
    Column("closed_by_exit", "exit", ".0%"),
    Column("shuffled", form="+,.0f"),
    Column("always_sell", form="+,.0f"),
]


def backtest_view(result: Backtest) -> RenderableType:
    title = heading(
        f"Backtest of {counted(result.picks, 'pick')}",
        f"{result.first} to {result.last}, on {result.dataset}",
        simulated=result.simulated,
    )
    if not result.picks:
        return page(title, line("The screen found nothing to trade."), notes(result.notes))
    curves = {name: result.equity.filter(strategy=name) for name in result.totals}
    series = [
        Series(name.replace("_", " "), curve["date"], curve["equity"]) for name, curve in curves.items() if len(curve)
    ]
    years = result.years.filter(strategy="screen").join(
        result.years.pivot("strategy", index="year", values="profit"), on="year", maintain_order="left"
    )
    totals = pl.DataFrame([{"strategy": name.replace("_", " "), **row} for name, row in result.totals.items()])
    rules = result.rules
    method = (
        f"{result.currency}, for one contract a pick: opened across the spread on the next quotes, delta-hedged, "
        f"and held {counted(rules.hold, 'day')}, at {rules.fee:g} a contract each way."
    )
    if any(row["trades"] and row["standard_error"] is None for row in result.totals.values()):
        method += " There is no +- where most trades were open together."
    return page(
        title,
        LineChart("Equity", "exit date", result.currency, series, height=12) if series else None,
        Rows(years, _YEARS),
        Group(
            Rows(totals, _TOTALS, ["bold", "", ""]),
            line(f"{method} Simulated quotes." if result.simulated else method, "dim"),
            notes(result.notes),
        ),
    )
