"""What the quotes that are not kept still say: each is a bound on the vol, from one side or both."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli import _core
from volcli.core.units import Flags, Floats
from volcli.market.pricing import Options
from volcli.market.quotes import RIGHT, STATUS, PackedQuotes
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
_PRICES = ["tau", "strike", "bid", "ask", "iv_bid", "iv_ask", "forward", "forward_error", "rate"]
_TERMS = ["spot", "is_american", "on_futures"]
CARRIED_SPOT = pl.when("on_futures").then("spot").otherwise("implied_spot")
"""The `spot` that bounds are measured against."""


def bounds_in(chain: pl.DataFrame, threads: int = 1) -> pl.DataFrame:
    """The `symbol`, `tau`, `k`, `iv_bid`, `iv_ask` and `on_futures` of the quotes that bound a surface.

    `chain` holds every quote of any number of surfaces, which `symbol` tells apart, with `tau`, `strike`, `right`,
    `bid`, `ask`, `iv_bid`, `iv_ask`, `status`, `spot`, `forward`, `forward_error`, `rate`, `is_american` and
    `on_futures`. A side that bounds nothing is null.
    """
    runs = chain.select(run=pl.struct("symbol", "tau").rle()).unnest("run")
    expiry = np.repeat(runs["value"].rank("dense").to_numpy(), runs["len"].to_numpy())
    return _table(chain[_useful_rows(chain, expiry)], threads, "symbol")


def bounds_among(packed: PackedQuotes, threads: int, by: str) -> pl.DataFrame:
    """The bounds of packed quotes, whose surfaces the column `by` tells apart. `status` is that under the filters."""
    rows, sizes = np.zeros(0, np.int64), packed.expiries["size"].to_numpy()
    if "ask" in packed.quotes:
        expiry, forward = packed.expiries.select(pl.struct(by, "tau").rank("dense"), "forward")
        quotes = {name: packed.quotes[name].to_numpy() for name in ("strike", "is_call", "bid", "ask", "status")}
        quotes["forward"] = np.repeat(forward.to_numpy(), sizes)
        rows = np.flatnonzero(_is_useful(quotes, np.repeat(expiry.to_numpy(), sizes)))
    return _table(packed.at(rows).unpacked([by, "right", *_PRICES, *_TERMS]), threads, by)


def bounds_of(snapshot: Snapshot, threads: int = 1) -> dict[str, Floats]:
    """`tau`, `k`, `iv_bid` and `iv_ask` of the bounds among one snapshot's quotes, with NaN for null."""
    carry, chain = snapshot.carry, snapshot.chain
    rows = _useful_rows(chain, np.unique(chain["tau"].to_numpy(), return_inverse=True)[1])
    shared = {"spot": carry.spot, "is_american": carry.is_american, "on_futures": carry.on_futures}
    terms = {name: np.full(len(rows), value) for name, value in shared.items()}
    return _bounds({name: column[rows] for name, column in _columns(chain, _PRICES).items()} | terms, threads)[1]


def _table(useful: pl.DataFrame, threads: int, by: str) -> pl.DataFrame:
    """The bounds of some useful quotes, of any number of surfaces."""
    has_side, bounds = _bounds(_columns(useful, [*_PRICES, *_TERMS]), threads)
    kept = useful.select(by, "on_futures").filter(has_side)
    return pl.DataFrame({by: kept[by], **bounds, "on_futures": kept["on_futures"]}, nan_to_null=True)


def _columns(chain: pl.DataFrame, names: list[str]) -> dict[str, _Array]:
    """Some columns as arrays, and `is_call`."""
    return {name: chain[name].to_numpy() for name in names} | {"is_call": _codes(chain["right"], RIGHT) == _CALL}


def _bounds(quotes: dict[str, _Array], threads: int) -> tuple[Flags, dict[str, Floats]]:
    """Whether each useful quote bounds the vol from some side, and the columns of those that do."""
    forward_error = np.nan_to_num(quotes["forward_error"]) * quotes["forward"]
    slack = np.where(_is_outside(quotes), 0, _FORWARD_ERRORS * forward_error)
    # A European option is worth no more than the American, and no less than that without the most that exercise gains.
    prices = {"iv_bid": quotes["bid"] - slack - _most_exercise_gain(quotes), "iv_ask": quotes["ask"] + slack}
    for side, price in prices.items():
        unknown = np.flatnonzero(np.isnan(quotes[side]) & (price > 0))
        options = Options(
            **{name: quotes[name][unknown] for name in ("strike", "is_call", "tau", "forward", "rate")}, american=None
        )
        quotes[side] = quotes[side].copy()
        quotes[side][unknown] = options.implied_vols(price[unknown], threads)[0]
    quotes["k"] = np.log(quotes["strike"] / quotes["forward"])
    has_side = np.isfinite(quotes["iv_bid"]) | np.isfinite(quotes["iv_ask"])
    return has_side, {name: quotes[name][has_side] for name in ("tau", "k", "iv_bid", "iv_ask")}


def _useful_rows(chain: pl.DataFrame, expiry: _Array) -> _Array:
    quotes = _columns(chain, ["strike", "bid", "ask", "forward"]) | {"status": _codes(chain["status"], STATUS)}
    return np.flatnonzero(_is_useful(quotes, expiry))


def _is_outside(quotes: Mapping[str, _Array]) -> Flags:
    """Whether each quote is out of the money."""
    return np.asarray((quotes["strike"] >= quotes["forward"]) == quotes["is_call"])


def _is_useful(quotes: Mapping[str, _Array], expiry: _Array) -> Flags:
    """Whether each quote bounds a part of the smile where little else is quoted. `expiry` numbers the smiles."""
    status = quotes["status"]
    side = 2 * expiry + (quotes["strike"] >= quotes["forward"])
    kept = np.bincount(side, status == _KEPT)[side]
    is_telling = (kept < _PLENTY_ON_A_SIDE) | ((quotes["bid"] > 0) & (quotes["ask"] > _TINY_PRICE * quotes["forward"]))
    is_needed = np.where(_is_outside(quotes), is_telling, kept < _ENOUGH_ON_A_SIDE)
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
