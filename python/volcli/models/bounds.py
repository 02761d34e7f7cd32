"""What the quotes that are not kept still say: each is a bound on the vol, from one side or both."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli.core.units import Flags, Floats
from volcli.market.pricing import Options
from volcli.market.quotes import IS_CALL
from volcli.market.snapshot import Snapshot

_BOUNDING = ["zero bid", "wide spread", "in the money", "below intrinsic"]
_ENOUGH_ON_A_SIDE = 4
"""The kept quotes on one side of the forward with which those in the money there add nothing."""
_PLENTY_ON_A_SIDE = 12
_TINY_PRICE = 2e-4
"""A share of the forward. Beside plenty of kept quotes, an ask below it tells more of the tick than of the smile."""
_FORWARD_ERRORS = 2.0
"""The standard errors of the forward by which a price in the money is widened."""


def bounds_in(chain: pl.DataFrame, threads: int = 1) -> pl.DataFrame:
    """`symbol`, `tau`, `k`, `iv_bid`, `iv_ask` and `on_futures` of the quotes that bound a surface.

    `chain` holds every quote of any number of underlyings, with `symbol`, `tau`, `strike`, `right`, `bid`, `ask`,
    `iv_bid`, `iv_ask`, `status`, `spot`, `forward`, `forward_error`, `rate`, `is_american` and `on_futures`.
    An expiry's rows are together. A side that bounds nothing is null.
    """
    rows, is_outside = _useful_rows(chain)
    names = ["tau", "strike", "bid", "ask", "iv_bid", "iv_ask", "spot", "forward", "forward_error", "rate"]
    quotes = {name: chain[name].to_numpy()[rows] for name in (*names, "is_american", "on_futures")}
    quotes["is_call"] = (quotes["strike"] >= quotes["forward"]) == is_outside
    slack = np.where(is_outside, 0, _FORWARD_ERRORS * np.nan_to_num(quotes["forward_error"]) * quotes["forward"])
    # A European option is worth no more than the American, and no less than that without the most that exercise gains.
    prices = {"iv_bid": quotes["bid"] - slack - _most_exercise_gain(quotes), "iv_ask": quotes["ask"] + slack}
    for side, price in prices.items():
        unknown = np.flatnonzero(np.isnan(quotes[side]) & (price > 0))
        options = Options(*(quotes[name][unknown] for name in ("strike", "is_call", "tau", "forward", "rate")))
        quotes[side][unknown] = options.implied_vols(price[unknown], threads)[0]
    quotes["k"] = np.log(quotes["strike"] / quotes["forward"])
    has_side = np.isfinite(quotes["iv_bid"]) | np.isfinite(quotes["iv_ask"])
    columns = {name: quotes[name][has_side] for name in ("tau", "k", "iv_bid", "iv_ask", "on_futures")}
    return pl.DataFrame({"symbol": chain["symbol"].gather(rows[has_side]), **columns}, nan_to_null=True)


def bounds_of(snapshot: Snapshot, threads: int = 1) -> pl.DataFrame:
    """The bounds among one snapshot's quotes."""
    carry = snapshot.carry
    shared = {"symbol": 0, "spot": carry.spot, "is_american": carry.is_american, "on_futures": carry.on_futures}
    return bounds_in(snapshot.chain.with_columns(**shared), threads)


def _useful_rows(chain: pl.DataFrame) -> tuple[npt.NDArray[np.intp], Flags]:
    """The rows that bound a part of the smile where little else is quoted, and whether each is out of the money."""
    tau, strike, forward, bid, ask = (chain[name].to_numpy() for name in ("tau", "strike", "forward", "bid", "ask"))
    flags = chain.select(
        IS_CALL,
        is_kept=pl.col("status") == "kept",
        is_bounding=pl.col("status").is_in(_BOUNDING),
        underlying=pl.col("symbol").rle_id(),
    )
    is_call, is_kept, is_bounding, underlying = (column.to_numpy() for column in flags)
    expiry = np.cumsum((np.diff(tau, prepend=0) != 0) | (np.diff(underlying, prepend=0) != 0))
    is_above = strike >= forward
    side, is_outside = 2 * expiry + is_above, is_above == is_call
    kept = np.bincount(side, is_kept)[side]
    is_telling = (kept < _PLENTY_ON_A_SIDE) | ((bid > 0) & (ask > _TINY_PRICE * forward))
    rows = np.flatnonzero(is_bounding & (ask > 0) & np.where(is_outside, is_telling, kept < _ENOUGH_ON_A_SIDE))
    return rows, is_outside[rows]


def _most_exercise_gain(quotes: Mapping[str, npt.NDArray[Any]]) -> Floats:
    """The most that early exercise can add to each price: the carry on what is received, and on what is given up."""
    forward, discount = quotes["forward"], np.exp(-quotes["rate"] * quotes["tau"])
    interest = quotes["strike"] * (1 - discount)
    payout = np.where(quotes["on_futures"], forward, quotes["spot"]) - forward * discount
    sign = np.where(quotes["is_call"], 1, -1)
    return np.where(quotes["is_american"], np.maximum(sign * payout, 0) + np.maximum(-sign * interest, 0), 0)
