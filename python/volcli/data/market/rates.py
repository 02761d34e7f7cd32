"""Interest rates for expiries."""

import numpy as np
import polars as pl

from volcli.data.market.catalogue import TENORS, as_known_on


def with_rates(expiries: pl.DataFrame, given: float | None, series: pl.DataFrame) -> pl.DataFrame:
    """Adds `rate`, continuously compounded, and `rate_source`. The rate is NaN where the chain must imply it."""
    if given is not None:
        return expiries.with_columns(rate=pl.lit(given), rate_source=pl.lit("given"))
    days = expiries["date"].rle().struct.unnest()
    # Treasury quotes bond-equivalent yields, compounded twice a year. Up to a few years they pass for zero rates.
    curves = 2 * np.log1p(as_known_on(days["value"], series, list(TENORS)).to_numpy() / 200)
    tenors, rates = np.array(list(TENORS.values())), []
    for curve, taus in zip(
        curves, np.split(expiries["tau"].to_numpy(), days["len"].cum_sum().to_numpy()[:-1]), strict=True
    ):
        known = np.isfinite(curve)
        has_short_end = known[tenors <= 1].any()
        rates.append(np.interp(taus, tenors[known], curve[known]) if has_short_end else np.full(len(taus), np.nan))
    source = pl.when(pl.col("rate").is_nan()).then(pl.lit("chain")).otherwise(pl.lit("treasury"))
    expiries = expiries.with_columns(rate=np.concatenate(rates)).with_columns(rate_source=source)
    if "stated_rate" not in expiries:
        return expiries
    stated = pl.col("stated_rate").is_between(-0.5, 1).fill_null(False).all().over("date")
    return expiries.with_columns(
        rate=pl.when(stated).then("stated_rate").otherwise("rate"),
        rate_source=pl.when(stated).then(pl.lit("file")).otherwise("rate_source"),
    )
