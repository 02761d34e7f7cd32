"""What the quotes that are not kept still say: each is a bound on the vol, from one side or both."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli import _core
from volcli.core.units import Flags, Floats
from volcli.market.pricing import Options
from volcli.market.quotes import RIGHT, STATUS
from volcli.market.snapshot import Snapshot

_Array = npt.NDArray[Any]

_CALL, _KEPT = RIGHT.categories.to_list().index("call"), _core.VERDICTS.index("kept")
_IS_BOUNDING = np.array(
    [name in ("zero bid", "wide spread", "in the money", "below intrinsic") for name in _core.VERDICTS]
)
"""For each status, whether its quotes are bounds."""
_ENOUGH_ON_A_SIDE = 4
"""The kept quotes on one side of the forward with which those in the money there add nothing."""
_PLENTY_ON_A_SIDE = 12
_TINY_PRICE = 2e-4
"""A share of the forward. Beside plenty of kept quotes, an ask below it tells more of the tick than of the smile."""
_FORWARD_ERRORS = 2.0
"""The standard errors of the forward by which a price in the money is widened."""


def bounds_in(chain: pl.DataFrame, threads: int = 1, by: str = "symbol") -> pl.DataFrame:
    """The column `by`, `tau`, `k`, `iv_bid`, `iv_ask` and `on_futures` of the quotes that bound a surface.

    `chain` holds every quote of any number of surfaces, which that column tells apart, with `tau`, `strike`, `right`,
    `bid`, `ask`, `iv_bid`, `iv_ask`, `status`, `spot`, `forward`, `forward_error`, `rate`, `is_american` and
    `on_futures`. A side that bounds nothing is null.
    """
    runs = chain.select(run=pl.struct(by, "tau").rle()).unnest("run")
    expiry = np.repeat(runs["value"].rank("dense").to_numpy(), runs["len"].to_numpy())
    terms = {name: chain[name].to_numpy() for name in ("spot", "is_american", "on_futures")}
    rows, bounds = _bounds(chain, expiry, terms, threads)
    columns = {by: chain[by].gather(rows), **bounds, "on_futures": terms["on_futures"][rows]}
    return pl.DataFrame(columns, nan_to_null=True)


def bounds_of(snapshot: Snapshot, threads: int = 1) -> dict[str, Floats]:
    """`tau`, `k`, `iv_bid` and `iv_ask` of the bounds among one snapshot's quotes, with NaN for null."""
    carry, size = snapshot.carry, len(snapshot.chain)
    shared = {"spot": carry.spot, "is_american": carry.is_american, "on_futures": carry.on_futures}
    terms = {name: np.full(size, value) for name, value in shared.items()}
    expiry = np.unique(snapshot.chain["tau"].to_numpy(), return_inverse=True)[1]
    return _bounds(snapshot.chain, expiry, terms, threads)[1]


def _bounds(
    chain: pl.DataFrame, expiry: _Array, terms: Mapping[str, _Array], threads: int
) -> tuple[_Array, dict[str, Floats]]:
    """The rows that are bounds, and their columns. `expiry` numbers the smile of each row."""
    names = ["tau", "strike", "bid", "ask", "iv_bid", "iv_ask", "forward", "forward_error", "rate"]
    quotes = {name: chain[name].to_numpy() for name in names}
    quotes |= {**terms, "is_call": _codes(chain["right"], RIGHT) == _CALL}
    quotes["is_outside"] = (quotes["strike"] >= quotes["forward"]) == quotes["is_call"]
    rows = np.flatnonzero(_is_useful(quotes, _codes(chain["status"], STATUS), expiry))
    quotes = {name: column[rows] for name, column in quotes.items()}
    forward_error = np.nan_to_num(quotes["forward_error"]) * quotes["forward"]
    slack = np.where(quotes["is_outside"], 0, _FORWARD_ERRORS * forward_error)
    # A European option is worth no more than the American, and no less than that without the most that exercise gains.
    prices = {"iv_bid": quotes["bid"] - slack - _most_exercise_gain(quotes), "iv_ask": quotes["ask"] + slack}
    for side, price in prices.items():
        unknown = np.flatnonzero(np.isnan(quotes[side]) & (price > 0))
        options = Options(
            **{name: quotes[name][unknown] for name in ("strike", "is_call", "tau", "forward", "rate")}, american=None
        )
        quotes[side][unknown] = options.implied_vols(price[unknown], threads)[0]
    quotes["k"] = np.log(quotes["strike"] / quotes["forward"])
    has_side = np.isfinite(quotes["iv_bid"]) | np.isfinite(quotes["iv_ask"])
    return rows[has_side], {name: quotes[name][has_side] for name in ("tau", "k", "iv_bid", "iv_ask")}


def _is_useful(quotes: Mapping[str, _Array], status: _Array, expiry: _Array) -> Flags:
    """Whether each quote bounds a part of the smile where little else is quoted."""
    side = 2 * expiry + (quotes["strike"] >= quotes["forward"])
    kept = np.bincount(side, status == _KEPT)[side]
    is_telling = (kept < _PLENTY_ON_A_SIDE) | ((quotes["bid"] > 0) & (quotes["ask"] > _TINY_PRICE * quotes["forward"]))
    is_needed = np.where(quotes["is_outside"], is_telling, kept < _ENOUGH_ON_A_SIDE)
    return np.asarray(_IS_BOUNDING[status] & (quotes["ask"] > 0) & is_needed)


def _codes(column: pl.Series, kind: pl.Enum) -> _Array:
    """Each value's place in an enum. On one chain, queries would cost more than all the rest."""
    return (column if column.dtype == kind else column.cast(kind)).to_physical().to_numpy()


def _most_exercise_gain(quotes: Mapping[str, _Array]) -> Floats:
    """The most that early exercise can add to each price: the carry on what is received, and on what is given up."""
    forward, discount = quotes["forward"], np.exp(-quotes["rate"] * quotes["tau"])
    interest = quotes["strike"] * (1 - discount)
    payout = np.where(quotes["on_futures"], forward, quotes["spot"]) - forward * discount
    sign = np.where(quotes["is_call"], 1, -1)
    return np.where(quotes["is_american"], np.maximum(sign * payout, 0) + np.maximum(-sign * interest, 0), 0)
