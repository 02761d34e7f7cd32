"""A day's fit, a price, and Heston's own surface."""

import datetime as dt
from typing import Any

import polars as pl
from rich.console import Group, RenderableType

from volcli.analysis.arbitrage import Violations
from volcli.analysis.hiding import HIDING
from volcli.api.contract import Price
from volcli.api.heston_surface import HestonSurface
from volcli.api.surfaces import DayFit
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import BLUE, GREY, ORANGE
from volcli.domain.units import POINTS
from volcli.views.parts import Beside, Column, Rows, cell, count, facts, heading, line, notes, page
from volcli.views.smiles import extent, mesh, miss_chart, smile_chart, taus_to_draw, term_chart, wireframe

_MEANINGS = {
    "v0": "variance today",
    "kappa": "speed of reversion",
    "theta": "long-run variance",
    "sigma": "vol of variance",
    "rho": "spot-variance correlation",
}
_FORMS = {"explained": ".2%", "cumulative": ".2%", "score": "+.2f"}


def violations(found: Violations | None) -> str:
    if found is None:
        return "unknown"
    return (
        f"{found.calendar:,} calendar, {found.butterfly:,} butterfly" if found.calendar or found.butterfly else "none"
    )


def scalars(parameters: dict[str, Any]) -> str:
    def word(name: str, value: object) -> str:
        if name == "feller":
            return f"Feller condition {'holds' if value else 'fails'}"
        return f"{name.replace('_', ' ')} {cell(value, '.4g' if isinstance(value, float) else '')}"

    return ", ".join(word(name, value) for name, value in parameters.items() if not isinstance(value, list))


def fit_facts(result: DayFit) -> RenderableType:
    inside = "" if result.inside_spread is None else f"; {result.inside_spread:.1%} inside the spread"
    market = result.market_arbitrage
    about = {
        "error": f"RMSE {result.rmse:.2f}, MAE {result.mae:.2f} vol points{inside}",
        "quotes": f"{result.quotes:,}: {HIDING[result.hide]}; fitted in {1000 * result.fit_seconds:,.0f} ms",
        "arbitrage": f"{violations(result.arbitrage)} on {result.arbitrage.checked:,} grid points",
        "market's own": f"at mid {violations(market.mid)}; tradable {violations(market.tradable)}",
    }
    words = scalars(result.parameters) + "".join(
        f", factors {' '.join(f'{factor:+.2f}' for factor in factors)}"
        for factors in [result.parameters.get("factors")]
        if factors
    )
    return facts(about | ({"parameters": words} if words else {}))


def _by_expiry(result: DayFit) -> Rows:
    table, columns = (
        result.expiries,
        [
            Column("expiry"),
            Column("forward", spare=3),
            Column("quotes", spare=4),
            Column("atm", "ATM", "vol", 1),
            Column("rmse", "RMSE"),
            Column("inside_spread", "inside", ".0%", 2),
        ],
    )
    if rows := result.parameters.get("expiries"):
        own = pl.DataFrame(
            [{name: value for name, value in row.items() if not isinstance(value, list)} for row in rows]
        )
        table = table.join(own.drop("expiry"), on="tau", how="left", maintain_order="left")
        columns += [Column(name, form=".4g" if own[name].dtype.is_float() else "") for name in own.columns[2:]]
    return Rows(table, columns)


def fit_view(result: DayFit, expiry: dt.date | None = None) -> RenderableType:
    """The verdict comes last, where it stays on a small screen."""
    day, surface, charts = result.day, result.surface, list[RenderableType]()
    for tau in taus_to_draw(day, expiry, 2):
        charts += [
            smile_chart(day, surface, tau, result.model),
            miss_chart(result.table.filter(tau=tau), "model_iv", result.model),
        ]
    charts += [term_chart(day, surface, result.model), wireframe("Surface", mesh(surface.iv, *extent(day), (25, 33)))]
    components = result.parameters.get("components")
    return page(
        heading(
            f"{result.model} on {result.date}", f"{result.dataset}, spot {result.spot:,.2f}", simulated=result.simulated
        ),
        Beside(charts, 38),
        _by_expiry(result),
        Rows(pl.DataFrame(components), [Column(name, form=_FORMS.get(name, "")) for name in components[0]])
        if components
        else None,
        Group(
            heading(f"{result.model} on {result.date}", simulated=result.simulated),
            fit_facts(result),
            notes(result.notes),
        ),
    )


def price_view(result: Price) -> RenderableType:
    premium = f", of which {result.price - result.european_price:.3f} is for early exercise" * (
        result.exercise == "american"
    )
    about = {
        "price": f"{result.price:,.3f}{premium}",
        **({} if result.ask is None else {"market": f"{cell(result.bid)} / {result.ask:.2f}"}),
        "vol": f"{POINTS * result.iv:.2f}% from {result.model}",
        "forward": (
            f"{result.forward:,.2f}, from spot {result.spot:,.2f} at {result.rate:.2%} for {365 * result.tau:.1f} days"
        ),
        "delta": f"{result.delta:+.4f}",
        "gamma": f"{result.gamma:.5f}",
        "vega": f"{result.vega:.4f} a vol point",
        "theta": f"{result.theta:+.4f} a day",
        "rho": f"{result.rho:+.4f} for 1%",
    }
    title = f"{result.expiry} {result.strike:g} {result.exercise.title()} {result.right}"
    return Group(
        heading(title, f"on {result.date}, {result.dataset}", simulated=result.simulated),
        facts(about),
        notes(result.notes),
    )


def heston_view(result: HestonSurface) -> RenderableType:
    width = max(result.parameters["v0"], result.parameters["theta"]) ** 0.5
    charts: list[RenderableType] = [
        wireframe("Surface", mesh(result.surface.iv, (14 / 365, 1), (-0.9 * width, 0.45 * width), (25, 33)), 16)
    ]
    for (name,), moves in result.moves.group_by("parameter", maintain_order=True):
        smiles = moves.partition_by("value")
        series = [
            Series(f"{smile['value'][0]:.3g}", 100 * smile["moneyness"], POINTS * smile["iv"], colour=colour)
            for smile, colour in zip(smiles, (BLUE, GREY, ORANGE), strict=False)
        ]
        charts.append(LineChart(f"{name}: {_MEANINGS[name]}", "strike / forward %", "vol %", series, height=11))
    return page(
        Group(
            heading("Heston", f"smiles at {count(result.days, 'day')}", simulated=True),
            line(scalars(result.parameters)),
        ),
        charts[0],
        Beside(charts[1:], 38),
    )
