"""Expiries too near to be kept, whose prices are stored without vols."""

from dataclasses import replace

import polars as pl

from volcli.data.dataset import Dataset
from volcli.data.days import with_noise
from volcli.domain.day import Day
from volcli.domain.quotes import IS_CALL

_LEAST_MID = 0.02
"""Below this a price is mostly its tick."""


def with_short_expiries(day: Day, dataset: Dataset) -> Day:
    """The day with the sound, out-of-the-money quotes that expire before its first kept ones."""
    bid, ask, mid = pl.col("bid"), pl.col("ask"), pl.col("mid")
    sound = (bid > 0) & ((ask - bid) / mid).is_between(0, dataset.settings.filters.max_spread)
    quotes = dataset.read(day.date, day.date, kind="rest").filter(
        pl.col("tau").is_between(0, day.column("tau")[0], "none"),
        (pl.col("strike") >= pl.col("forward")).eq(IS_CALL),
        mid >= _LEAST_MID,
        sound if dataset.settings.prices == "bid and ask" else pl.lit(True),
    )
    if quotes.is_empty():
        return day
    options = day.options(*(column.to_numpy() for column in quotes.select("strike", IS_CALL, "tau")))
    quotes = quotes.with_columns(
        pl.Series(name, options.implied_vols(quotes[price].to_numpy())[0], nan_to_null=True)
        for name, price in (("iv", "mid"), ("iv_bid", "bid"), ("iv_ask", "ask"))
    ).filter(pl.col("iv") > 0)
    joined = pl.concat([with_noise(quotes), day.quotes], how="vertical_relaxed")
    return replace(day, quotes=joined.sort("tau", "k", maintain_order=True))
