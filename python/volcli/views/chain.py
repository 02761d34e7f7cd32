"""One expiry's chain: calls on the left, and puts on the right."""

import numpy as np
import polars as pl
from rich.console import Group, RenderableType
from rich.text import Text

from volcli.api.chain import Chain
from volcli.core.units import DAYS_PER_YEAR, POINTS
from volcli.views.parts import Beside, Column, Rows, heading, line, moment, notes, price_form
from volcli.views.smiles import miss_chart, smile_chart

_LEAST_DELTA = 0.05
_SIDED = ["bid", "price", "ask", "mid", "delta", "theta", "open_interest"]


def chain_title(result: Chain) -> Text:
    """The expiry with its term, and the snapshot."""
    words = f"{result.root or ''} {result.expiry}, {DAYS_PER_YEAR * result.tau:.1f} days".lstrip()
    return heading(words, f"{moment(None, result.date, result.time)}, {result.dataset}", simulated=result.simulated)


def by_strike(result: Chain) -> pl.DataFrame:
    """A row for each strike. Its vols, gamma and vega are those of the option that is out of the money."""
    is_outside = (pl.col("strike") >= result.forward) == (pl.col("right") == "call")
    shared = pl.col("iv", "model_iv", "gamma", "vega").sort_by(is_outside).last()
    sides = [pl.col(_SIDED).filter(right=right).first().name.prefix(f"{right}_") for right in ("call", "put")]
    size = pl.min_horizontal(pl.col("delta").abs(), 1 - pl.col("delta").abs()).sort_by(is_outside).last()
    return result.table.group_by("strike").agg(shared, *sides, size=size).sort("strike")


def _shown(strikes: pl.DataFrame, forward: float, count: int) -> pl.DataFrame:
    """Those nearest the money, or if more than that many have some delta, an even choice of them."""
    distance = (pl.col("strike") - forward).abs()
    lively = strikes.filter(pl.col("size") >= _LEAST_DELTA)
    if len(lively) <= count or count == 1:
        return strikes.sort(distance).head(count).sort("strike")
    return lively[np.linspace(0, len(lively) - 1, count).round().astype(int)]


def chain_columns(result: Chain) -> list[Column]:
    """The columns of `by_strike`."""
    form = price_form(result.forward)

    def side(right: str) -> list[Column]:
        bid, ask, mid = (Column(f"{right}_{name}", name, form) for name in ("bid", "ask", "mid"))
        fair = Column(f"{right}_price", right, form)
        return [
            *([bid, fair, ask] if result.table["ask"].count() else [mid, fair]),
            Column(f"{right}_delta", "delta", "+.2f"),
            Column(f"{right}_theta", "theta", "+.3f", 4),
            Column(f"{right}_open_interest", "open", "", 5),
        ]

    return [
        *side("call"),
        Column("strike", form=".8g"),
        *side("put"),
        Column("iv", "mid vol", "vol", 3),
        Column("model_iv", "vol", "vol"),
        Column("gamma", form=".4f" if result.forward < 2000 else ".6f", spare=2),
        Column("vega", form=".3f" if result.forward < 2000 else ".1f", spare=1),
    ]


def chain_terms(result: Chain) -> str:
    """What the expiry is priced with."""
    return (
        f"Spot {result.spot:,.2f}, forward {result.forward:,.2f}, rate {result.rate:.2%}, "
        f"ATM {POINTS * result.atm:.2f}%. {result.exercise.title()}."
    )


def chain_view(result: Chain, count: int) -> RenderableType:
    """Up to `count` strikes, with the one nearest the forward in bold."""
    strikes = by_strike(result)
    shown = _shown(strikes, result.forward, count)
    central = (shown["strike"] - result.forward).abs().arg_min()
    units = f"in {result.currency} " if result.currency else ""
    return Group(
        chain_title(result),
        line(chain_terms(result)),
        Rows(shown, chain_columns(result), ["bold" if row == central else "" for row in range(len(shown))]),
        line(
            f"Fair values {units}from {result.model}. {len(shown)} of {len(strikes)} strikes: --rows shows more.", "dim"
        ),
        notes(result.notes),
    )


def chain_charts(result: Chain) -> RenderableType:
    """The expiry's smile, and how far its quotes are from it. One that was not fitted has neither."""
    if result.tau not in result.day.quotes["tau"]:
        return chain_title(result)
    charts = [
        smile_chart(result.day, result.surface, result.tau, result.model),
        miss_chart(result.table.filter(status="kept"), "model_iv", result.model),
    ]
    return Group(chain_title(result), Beside(charts, 38))
