"""A spread: its net market, fair value, Greeks and payoff."""

import datetime as dt
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.legs import Leg, best_contracts
from volcli.analysis.marks import FURTHEST_STRIKE, GREEKS, exercise_notes, listed_expiry, surface_notes, terms_of
from volcli.analysis.risk import Valuation, mark_notes
from volcli.core.checks import DateLike
from volcli.core.errors import UsageError
from volcli.core.notes import one_of_each_kind
from volcli.core.units import Flags, Floats
from volcli.market.pricing import escrowed_forward
from volcli.market.quotes import IS_CALL, RIGHT, values_of
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface

LEG_SCHEMA = pl.Schema(
    {"kind": pl.String(), "root": pl.String(), "expiry": pl.Date(), "strike": pl.Float64(), "right": RIGHT}
    | {"quantity": pl.Float64()}
)
_COLUMNS = [*LEG_SCHEMA, "bid", "ask", "price", "model_iv", *GREEKS, "tau"]
_DEVIATIONS, _LEVELS = 2.5, 201
"""How far the payoff is drawn beyond the money, and at how many prices."""
_ENDLESS = 1e6
"""The factor on the highest price drawn at which no option has time value left, so that the payoff is a line."""


def price_spread(
    day: Snapshot, surface: Surface, legs: list[Leg], expiry: DateLike | None, root: str | None
) -> dict[str, Any]:
    """The legs priced on a snapshot, as the fields of a result.

    `expiry` is that of those without their own. Failing both, a future has the one that the options share.
    """
    multiplier = day.expiries["multiplier"][0]
    shared = {_expiry_of(leg, day, expiry, root) for leg in legs if leg.right}
    usual = shared.pop() if len(shared) == 1 and not expiry else expiry
    rows = pl.DataFrame([_row(leg, day, surface, usual, root, multiplier) for leg in legs], LEG_SCHEMA, orient="row")
    if rows.group_by(pl.exclude("quantity")).agg(pl.sum("quantity"))["quantity"].eq(0).any():
        raise UsageError("Two legs are the same contract, and cancel each other.", "Give each its date and strike.")
    valued, table = valued_legs(day, surface, rows)
    first = table.drop_nulls("tau").sort("tau").row(0, named=True)
    net = net_of(table)
    levels, drawn = _levels(valued, first["tau"])
    later_vols = _forward_vols(valued, first["tau"])
    profits = _worth(valued, first["tau"], levels, later_vols) - net["price"]
    ends = _ENDLESS * levels[drawn][-1] * np.array([1, 2])
    upside = float(np.diff(_worth(valued, first["tau"], ends, later_vols))[0] / ends[0])
    if abs(upside) <= _slope_error(valued, first["tau"]):
        profits, upside = profits - upside * (levels - levels[drawn][-1]).clip(0), 0
    forward_iv = pl.when(pl.col("tau") > first["tau"]).then(pl.lit(pl.Series(later_vols)).gather("contract"))
    levels, drawn, profits = (values[np.isfinite(profits)] for values in (levels, drawn, profits))
    notes = [*valued.notes, *mark_notes(table), *exercise_notes(day, table), *surface_notes(surface)]
    return net | {
        "currency": day.venue.currency,
        "multiplier": multiplier,
        "spot": day.spot,
        "expiry": first["expiry"],
        "break_evens": _zeros(levels, profits),
        "max_profit": None if upside > 0 else float(profits.max()),
        "max_loss": None if upside < 0 else max(float(-profits.min()), 0.0),
        "legs": table.select(*_COLUMNS, forward_iv=forward_iv).rename({"model_iv": "iv"}),
        "notes": one_of_each_kind(notes),
        "payoff": pl.DataFrame({"underlying": levels[drawn], "profit": profits[drawn]}),
    }


def valued_legs(day: Snapshot, surface: Surface, rows: pl.DataFrame) -> tuple[Valuation, pl.DataFrame]:
    """The valuation of legs that have `LEG_SCHEMA`, and each with its market, price and Greeks."""
    what = pl.coalesce(pl.col("right").cast(pl.String), "kind")
    name = pl.concat_str("expiry", "strike", what, separator=" ", ignore_nulls=True)
    rows = rows.with_columns(position=name, multiplier=1.0, is_inverse=False, problem=pl.lit(None, pl.String))
    valued = Valuation.of(day, surface, rows, 1)
    if len(unpriced := valued.positions.drop_nulls("problem")):
        position, problem = unpriced.select("position", "problem").row(0)
        raise UsageError(f"The leg {position} cannot be priced: {problem}.", "Change that leg.")
    table = valued.positions.with_columns(
        pl.when(kind="option").then(side).otherwise("price").alias(side) for side in ("bid", "ask")
    )
    return valued, table


def net_of(legs: pl.DataFrame) -> dict[str, Any]:
    """The net `price` and Greeks of valued legs, and if all are quoted their `bid`, `ask` and `mid`."""
    quantity = pl.col("quantity")
    # A future costs nothing to enter.
    legs = legs.with_columns(pl.col("price", "bid", "ask") * pl.when(kind="future").then(0).otherwise(1))
    net = legs.select((pl.col("price", *GREEKS) * quantity).sum()).row(0, named=True)
    if legs["ask"].has_nulls():
        return net | dict.fromkeys(("bid", "ask", "mid"))
    mid = legs.select((quantity * (pl.col("bid") + pl.col("ask"))).sum() / 2).item()
    half = legs.select((quantity.abs() * (pl.col("ask") - pl.col("bid"))).sum() / 2).item()
    return net | {"bid": mid - half, "ask": mid + half, "mid": mid}


def _row(
    leg: Leg, day: Snapshot, surface: Surface, expiry: DateLike | None, root: str | None, multiplier: float | None
) -> tuple[object, ...]:
    """A leg as a position."""
    if not leg.right and not leg.is_future:
        if not day.venue.has_spot:
            raise UsageError("These options are on futures, so there are no shares.", "Write the leg as '+1 future'.")
        return "underlying", None, None, None, None, leg.quantity / (multiplier or 1)
    ends, strike = _expiry_of(leg, day, expiry, root), leg.strike
    [terms] = terms_of(day, [(ends, root)])
    if terms.tau <= 0:
        raise UsageError(f"The options of {ends} have expired by {day.date}.", "Give another expiry.")
    if leg.is_future:
        return "future", root, ends, None, None, leg.quantity
    if strike is None:
        strike = _strike_for(leg, day, surface, terms.tau)
    return "option", root, ends, strike, leg.right, leg.quantity


def _expiry_of(leg: Leg, day: Snapshot, expiry: DateLike | None, root: str | None) -> dt.date:
    if not (wanted := leg.expiry or expiry):
        raise UsageError("A leg has no expiry.", "Give `expiry`, as a date or a term such as 30d.")
    return listed_expiry(day, wanted, root)


def _strike_for(leg: Leg, day: Snapshot, surface: Surface, tau: float) -> float:
    """The listed strike that stands for a leg's delta or for the money. Where none is listed, it is the exact one."""
    listed = day.chain.filter(tau=tau).select(
        "strike", "tau", "forward", right=pl.lit(leg.right, RIGHT), is_own=pl.col("right") == leg.right
    )
    if listed.is_empty():
        return float(surface.strike_at_delta(leg.delta, tau) if leg.delta else day.carry.forward(tau))
    vols = surface.iv_at_strike(listed["strike"].to_numpy(), tau)
    listed = listed.with_columns(iv=vols, wanted_delta=pl.lit(leg.delta, pl.Float64))
    return float(best_contracts(listed, "tau")["strike"].item())


def _levels(valued: Valuation, tau: float) -> tuple[Floats, Flags]:
    """Prices of the underlying, from zero to far above the strikes, and whether each is worth drawing."""
    strikes, forward = valued.contracts["strike"].to_numpy(), float(valued.day.carry.forward(tau))
    width = np.exp(_DEVIATIONS * float(valued.surface.iv(0, tau)) * np.sqrt(tau))
    low, high = min(forward / width, strikes.min() / width**0.25), max(forward * width, strikes.max() * width**0.25)
    below, above = np.linspace(0, low, 20)[1:], np.geomspace(high, FURTHEST_STRIKE * high, _LEVELS // 2)
    levels = np.unique([1e-9 * low, *below, *np.linspace(low, high, _LEVELS), *strikes, *above])
    return levels, (levels >= low) & (levels <= high)


def _forward_vols(valued: Valuation, tau: float) -> Floats:
    """Each contract's vol from `tau` on, which leaves out the variance, and so the events, that will have passed.

    One keeps its vol where the surface leaves it no variance, as can be where each expiry has its own future.
    """
    vols, own_tau = valued.pricer.vols, valued.contracts["tau"].to_numpy()
    k = np.log(valued.contracts["strike"].to_numpy() / valued.contracts["forward"].to_numpy())
    left = vols**2 * own_tau - valued.surface.iv(k, tau) ** 2 * tau
    return np.sqrt(np.divide(left, own_tau - tau, out=vols**2, where=(own_tau > tau) & (left > 0)))


def _worth(valued: Valuation, tau: float, levels: Floats, vols: Floats) -> Floats:
    """What the legs are worth after `tau`, at some vols and each level of the underlying. Futures move together."""
    contracts, carry, level = valued.contracts, valued.day.carry, levels[:, None]
    sign = np.where(values_of(contracts, IS_CALL), 1, -1)
    prices = np.maximum(sign * (level - contracts["strike"].to_numpy()), 0)
    paid = 0 if carry.on_futures else sum(amount for time, amount in carry.dividends if time <= tau)
    if (is_later := contracts["tau"].to_numpy() > tau).any():
        own_tau, forward = contracts["tau"].to_numpy(), contracts["forward"].to_numpy()
        if carry.on_futures:
            move, excess = forward * (level / carry.forward(tau) - 1), np.ones(len(contracts))
        else:
            move = level + paid - carry.spot
            # A negative borrow rate is dearer money. Unless it is discounted too, a call would outgrow its shares.
            growth = forward / escrowed_forward(carry.spot, own_tau, carry.rate(own_tau), carry.dividends)
            excess = np.where(sign > 0, growth.clip(1) ** (1 - tau / own_tau), 1)
        prices = np.where(is_later, replace(valued.pricer, vols=vols).price(move, tau) / excess, prices)
    shares = float(valued.positions.filter(kind="underlying")["quantity"].sum())
    futures = float(valued.positions.filter(kind="future").select(pl.col("quantity").dot("price")).item())
    return prices @ valued.units() + (levels + paid) * shares + (levels / carry.forward(tau) - 1) * futures


def _slope_error(valued: Valuation, tau: float) -> float:
    """The slope that the forwards' errors alone may give the payoff after `tau`, far above the strikes.

    There a later call or future moves by a ratio of two forwards, which is never fitted as exactly one.
    """
    carry, later = valued.day.carry, valued.positions.filter(IS_CALL.fill_null(True), pl.col("tau") > tau)
    own, first = (np.interp(taus, carry.taus, carry.forward_errors) for taus in (later["tau"].to_numpy(), tau))
    return 2 * abs(float(later["quantity"].to_numpy() @ np.hypot(own, first))) + 1e-9


def _zeros(levels: Floats, profits: Floats) -> list[float]:
    """Where the profit changes its sign, by straight lines between the levels."""
    at = np.flatnonzero(np.diff(profits.round(9) > 0))
    return (levels[at] - profits[at] * np.diff(levels)[at] / np.diff(profits)[at]).tolist()
