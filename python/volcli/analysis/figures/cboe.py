"""Cboe's formula for the variance of one expiry, as in its white paper on the VIX. It reads prices, and no fit."""

from types import SimpleNamespace

import polars as pl

from volcli import _core
from volcli.market.quotes import IS_CALL


def cboe_variances(quotes: pl.DataFrame, expiry: list[str]) -> pl.DataFrame:
    """The yearly `variance` of each expiry, whose quotes are those that share the columns `expiry`.

    `quotes` has `strike`, `right`, `bid`, `ask`, `tau` and `rate`. An expiry with too few bids is left out.
    """
    mid = pl.when(pl.col("bid") > 0).then((pl.col("bid") + pl.col("ask")) / 2)
    expiries = quotes.group_by(expiry).agg(
        sizes=pl.len(), taus=pl.first("tau"), rates=pl.first("rate"), strikes="strike", is_call=IS_CALL, mids=mid
    )
    columns = {name: expiries[name].to_numpy() for name in ("sizes", "taus", "rates")}
    for name, kind in (("strikes", pl.Float64), ("is_call", pl.Boolean), ("mids", pl.Float64)):
        columns[name] = expiries[name].explode(empty_as_null=False).cast(kind).to_numpy()
    variance = pl.Series(_core.cboe_variances(SimpleNamespace(**columns)), nan_to_null=True)
    return expiries.select(*expiry, variance=variance).drop_nulls("variance")
