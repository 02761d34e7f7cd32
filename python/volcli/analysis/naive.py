"""The forecasts that a model has to beat."""

from itertools import pairwise

import numpy as np
import polars as pl

from volcli.features.history import Past
from volcli.features.state import LONGEST_MEMORY
from volcli.market.quotes import SPOT_MONEYNESS
from volcli.market.series import as_known_on
from volcli.models.linear import interpolate


def naive_vols(past: Past, quotes: pl.DataFrame) -> pl.DataFrame:
    """For a whole range's quotes: the previous day's surface at the same strike over spot and term, and that
    scaled by VIX's change.
    """
    first = quotes["date"][0]
    earlier = past.quotes(past.days_before(first, 1), first).filter(pl.col("date") < first)
    rows = pl.concat([earlier, quotes.select(earlier.columns)]).with_columns(k=SPOT_MONEYNESS)
    days = rows.partition_by("date")
    vix = as_known_on(rows["date"].unique(maintain_order=True), past.series, ["vix"])["vix"].to_numpy()
    forecasts = [np.full(len(days[0]), np.nan)]
    for before, today in pairwise(days):
        surface = interpolate(before)
        recent = today["date"][0] - before["date"][0] <= LONGEST_MEMORY
        forecasts.append(
            surface.iv(today["k"].to_numpy(), today["tau"].to_numpy()) if recent else np.full(len(today), np.nan)
        )
    yesterday, change = np.concatenate(forecasts), (vix / np.roll(vix, 1))[rows["date"].rle_id().to_numpy()]
    return pl.DataFrame({"yesterday": yesterday, "yesterday_vix": yesterday * change}).fill_nan(None)[len(earlier) :]
