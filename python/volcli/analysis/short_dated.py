"""Expiries too near to be kept, whose prices are stored without vols."""

from dataclasses import replace

import polars as pl

from volcli.market.quotes import IS_CALL
from volcli.market.snapshot import Snapshot
from volcli.store.datasets import Dataset
from volcli.store.days import with_noise

_LEAST_MID = 0.02
"""Below this a price is mostly its tick."""


def with_short_expiries(day: Snapshot, dataset: Dataset) -> Snapshot:
    """The day with the sound, out-of-the-money quotes that expire before its first kept ones."""
    filters = dataset.settings.filters
    quotes = dataset.read(day.date, day.date, kind="rest").filter(
        pl.col("tau").is_between(0, day.column("tau")[0], "none"),
        (pl.col("strike") >= pl.col("forward")).eq(IS_CALL),
        pl.col("mid") >= _LEAST_MID,
    )
    if dataset.settings.prices == "bid and ask":
        quotes = quotes.filter(
            pl.col("bid") > 0, (pl.col("ask") - pl.col("bid")).is_between(0, filters.max_spread * pl.col("mid"))
        )
    if quotes.is_empty():
        return day
    options = day.carry.options(*(column.to_numpy() for column in quotes.select("strike", IS_CALL, "tau")))
    quotes = quotes.with_columns(
        pl.Series(name, options.implied_vols(quotes[price].to_numpy())[0], nan_to_null=True)
        for name, price in (("iv", "mid"), ("iv_bid", "bid"), ("iv_ask", "ask"))
    ).filter(pl.col("iv").is_between(filters.min_iv, filters.max_iv))
    joined = pl.concat([with_noise(quotes, day.carry.on_futures), day.quotes], how="vertical_relaxed")
    return replace(day, quotes=joined.sort("tau", "k", maintain_order=True))
