"""One row of the screen: its reason, the spread that trades it, and its charts."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from rich.console import Group, RenderableType

from volcli.api.screen import Proposal, Screen, numbered, propose
from volcli.charts.axes import Axis
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import BLUE, GREEN, GREY, PINK
from volcli.core.units import DAYS_PER_YEAR, POINTS
from volcli.market.clock import term_structure
from volcli.views.parts import cell, even_form, facts, heading
from volcli.views.screen import contract_of, market_of, money_form, prices_form, strike_of
from volcli.views.screenful import GAP, Screenful, chart_row
from volcli.views.smiles import TRADED, WHOLE, expiry_title, forward_guide, miss_chart, quote_dots, term_axis

_NEAR_STRIKES = 12


def chain_charts(result: Screen) -> tuple[LineChart, LineChart]:
    """The expiry nearest 30 days, for a day with nothing to rank."""
    distance = (pl.col("tau") - 30 / DAYS_PER_YEAR).abs()
    smile = result.chain.filter(distance == distance.min())
    return _smile_chart(smile, []), miss_chart(smile, "fair_iv", "fair")


def _smile_chart(smile: pl.DataFrame, marks: list[Series]) -> LineChart:
    curves = (("model", "model_iv", GREY), ("fair", "fair_iv", BLUE))
    lines = [
        Series(label, smile["strike"], POINTS * smile[name], colour=colour)
        for label, name, colour in curves
        if smile[name].count()
    ]
    forward, series = smile["forward"][0], [*lines, *quote_dots(smile), *marks]
    traded = forward * np.exp(TRADED.limits(smile.drop_nulls("iv")))
    axis = Axis.around(np.concatenate([traded, *(mark.x for mark in marks)]), margin=0.02)
    return LineChart(
        expiry_title(smile), "strike", "vol %", series, height=12, x_axis=axis, guides=forward_guide(forward)
    )


def pick_charts(result: Screen, pick: dict[str, Any]) -> tuple[LineChart, LineChart]:
    """A strike on its smile, and close up among its neighbours' gaps."""
    is_own = pl.col("root").eq_missing(pick["root"]) & ~pl.col("is_stale")
    smile = result.chain.filter(is_own, symbol=pick["symbol"], expiry=pick["expiry"])
    place = int((smile["strike"] == pick["strike"]).arg_max() or 0)
    mark = Series("pick", [pick["strike"]], [POINTS * pick["iv"]], "marks", PINK)
    near = smile[max(place - _NEAR_STRIKES, 0) : place + _NEAR_STRIKES + 1]
    close_up = replace(
        miss_chart(near, "fair_iv", "fair", WHOLE), x_axis=Axis.around(near["strike"].to_numpy(), margin=0.02)
    )
    return (
        _smile_chart(smile, [mark]),
        replace(close_up, series=[*close_up.series, replace(mark, y=np.array([pick["left"]]))]),
    )


def pick_reason(result: Screen, pick: dict[str, Any], proposal: Proposal) -> RenderableType:
    """What is known of a strike's gap, and how to trade it."""
    sells, form = pick["side"] == "sell", prices_form(result)
    traded = ("bid" if sells else "ask") if pick["ask"] is not None else "mid"
    money = f"{abs(pick['edge_money']):{money_form(result)}} {pick['currency']}"
    edge = f"the {traded} is {abs(pick['edge']):.2f} points {'above' if sells == (pick['edge'] > 0) else 'below'} fair"
    if pick["edge"] > 0:
        edge += f": {money} {'a contract' if pick['multiplier'] else 'a unit'}, {pick['score']:.1f} error bars"
    else:
        edge = f"none: {edge}"
    fair, low, high, limit = (cell(pick[name], form) for name in ("fair_price", "price_low", "price_high", "limit"))
    about = {
        "market": (
            f"{market_of(pick, form)}, vol {POINTS * pick['iv']:.2f}, delta {pick['delta']:+.2f}, "
            f"volume {cell(pick['volume'])}, open int. {cell(pick['open_interest'])}"
        ),
        "fair": (f"{fair} ({low} to {high}), vol {POINTS * pick['fair_iv']:.2f}, from the rest of its smile"),
        "edge": edge,
        "limit": (
            f"{limit} or {'more' if sells else 'less'} pays the fee, "
            f"if it earns {pick['earns']:.0%} of its {abs(pick['left']):.2f} points"
        ),
    }
    if pick["gap"] is not None:
        about["gap"] = (
            f"{pick['gap']:+.2f} to model = {pick['day_move']:+.2f} day's move "
            f"{pick['usual_bias']:+.2f} usual bias {pick['left']:+.2f} left"
        )
    return _reason(result, f"{pick['side'].title()} {contract_of(pick)}", about, proposal)


def legs_of(proposal: Proposal) -> str:
    """A proposal's legs as `price` takes them. Each has its expiry where they differ."""
    is_dated = proposal.legs["expiry"].n_unique() > 1
    return ", ".join(
        f"{leg['quantity']:+d} {strike_of(leg)}" + (f" {leg['expiry']}" if is_dated else "")
        for leg in proposal.legs.to_dicts()
    )


def _reason(result: Screen, title: str, about: dict[str, str], proposal: Proposal) -> RenderableType:
    """A row's title and facts, above those of its spread."""
    form = prices_form(result)
    market = f"mid {cell(proposal.mid, form)}"
    if proposal.ask is not None:
        market = f"{market_of(vars(proposal), form)}, {market}"
    greeks = {name: getattr(proposal, name) for name in ("delta", "gamma", "vega", "theta")}
    spread = {
        proposal.kind: legs_of(proposal),
        "net": f"{market}, fair {cell(proposal.fair, form)} (a credit is negative)",
        "greeks": ", ".join(
            f"{name} {cell(value, even_form(pl.Series([value]), 2))}" for name, value in greeks.items()
        ),
    }
    return Group(heading(title, f"on {result.date}", simulated=result.simulated), facts(about | spread))


def pick_view(result: Screen, number: int, level: str, proposal: Proposal) -> RenderableType:
    """A strike or an expiry, with its reason, its spread and its charts."""
    reason, charts = pick_parts(result, number, level, proposal)
    return Screenful(reason, GAP, chart_row(charts, 9))


def best_row_view(result: Screen) -> RenderableType:
    """The first row of the ranking of strikes."""
    number = result.ranking["number"][0]
    return pick_view(result, number, "strike", propose(result, number))


def pick_parts(result: Screen, number: int, level: str, proposal: Proposal) -> tuple[RenderableType, list[LineChart]]:
    """A row's reason with its spread, and its charts."""
    row = numbered(result, number, level)
    if level == "strike":
        return pick_reason(result, row, proposal), list(pick_charts(result, row))
    term = term_structure(result.chain.filter(~pl.col("is_stale"), symbol=row["symbol"] or ""))
    series = [
        Series("at the money", DAYS_PER_YEAR * term["tau"], POINTS * term["atm"], colour=BLUE),
        Series("pick", [DAYS_PER_YEAR * row["tau"]], [POINTS * row["atm"]], "marks", PINK),
        Series("fair", [DAYS_PER_YEAR * row["tau"]], [POINTS * row["fair_atm"]], "marks", GREEN),
    ]
    about = {
        "market": f"vol {POINTS * row['atm']:.2f} at the money",
        "fair": f"vol {POINTS * row['fair_atm']:.2f}, from the expiries beside it, after events",
        "gap": f"{row['gap']:+.2f} points, {row['size']:.1f} times the usual; trading costs {row['cost']:.2f}",
    }
    title = " ".join(filter(None, (row["side"].title(), row["symbol"], str(row["expiry"]))))
    reason = _reason(result, title, about, proposal)
    days = DAYS_PER_YEAR * term["tau"].to_numpy()
    return reason, [LineChart("Term structure", "days", "vol %", series, x_axis=term_axis(days.min(), days.max()))]
