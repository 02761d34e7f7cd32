"""A day's fit: on one screen, in detail, or for many underlyings."""

import datetime as dt
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from rich.console import Group, RenderableType

from volcli.analysis.arbitrage import Violations
from volcli.analysis.hiding import HIDING
from volcli.api.fit import DayFit, with_skew
from volcli.api.fit_universe import UniverseFit
from volcli.core.notes import counted
from volcli.core.units import DAYS_PER_YEAR
from volcli.views.parts import Beside, Column, Rows, cell, facts, heading, line, moment, notes, page, price_form
from volcli.views.screenful import GAP, HALF, Across, Screenful, Stretch, chart_row
from volcli.views.smiles import TRADED, SmileWindow, miss_chart, smile_chart, taus_to_draw, term_chart
from volcli.views.solids import quoted_solid

_FORMS = {"explained": ".2%", "cumulative": ".2%", "score": "+.2f"}
_MOST_WORST = 40
_SOLID_LINES = 14
"""The least height of the table of expiries at which the solid is worth drawing beside it."""
_SHORT_END = 10 / DAYS_PER_YEAR
"""The term below which expiries are spaced evenly, and above which by their ratios."""
_KEY = "Skew is the 25-delta call's vol less the put's."


def violations(found: Violations | None) -> str:
    """The counts of arbitrages, in words."""
    if found is None:
        return "unknown"
    if found.calendar or found.butterfly:
        return f"{found.calendar:,} calendar, {found.butterfly:,} butterfly"
    return "none"


def scalars(parameters: dict[str, Any]) -> str:
    """A model's scalar parameters, in words."""

    def word(name: str, value: object) -> str:
        if name == "feller":
            return f"Feller condition {'holds' if value else 'fails'}"
        return f"{name.replace('_', ' ')} {cell(value, '.4g' if isinstance(value, float) else '')}"

    return ", ".join(word(name, value) for name, value in parameters.items() if not isinstance(value, list))


def fit_facts(result: DayFit) -> RenderableType:
    """All that is known of a fit as a whole."""
    market = result.market_arbitrage
    about = {
        "error": f"RMSE {result.rmse:.2f}, MAE {result.mae:.2f} vol points{_inside(result)}",
        "quotes": f"{result.quotes:,}: {HIDING[result.hide]}; fitted in {1000 * result.fit_seconds:,.0f} ms",
        "arbitrage": f"{violations(result.arbitrage)} on {result.arbitrage.checked:,} grid points",
        "market's own": f"at mid {violations(market.mid)}; tradable {violations(market.tradable)}",
    }
    words = scalars(result.parameters)
    if factors := result.parameters.get("factors"):
        words += ", factors " + " ".join(f"{factor:+.2f}" for factor in factors)
    return facts(about | ({"parameters": words} if words else {}))


def fit_view(result: DayFit, expiry: dt.date | None = None, window: SmileWindow = TRADED) -> RenderableType:
    """One smile, the level and skew of as many expiries as there is room for, and the verdict."""
    [tau], count = taus_to_draw(result.day, expiry, 1), len(result.expiries)
    charts = [*_smile_charts(result, tau, window), term_chart(result.day, result.surface, "fit")]
    scored = counted(result.quotes, "quote" if result.hide == "none" else "hidden quote")
    about = {
        "error": f"RMSE {result.rmse:.2f} vol points on {scored}{_inside(result)}",
        "arbitrage": f"{violations(result.arbitrage)} in the fit",
    }
    if (tradable := result.market_arbitrage.tradable) is not None:
        about["arbitrage"] += f"; {violations(tradable)} tradable in the market"
    if words := scalars(result.parameters):
        about["model"] = words

    def expiries(lines: int) -> RenderableType:
        shown = _spread_out(result.expiries["tau"].to_numpy(), tau, lines - 2)
        rows = with_skew(result.expiries[shown], result.surface)
        more = f"all {count} expiries" if len(rows) < count else "more"
        styles = ["bold" if row == tau else "" for row in rows["tau"]]
        table = Group(Rows(rows, _columns(result), styles), line(f"{_KEY} --details has {more}.", "dim"))
        if lines < _SOLID_LINES:
            return table
        return Across([table, replace(quoted_solid(result.day, result.surface), height=lines)], [2 * HALF + 6, 60])

    return Screenful(
        _title(result),
        chart_row(charts, 8, 20),
        GAP,
        Stretch(expiries, 5, count + 2),
        GAP,
        facts(about),
        notes(result.notes),
    )


def fit_details(result: DayFit, expiry: dt.date | None = None, window: SmileWindow = TRADED) -> RenderableType:
    """Every chart and expiry, with the model's parameters. The verdict comes last, where it stays in view."""
    day, surface = result.day, result.surface
    charts = [chart for tau in taus_to_draw(day, expiry, 2) for chart in _smile_charts(result, tau, window)]
    solid = quoted_solid(day, surface)
    expiries = Group(
        heading("Expiries"), Rows(with_skew(result.expiries, result.surface), _columns(result)), line(_KEY, "dim")
    )
    return page(
        _title(result),
        Beside(charts, HALF),
        Beside([solid, replace(term_chart(day, surface, "fit"), height=solid.height)], 2 * HALF),
        Beside([table for table in (expiries, _parameters(result)) if table], 2 * HALF),
        Group(_title(result), fit_facts(result), notes(result.notes)),
    )


def universe_view(result: UniverseFit) -> RenderableType:
    """The fits of many underlyings: the sum of all, and the worst of them."""
    table = result.table
    worst = table.sort("inside_spread", "rmse", descending=[False, True], nulls_last=True).head(_MOST_WORST)
    columns = [
        Column("symbol"),
        Column("quotes"),
        Column("atm", "ATM vol", "vol"),
        Column("atm_error", "give or take", spare=1),
        Column("rmse", "RMSE"),
        Column("inside_spread", "in spread", ".0%"),
    ]
    about = {
        "error": f"RMSE {result.median_rmse:.2f} vol points for the median underlying, {result.rmse:.2f} in all",
        "quotes": f"{result.quotes:,}, fitted in {result.fit_seconds:,.2f} s",
        "arbitrage": violations(Violations(**result.arbitrage, checked=0)),
    }
    if result.inside_spread is not None:
        shares = {"in spread": "inside_spread"} | ({"with stale": "inside_spread_all"} if result.contradicted else {})
        for label, name in shares.items():
            close = (table[name] >= 0.9).sum() / len(table)
            about[label] = f"{getattr(result, name):.1%} of quotes; {close:.1%} of underlyings have nine in ten"
    title = f"{counted(result.symbols, 'underlying')} on {result.date}"
    return Screenful(
        heading(title, f"{result.dataset}, {result.model} model", simulated=result.simulated),
        facts(about),
        GAP,
        Stretch(lambda lines: Rows(worst.head(lines - 1), columns), 4, len(worst) + 1),
        line("These fit worst. -o writes all, and --symbol draws one.", "dim"),
        notes(result.notes),
    )


def _title(result: DayFit) -> RenderableType:
    about = f"{result.dataset}, spot {result.spot:,.2f}, {result.model} model"
    return heading(moment(result.symbol, result.date, result.instant), about, simulated=result.simulated)


def _inside(result: DayFit) -> str:
    return "" if result.inside_spread is None else f"; {result.inside_spread:.1%} inside the spread"


def _smile_charts(result: DayFit, tau: float, window: SmileWindow) -> list[RenderableType]:
    return [
        smile_chart(result.day, result.surface, tau, "fit", window),
        miss_chart(result.table.filter(tau=tau), "model_iv", "fit", window),
    ]


def _spread_out(taus: np.ndarray, drawn: float, count: int) -> list[int]:
    """The positions of so many expiries: the one that is drawn, and then each time the furthest from those chosen."""
    places = np.log(taus + _SHORT_END)
    chosen = [int(np.abs(taus - drawn).argmin())]
    while len(chosen) < min(count, len(taus)):
        distances = np.abs(places[:, None] - places[chosen]).min(axis=1)
        distances[chosen] = -1
        chosen.append(int(distances.argmax()))
    return sorted(chosen)


def _columns(result: DayFit) -> list[Column]:
    return [
        Column("expiry"),
        *([Column("root", spare=2)] if result.expiries["root"].n_unique() > 1 else []),
        Column("days", form=".0f" if result.expiries["tau"][0] * DAYS_PER_YEAR > 0.5 else ".1f"),
        Column("forward", form=f",{price_form(result.spot)}", spare=3),
        Column("atm", "ATM vol", "vol"),
        Column("skew", form="+vol"),
        Column("butterfly", "fly", "+vol", 5),
        Column("quotes", spare=4),
        Column("rmse", "RMSE"),
        Column("inside_spread", "in spread", ".0%", 1),
    ]


def _parameters(result: DayFit) -> RenderableType | None:
    """The table of a model that has parameters for each expiry, or for each component."""
    if not (rows := result.parameters.get("expiries") or result.parameters.get("components")):
        return None
    table = pl.DataFrame([{name: value for name, value in row.items() if not isinstance(value, list)} for row in rows])
    columns = [
        Column(name, form=_FORMS.get(name, ".4g" if kind.is_float() else ""))
        for name, kind in table.schema.items()
        if name != "tau"
    ]
    return Group(heading("Parameters"), Rows(table, columns))
