"""What the quotes that are not kept still say: each is a bound on the vol, from one side or both."""

import numpy as np
import polars as pl

from volcli.core.units import Floats
from volcli.market.pricing import Options
from volcli.market.quotes import IS_CALL
from volcli.market.snapshot import Snapshot

_BOUNDING = ["zero bid", "wide spread", "in the money", "below intrinsic"]
_ENOUGH_ON_A_SIDE = 4
"""The kept quotes on one side of the forward with which those in the money there add nothing."""
_FORWARD_ERRORS = 2.0
"""The standard errors of the forward by which a price in the money is widened."""


def bounds_in(chain: pl.DataFrame, threads: int = 1) -> pl.DataFrame:
    """`symbol`, `tau`, `k`, `iv_bid`, `iv_ask` and `on_futures` of the quotes that bound a surface.

    `chain` holds every quote of any number of underlyings, with `symbol`, `tau`, `strike`, `right`, `bid`, `ask`,
    `iv_bid`, `iv_ask`, `status`, `spot`, `forward`, `forward_error`, `rate`, `is_american` and `on_futures`.
    A side that bounds nothing is null.
    """
    expiry, is_kept = pl.struct("symbol", "tau").rle_id(), pl.col("status") == "kept"
    kept_calls, kept_puts = ((is_kept & is_right).sum().over(expiry) for is_right in (IS_CALL, ~IS_CALL))
    other_side = pl.when(IS_CALL).then(kept_puts).otherwise(kept_calls)
    is_outside = (pl.col("strike") >= pl.col("forward")) == IS_CALL
    is_useful = (
        pl.col("status").is_in(_BOUNDING) & (pl.col("ask") > 0) & (is_outside | (other_side < _ENOUGH_ON_A_SIDE))
    )
    quotes = chain.lazy().filter(is_useful).with_columns(is_call=IS_CALL, is_outside=is_outside).collect()
    strike, is_call, tau, forward, rate, bid, ask, error = (
        quotes[name].to_numpy()
        for name in ("strike", "is_call", "tau", "forward", "rate", "bid", "ask", "forward_error")
    )
    slack = np.where(quotes["is_outside"].to_numpy(), 0, _FORWARD_ERRORS * np.nan_to_num(error) * forward)
    # A European option is worth no more than the American, and no less than that without the most that exercise gains.
    prices = {"iv_bid": bid - slack - _most_exercise_gain(quotes), "iv_ask": ask + slack}
    sides = {}
    for name, price in prices.items():
        vols = np.array(quotes[name].to_numpy(), np.float64)
        rows = np.flatnonzero(np.isnan(vols) & (price > 0))
        options = Options(strike[rows], is_call[rows], tau[rows], forward[rows], rate[rows])
        vols[rows] = options.implied_vols(price[rows], threads)[0]
        sides[name] = pl.Series(vols, nan_to_null=True)
    columns = {"k": np.log(strike / forward), **sides, "on_futures": quotes["on_futures"]}
    bounds = pl.DataFrame({"symbol": quotes["symbol"], "tau": tau, **columns})
    return bounds.filter(bounds["iv_bid"].is_not_null() | bounds["iv_ask"].is_not_null())


def bounds_of(snapshot: Snapshot, threads: int = 1) -> pl.DataFrame:
    """The bounds among one snapshot's quotes."""
    carry, chain = snapshot.carry, snapshot.chain
    chain = chain.with_columns(
        symbol=pl.lit(0),
        spot=carry.spot,
        forward_error=np.interp(chain["tau"].to_numpy(), carry.taus, carry.forward_errors),
        is_american=carry.is_american,
        on_futures=carry.on_futures,
    )
    return bounds_in(chain, threads)


def _most_exercise_gain(quotes: pl.DataFrame) -> Floats:
    """The most that early exercise can add to each price: the carry on what is received, and on what is given up."""
    strike, tau, forward, rate, spot = (
        quotes[name].to_numpy() for name in ("strike", "tau", "forward", "rate", "spot")
    )
    discount = np.exp(-rate * tau)
    interest = strike * (1 - discount)
    payout = np.where(quotes["on_futures"].to_numpy(), forward, spot) - forward * discount
    sign = np.where(quotes["is_call"].to_numpy(), 1, -1)
    gain = np.maximum(sign * payout, 0) + np.maximum(-sign * interest, 0)
    return np.where(quotes["is_american"].to_numpy(), gain, 0)
