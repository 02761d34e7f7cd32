"""One contract's price and Greeks."""

from rich.console import Group, RenderableType

from volcli.api.price import Price
from volcli.core.units import DAYS_PER_YEAR, POINTS
from volcli.views.parts import cell, facts, heading, notes


def price_view(result: Price) -> RenderableType:
    premium = f", of which {result.price - result.european_price:.3f} is for early exercise" * (
        result.exercise == "american"
    )
    about = {
        "price": f"{result.price:,.3f}{premium}",
        **({} if result.ask is None else {"market": f"{cell(result.bid)} / {result.ask:.2f}"}),
        "vol": f"{POINTS * result.iv:.2f}% from {result.model}",
        "forward": (
            f"{result.forward:,.2f}, from spot {result.spot:,.2f} at {result.rate:.2%} "
            f"for {DAYS_PER_YEAR * result.tau:.1f} days"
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
