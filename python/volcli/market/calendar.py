"""Sessions, expiry days and spans of days."""

import datetime as dt

import polars as pl

CALENDARS = ("nyse", "weekdays", "everyday")
CLOSE_HOUR = 16.0
LAST_TRADE_HOUR = 16.25
"""Options on indices and the large ETFs trade for a quarter of an hour after the close."""
OPEN_HOUR = 9.5


def in_blocks(dates: pl.Series, sizes: pl.Series, about: int) -> list[tuple[dt.date, dt.date]]:
    """Days in order, cut into spans whose sizes add up to about so much."""
    spans = dates.to_frame("date").group_by((sizes.cum_sum() // about).alias("span"), maintain_order=True)
    return spans.agg(first=pl.min("date"), last=pl.max("date")).drop("span").rows()
