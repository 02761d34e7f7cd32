"""From a row of the screen to a trade: the spread that holds the row's gap, and little else."""

from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.screen.smiles import fit_smiles, guided
from volcli.core.units import POINTS
from volcli.market.pricing import european_options

_REACH = 4
"""The strikes on each side among which a butterfly's wings are sought."""
_UNHEARD = 1e3
"""The factor on a quote's noise that leaves it no pull on a curve."""


def spread_for(live: pl.DataFrame, row: dict[str, Any], level: str) -> tuple[str, pl.DataFrame]:
    """The kind of spread that trades a row of a level, and its legs among its underlying's live quotes."""
    live = live.with_columns(pl.col("fair_price").fill_null(pl.col("mid")))
    kind, legs = _across_strikes(live, row) if level == "strike" else _across_expiries(live, row)
    if level == "strike" and len(legs) > 1:
        legs = _on_one_curve(legs, live.filter(pl.col("root").eq_missing(row["root"]), expiry=row["expiry"]))
    return kind, legs.with_columns(pl.col("quantity") * (1 if row["side"] == "buy" else -1)).sort("expiry", "strike")


def _across_strikes(live: pl.DataFrame, row: dict[str, Any]) -> tuple[str, pl.DataFrame]:
    """The legs that are long the row's quote, against near strikes that do not share its gap."""
    smile = live.filter(pl.col("root").eq_missing(row["root"]), expiry=row["expiry"], right=row["right"])
    own = smile.filter(strike=row["strike"])
    others = smile.with_columns(
        distance=(pl.col("strike") - row["strike"]).round(8),
        # A leg costs its spread, and whatever of the gap it shares.
        leg_cost=(pl.col("cost") + np.sign(row["left"]) * pl.col("left").fill_null(0)) * pl.col("vega"),
    )
    below = others.filter(pl.col("distance") < 0).tail(_REACH)
    above = others.filter(pl.col("distance") > 0).head(_REACH)
    pairs = below.join(above, left_on=-pl.col("distance"), right_on="distance", maintain_order="left")
    if len(pairs):
        width = pairs.sort(pl.col("leg_cost") + pl.col("leg_cost_right"), maintain_order=True)["distance"].abs()[0]
        wings = others.filter(pl.col("distance").abs() == width).drop("distance", "leg_cost")
        return "butterfly", pl.concat([own.with_columns(quantity=2), wings.with_columns(quantity=-1)])
    if len(near := pl.concat([below, above])):
        other = near.sort("leg_cost", maintain_order=True).head(1).drop("distance", "leg_cost")
        return "vertical", pl.concat([own.with_columns(quantity=1), other.with_columns(quantity=-1)])
    return "outright", own.with_columns(quantity=1)


def _on_one_curve(legs: pl.DataFrame, smile: pl.DataFrame) -> pl.DataFrame:
    """Legs of one smile, each with its `fair_price` on the curve through the quotes that are no leg.

    A quote's own fair value rests on its neighbours. A rich body would so lift its wings, and its gap count twice.
    """
    is_leg = pl.col("strike").is_in(legs["strike"].implode())
    smile = smile.with_columns(
        pl.col("noise") * pl.when(is_leg).then(_UNHEARD).otherwise(1),
        pl.col("usual_bias") / POINTS,
        snapshot=0,
        is_frozen=False,
    )
    curve = guided(fit_smiles(smile, 1), 1)
    vols = legs.select("strike", "right", "iv").join(curve, on=["strike", "right"], how="left", maintain_order="left")
    at_mid, at_fair = european_options(legs).prices(vols["iv", "fair_iv"].to_numpy().T)
    # In proportion to the mid, which carries over any early-exercise premium.
    return legs.with_columns(fair_price=pl.col("mid") * (at_fair / at_mid))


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
