"""From a row of the screen to a trade: the spread that holds the row's gap, and little else."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from volcli.api.screen import Screen
from volcli.api.spread import LEG_SCHEMA, net_of, valued_legs
from volcli.core.checks import one_of
from volcli.core.errors import UsageError
from volcli.market.surface import Surface
from volcli.store.datasets import Dataset

_REACH = 4
"""The strikes on each side among which a butterfly's wings are sought."""
_LEG_FIELDS = ["symbol", "root", "expiry", "strike", "right", "quantity", "bid", "ask", "mid", "fair_price", "iv"]


@dataclass(frozen=True)
class Proposal:
    """A spread. Prices are for one unit of the underlying, with a credit negative. Greeks are at the legs' vols."""

    kind: str
    """`butterfly`, `vertical` or `calendar`, or `outright` where there is nothing to set against the quote."""
    legs: pl.DataFrame
    """Each leg's contract, `quantity`, market and `fair_price`."""
    bid: float | None
    """What selling the legs brings, each across its spread."""
    ask: float | None
    """What buying the legs costs, each across its spread."""
    mid: float
    """The price at each leg's mid."""
    fair: float
    """The price at each leg's fair value."""
    delta: float
    """The change in value when the underlying rises by one."""
    gamma: float
    """The change in delta when the underlying rises by one."""
    vega: float
    """The change in value when vol rises by a point."""
    theta: float
    """The change in value over a day."""


@dataclass(frozen=True, kw_only=True)
class PickedScreen(Screen):
    """A screen with the trade that is proposed for one of its rows."""

    proposal: Proposal


def numbered(result: Screen, number: int, level: str = "strike") -> dict[str, Any]:
    """The row with this `number` among a screen's strikes, or at the level `expiry` among its expiries."""
    rows = result.ranking if one_of("level", level, ("strike", "expiry")) == "strike" else result.expiries
    if number not in rows["number"]:
        raise UsageError(f"There is no pick {number}: this screen ranks {len(rows)}.", "Choose a number in its list.")
    return rows.filter(number=number).row(0, named=True)


def propose(result: Screen, number: int, level: str = "strike") -> Proposal:
    """The spread for a row of a screen: a butterfly or vertical for a strike, and a calendar for an expiry."""
    row = numbered(result, number, level)
    live = result.chain.filter(~pl.col("is_stale"), symbol=row["symbol"] or "")
    live = live.with_columns(pl.col("fair_price").fill_null(pl.col("mid")))
    kind, legs = _across_strikes(live, row) if level == "strike" else _across_expiries(live, row)
    legs = legs.with_columns(pl.col("quantity") * (1 if row["side"] == "buy" else -1)).sort("expiry", "strike")
    day = result.snapshot or Dataset(result.dataset, row["symbol"] or None).sound_snapshot(legs["time"][0])
    positions = legs.with_columns(kind=pl.lit("option")).select(LEG_SCHEMA.names()).cast(LEG_SCHEMA)
    net = net_of(valued_legs(day, Surface.through(day, live), positions)[1])
    return Proposal(
        kind=kind,
        legs=legs.select(_LEG_FIELDS),
        mid=float((legs["quantity"] * legs["mid"]).sum()),
        fair=float((legs["quantity"] * legs["fair_price"]).sum()),
        **{name: net[name] for name in ("bid", "ask", "delta", "gamma", "vega", "theta")},
    )


def _across_strikes(live: pl.DataFrame, row: dict[str, Any]) -> tuple[str, pl.DataFrame]:
    """The legs that are long the row's quote, against near strikes that do not share its gap."""
    smile = live.filter(pl.col("root").eq_missing(row["root"]), expiry=row["expiry"], right=row["right"])
    own = smile.filter(strike=row["strike"])
    others = smile.with_columns(
        distance=(pl.col("strike") - row["strike"]).round(8),
        # A leg costs its spread, and whatever of the gap it shares.
        drag=(pl.col("cost") + np.sign(row["left"]) * pl.col("left").fill_null(0)) * pl.col("vega"),
    )
    below, above = (
        others.filter(pl.col("distance") < 0).tail(_REACH),
        others.filter(pl.col("distance") > 0).head(_REACH),
    )
    pairs = below.join(above, left_on=-pl.col("distance"), right_on="distance", maintain_order="left")
    if len(pairs):
        width = pairs.sort(pl.col("drag") + pl.col("drag_right"), maintain_order=True)["distance"].abs()[0]
        wings = others.filter(pl.col("distance").abs() == width).drop("distance", "drag")
        return "butterfly", pl.concat([own.with_columns(quantity=2), wings.with_columns(quantity=-1)])
    if len(near := pl.concat([below, above])):
        other = near.sort("drag", maintain_order=True).head(1).drop("distance", "drag")
        return "vertical", pl.concat([own.with_columns(quantity=1), other.with_columns(quantity=-1)])
    return "outright", own.with_columns(quantity=1)


def _across_expiries(live: pl.DataFrame, row: dict[str, Any]) -> tuple[str, pl.DataFrame]:
    """The legs that are long the row's expiry near the money, against the one across the span that is too low."""
    tau = pl.col("tau")
    own = live.filter(tau == row["tau"]).with_columns(pl.col("fair_price") - row["gap"] * pl.col("vega"))
    has_earlier = (live["tau"] < row["tau"]).any()
    beyond = live.filter(tau < row["tau"] if row["side"] == "buy" and has_earlier else tau > row["tau"])
    other = beyond.filter((tau - row["tau"]).abs() == (tau - row["tau"]).abs().min())
    shared = own.join(other, on=["strike", "right"], how="semi", maintain_order="left")
    own = (shared if len(shared) else own).sort(pl.col("k").abs()).head(1)
    other = other.sort(pl.col("right") != own["right"][0], (pl.col("strike") - own["strike"][0]).abs()).head(1)
    return "calendar", pl.concat([own.with_columns(quantity=1), other.with_columns(quantity=-1)])
