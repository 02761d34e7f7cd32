"""Whether the dividends given can be this underlying's."""

import polars as pl

from volcli.core.errors import DataError

_MOST_OF_SPOT = 0.1
"""Strikes are adjusted for a special dividend, so one this large is in the wrong units or does not belong."""


def check_dividends(dividends: pl.DataFrame | None, expiries: pl.DataFrame, days_ahead: int) -> None:
    """Judges each dividend by the last spot before it."""
    if dividends is None:
        return
    spots = expiries.select("date", "spot").drop_nulls().unique("date").sort("date")
    paid = dividends.sort("date").join_asof(spots, on="date", tolerance=f"{days_ahead + 1}d")
    if len(absurd := paid.filter(pl.col("amount") > _MOST_OF_SPOT * pl.col("spot"))):
        date, amount, spot = absurd.select("date", "amount", "spot").row(0)
        raise DataError(
            f"The dividend of {amount:g} on {date} is {amount / spot:.0%} of the spot, {spot:g}.",
            "Give --dividends amounts per share in the spot's currency, not in cents, and without special dividends.",
        )
