"""Cboe's formula for the variance of one expiry, as in its white paper on the VIX. It reads prices, and no fit."""

import polars as pl

from volcli.market.quotes import IS_CALL

_LEAST_ON_A_SIDE = 3
"""The strikes with a bid that an expiry needs on each side of its forward."""


def cboe_variances(quotes: pl.DataFrame, expiry: list[str]) -> pl.DataFrame:
    """The yearly `variance` of each expiry, whose quotes are those that share the columns `expiry`.

    `quotes` has `strike`, `right`, `bid`, `ask`, `tau` and `rate`. An expiry with too few bids is left out.
    """
    strike, growth = pl.col("strike"), (pl.col("rate") * pl.col("tau")).exp()
    mid = pl.when(pl.col("bid") > 0).then((pl.col("bid") + pl.col("ask")) / 2)
    strikes = (
        quotes.group_by(*expiry, "strike")
        .agg(
            call=pl.when(IS_CALL).then(mid).max(),
            put=pl.when(~IS_CALL).then(mid).max(),
            years=pl.first("tau"),
            growth=growth.first(),
        )
        .sort(*expiry, "strike")
        .with_columns(number=pl.struct(expiry).rle_id(), gap=pl.col("call") - pl.col("put"))
    )
    parity = (strike + pl.col("growth") * pl.col("gap")).get(pl.col("gap").abs().arg_min())
    forwards = strikes.drop_nulls("gap").group_by("number").agg(forward=parity)
    strikes = strikes.join(forwards, on="number", maintain_order="left")
    centre = pl.when(strike <= pl.col("forward"), pl.col("gap").is_not_null()).then(strike).max().over("number")
    strikes = strikes.with_columns(centre=centre).with_columns(side=(strike - pl.col("centre")).sign())
    side, price = pl.col("side"), pl.col("price")
    outside = pl.when(side < 0).then("put").when(side > 0).then("call").otherwise((pl.col("put") + pl.col("call")) / 2)
    # Each wing ends where two strikes in a row have no bid.
    has_no_bid, is_end = price.is_null(), pl.col("is_end")
    is_second = has_no_bid & has_no_bid.shift() & (pl.col("number") == pl.col("number").shift())
    lowest = pl.when(is_end & (side < 0)).then(strike).max().over("number").fill_null(0)
    highest = pl.when(is_end & (side > 0)).then(strike).min().over("number").fill_null(float("inf"))
    used = strikes.with_columns(price=outside).with_columns(is_end=is_second)
    used = used.filter(strike.is_between(lowest, highest), price.is_not_null(), side.is_not_null())
    below, above = (
        pl.when(pl.col("number") == pl.col("number").shift(by)).then((strike - strike.shift(by)).abs())
        for by in (1, -1)
    )
    sums = (
        used.with_columns(width=pl.mean_horizontal(below, above))
        .group_by(expiry)
        .agg(
            pl.first("years", "forward", "centre"),
            strip=(pl.col("width") / strike**2 * pl.col("growth") * price).sum(),
            fewest=pl.min_horizontal((side < 0).sum(), (side > 0).sum()),
        )
    )
    variance = (2 * pl.col("strip") - (pl.col("forward") / pl.col("centre") - 1) ** 2) / pl.col("years")
    return sums.filter(pl.col("fewest") >= _LEAST_ON_A_SIDE).select(*expiry, variance=variance)
