"""A day's fit."""

import datetime as dt
from typing import Any

import polars as pl
from rich.console import Group, RenderableType

from volcli.analysis.arbitrage import Violations
from volcli.analysis.hiding import HIDING
from volcli.api.fit import DayFit
from volcli.api.fit_universe import UniverseFit
from volcli.views.parts import Beside, Column, Rows, cell, facts, heading, line, moment, notes, page
from volcli.views.smiles import miss_chart, smile_chart, taus_to_draw, term_chart
from volcli.views.solids import quoted_solid

_WORST_SHOWN = 10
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
    words = scalars(result.parameters)
    if factors := result.parameters.get("factors"):
        words += ", factors " + " ".join(f"{factor:+.2f}" for factor in factors)
    return facts(about | ({"parameters": words} if words else {}))


def _by_expiry(result: DayFit) -> Rows:
    table = result.expiries
    columns = [
        Column("expiry"),
        Column("root") if table["root"].n_unique() > 1 else Column("root", spare=5),
        Column("forward", spare=3),
        Column("quotes", spare=4),
        Column("atm", "ATM", "vol", 1),
        Column("rmse", "RMSE"),
        Column("inside_spread", "inside", ".0%", 2),
    ]
    if rows := result.parameters.get("expiries"):
        own = pl.DataFrame(
            [{name: value for name, value in row.items() if not isinstance(value, list)} for row in rows]
        )
        table = table.join(own.drop("expiry"), on="tau", how="left", maintain_order="left")
        columns += [Column(name, form=".4g" if own[name].dtype.is_float() else "") for name in own.columns[2:]]
    return Rows(table, columns)


def fit_view(result: DayFit, expiry: dt.date | None = None) -> RenderableType:
    """A fit's charts and tables. The verdict comes last, where it stays on a small screen."""
    day, surface, charts = result.day, result.surface, list[RenderableType]()
    for tau in taus_to_draw(day, expiry, 2):
        charts += [
            smile_chart(day, surface, tau, result.model),
            miss_chart(result.table.filter(tau=tau), "model_iv", result.model),
        ]
    charts += [term_chart(day, surface, result.model), quoted_solid(day, surface)]
    components = result.parameters.get("components")
    title = f"{result.model} of {moment(result.symbol, result.date, result.time)}"
    return page(
        heading(title, f"{result.dataset}, spot {result.spot:,.2f}", simulated=result.simulated),
        Beside(charts, 38),
        _by_expiry(result),
        Rows(pl.DataFrame(components), [Column(name, form=_FORMS.get(name, "")) for name in components[0]])
        if components
        else None,
        Group(
            heading(title, simulated=result.simulated),
            fit_facts(result),
            notes(result.notes),
        ),
    )


def universe_view(result: UniverseFit) -> RenderableType:
    """The fits of many underlyings: the worst of them, and the sum of all."""
    table = result.table
    worst = table.sort("inside_spread", "rmse", descending=[False, True], nulls_last=True).head(_WORST_SHOWN)
    columns = [
        Column("symbol"),
        Column("quotes"),
        Column("atm", "ATM", "vol"),
        Column("atm_error", "+-", spare=1),
        Column("rmse", "RMSE"),
        Column("inside_spread", "inside", ".0%"),
    ]
    about = {
        "error": f"RMSE {result.median_rmse:.2f} vol points for the median underlying, {result.rmse:.2f} in all",
        "quotes": f"{result.quotes:,}; fitted in {1000 * result.fit_seconds:,.0f} ms",
        "arbitrage": violations(Violations(**result.arbitrage, checked=0)),
    }
    if result.inside_spread is not None:
        close = (table["inside_spread"] >= 0.9).sum() / len(table)
        about["inside"] = f"{result.inside_spread:.1%} of quotes; {close:.0%} of underlyings have nine in ten"
    title = f"{result.model} of {result.symbols:,} underlyings on {result.date}"
    order = f"The {len(worst)} furthest from their markets. -o writes all, and --symbol draws one."
    return page(
        Group(heading(title, result.dataset, simulated=result.simulated), facts(about), notes(result.notes)),
        Group(Rows(worst, columns), line(order, "dim")),
    )
