"""A spread: its legs, its net figures and its payoff."""

import numpy as np
import polars as pl
from rich.console import RenderableType

from volcli.api.price import Spread
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import BLUE, GREY
from volcli.views.parts import Column, Rows, cell, even_form, facts, heading, moment, notes, price_form
from volcli.views.screenful import GAP, Screenful, chart_row


def spread_view(result: Spread) -> RenderableType:
    """The legs above their net row, what the trade costs and can make, and the chart."""
    form, payoff = price_form(result.spot), result.payoff
    net = {name: getattr(result, name) for name in ("bid", "price", "ask", "delta", "gamma", "vega", "theta")}
    legs = result.legs.with_columns(
        pl.col("right").cast(pl.String).fill_null(pl.col("kind").replace("underlying", "shares"))
    )
    rows = pl.concat([legs, pl.DataFrame(net | {"right": "net"})], how="diagonal_relaxed")
    columns = [
        Column("quantity", "held", "+.4g"),
        Column("expiry", spare=0 if legs["expiry"].drop_nulls().n_unique() > 1 else 4),
        Column("strike", form=".8g"),
        Column("right", ""),
        Column("bid", form=form),
        Column("price", "fair", form),
        Column("ask", form=form),
        Column("iv", "vol", "vol", 3),
        Column("delta", form="+.2f"),
        Column("gamma", form=even_form(rows["gamma"]), spare=2),
        Column("vega", form=even_form(rows["vega"])),
        Column("theta", form=even_form(rows["theta"], 2)),
    ]
    cost = f"{cell(abs(result.price), f',{form}')} {result.currency}".strip()
    cost += " debit" if result.price >= 0 else " credit"
    if result.multiplier not in (None, 1):
        cost += f", or {abs(result.price) * (result.multiplier or 1):,.2f} for the contracts"
    profit, loss = (
        "unlimited" if most is None else cell(most, f",{form}") for most in (result.max_profit, result.max_loss)
    )
    evens = " and ".join(cell(level, f",{form}") for level in result.break_evens)
    about = {
        "fair value": f"{cost}, from {result.model}",
        f"on {result.expiry}": f"max profit {profit}, max loss {loss}",
    }
    if evens:
        about["breaks even"] = f"at {evens}"
    if later := [f"{vol:.1%}" for vol in result.legs["forward_iv"].drop_nulls()]:
        about["later legs"] = f"valued then at the surface's forward vol: {', '.join(later)}"
    series = [
        Series("", payoff["underlying"], payoff["profit"], colour=BLUE),
        Series("", payoff["underlying"], np.zeros(len(payoff)), colour=GREY),
    ]
    chart = LineChart(f"Profit on {result.expiry}", "underlying", result.currency, series, guides={"spot": result.spot})
    return Screenful(
        heading(
            f"Spread of {moment(result.symbol, result.date, result.instant)}",
            f"{result.dataset}, spot {result.spot:,.2f}",
            simulated=result.simulated,
        ),
        Rows(rows, columns, [""] * len(legs) + ["bold"]),
        facts(about),
        GAP,
        chart_row([chart], 8, 36),
        notes(result.notes),
    )
