"""Contracts' prices and Greeks."""

from rich.console import Group, RenderableType

from volcli.api.price import Price, Prices, Spread
from volcli.core.units import DAYS_PER_YEAR, POINTS
from volcli.views.parts import (
    Column,
    Rows,
    bid_and_ask,
    cell,
    facts,
    heading,
    line,
    moment,
    notes,
    price_decimals,
    price_form,
    time_left,
)


def _columns(spot: float) -> list[Column]:
    return [
        Column("strike", form=".8g"),
        Column("price", form=_fair_form(spot)),
        *bid_and_ask(price_form(spot), 1),
        Column("iv", "vol", "vol"),
        Column("delta", form="+.4f"),
        Column("gamma", form=_gamma_form(spot)),
        Column("vega", form=".4f"),
        Column("theta", form="+.4f"),
        Column("rho", form="+.4f", spare=2),
    ]


def _fair_form(spot: float) -> str:
    """The format of a fair value, which has one decimal more than a quote."""
    return f",.{price_decimals(spot) + 1}f"


def _gamma_form(spot: float) -> str:
    return ".5f" if spot < 2000 else ".3g"


def _title(one: Price, strike: str, right: str) -> RenderableType:
    words = " ".join(filter(None, [one.root, str(one.expiry), strike, one.exercise.title(), right]))
    return heading(words, f"{moment(None, one.date, one.instant)}, {one.dataset}", simulated=one.simulated)


def _forward(one: Price) -> str:
    form = f",.{price_decimals(one.spot)}f"
    return f"{one.forward:{form}}, from spot {one.spot:{form}} at {one.rate:.2%} for {time_left(one.tau, 1)}"


def price_view(result: Price | Prices | Spread) -> RenderableType:
    """One contract in full, or a row for each of several strikes, or a spread."""
    if isinstance(result, Spread):
        # Only a spread has a chart, and a price need not wait for what draws it.
        from volcli.views.spread import spread_view

        return spread_view(result)
    if isinstance(result, Prices):
        first = result.prices[0]
        return Group(
            _title(first, "", f"{first.right}s"),
            Rows(result.table, _columns(first.spot)),
            line(f"In {first.currency}, from {first.model}. Forward {_forward(first)}.", "dim"),
            notes(dict.fromkeys(note for one in result.prices for note in one.notes)),
        )
    fair, quoted = _fair_form(result.spot), price_form(result.spot)
    about = {"price": f"{result.price:{fair}} {result.currency}"}
    if result.exercise == "american":
        about["price"] += f", of which {result.price - result.european_price:{fair}} is for early exercise"
    if result.ask is not None:
        about["market"] = f"{cell(result.bid, quoted)} / {cell(result.ask, quoted)}"
    about |= {
        "vol": f"{POINTS * result.iv:.2f}%, from the {result.model} model",
        "forward": _forward(result),
        "delta": f"{result.delta:+.4f}",
        "gamma": format(result.gamma, _gamma_form(result.spot)),
        "vega": f"{result.vega:.4f} a vol point",
        "theta": f"{result.theta:+.4f} {'a day' if DAYS_PER_YEAR * result.tau >= 1 else 'until expiry'}",
        "rho": f"{result.rho:+.4f} for 1%",
    }
    return Group(_title(result, f"{result.strike:.8g}", result.right), facts(about), notes(result.notes))
