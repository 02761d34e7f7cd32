"""One expiry's chain: calls on the left, and puts on the right."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from rich.console import Group, RenderableType
from rich.text import Text

from volcli.api.chain import Chain
from volcli.charts.axes import Axis
from volcli.charts.palette import STEEL
from volcli.core.units import POINTS
from volcli.views.parts import Column, Rows, heading, line, moment, notes, price_form, time_left
from volcli.views.screenful import Screenful, Stretch, chart_row
from volcli.views.smiles import TRADED, SmileWindow, miss_chart, smile_chart

_LEAST_DELTA = 0.05
_SIDED = ["bid", "price", "ask", "mid", "delta", "theta", "open_interest"]


def chain_title(result: Chain) -> Text:
    """The expiry with its term, and the snapshot."""
    words = f"{result.root or ''} {result.expiry}, {time_left(result.tau, 1)}".lstrip()
    return heading(words, f"{moment(None, result.date, result.instant)}, {result.dataset}", simulated=result.simulated)


def by_strike(result: Chain) -> pl.DataFrame:
    """A row for each strike. Its vols, gamma and vega are those of the option that is out of the money."""
    is_outside = (pl.col("strike") >= result.forward) == (pl.col("right") == "call")
    shared = pl.col("iv", "model_iv", "gamma", "vega").sort_by(is_outside).last()
    sides = [pl.col(_SIDED).filter(right=right).first().name.prefix(f"{right}_") for right in ("call", "put")]
    size = pl.min_horizontal(pl.col("delta").abs(), 1 - pl.col("delta").abs()).sort_by(is_outside).last()
    return result.table.group_by("strike").agg(shared, *sides, size=size).sort("strike")


def central_row(strikes: pl.DataFrame, forward: float) -> tuple[int, list[str]]:
    """The place of the strike nearest the forward, and the style of each row, in which that one is bold."""
    central = (strikes["strike"] - forward).abs().arg_min() or 0
    return central, ["bold" if row == central else "" for row in range(len(strikes))]


def _shown(strikes: pl.DataFrame, forward: float, count: int) -> pl.DataFrame:
    """The strikes nearest the money. Where more than that many have some delta, they are thinned to span those."""
    lively = strikes.filter(pl.col("size") >= _LEAST_DELTA)
    if len(lively) > count > 1:
        even = lively[np.linspace(0, len(lively) - 1, count).round().astype(int)]
        strikes = next((rows for rows in _round_strikes(strikes, lively, count) if len(rows) >= count), even)
    nearest = strikes.sort(-pl.col("size"), (pl.col("strike") - forward).abs(), nulls_last=True)
    return nearest.head(count).sort("strike")


def _round_strikes(strikes: pl.DataFrame, lively: pl.DataFrame, count: int) -> Iterator[pl.DataFrame]:
    """The multiples of each round step that leaves few enough of the lively strikes, the finest step first."""
    for step in Axis(lively["strike"][0], lively["strike"][-1]).steps(count):
        multiple = pl.col("strike") / step
        is_round = (multiple - multiple.round()).abs() < 1e-6
        if len(lively.filter(is_round)) <= 1.25 * count:
            yield strikes.filter(is_round)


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
            Column(f"{right}_open_interest", "open int", "", 5),
        ]

    return [
        *side("call"),
        Column("strike", form=".8g", tint=lambda _: f"bold {STEEL}"),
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


def chain_view(result: Chain, count: int | None = None) -> RenderableType:
    """A table of `count` strikes, or of as many as fit the screen, with the one nearest the forward in bold."""
    strikes, units = by_strike(result), f" in {result.currency}" if result.currency else ""

    def table(lines: int) -> Group:
        shown = _shown(strikes, result.forward, lines - 2)
        _, styles = central_row(shown, result.forward)
        more = f" {len(shown)} of {len(strikes)} strikes; see --rows." if len(shown) < len(strikes) else ""
        key = f"Call and put are fair values{units} ({result.model}).{more}"
        return Group(Rows(shown, chain_columns(result), styles), line(key, "dim"))

    return Screenful(
        chain_title(result),
        line(chain_terms(result)),
        table(count + 2) if count else Stretch(table, 9, len(strikes) + 2),
        notes(result.notes),
    )


def chain_charts(result: Chain, window: SmileWindow = TRADED) -> RenderableType:
    """The expiry's smile, and how far its quotes are from it. One that was not fitted has neither."""
    if result.tau not in result.day.quotes["tau"]:
        return Group(chain_title(result), line("None of this expiry's quotes was fitted, so it has no smile.", "dim"))
    return Screenful(
        chain_title(result),
        chart_row([replace(smile_chart(result.day, result.surface, result.tau, "fit", window), title="Smile")]),
        chart_row([miss_chart(result.table.filter(status="kept"), "model_iv", "fit", window)]),
    )
