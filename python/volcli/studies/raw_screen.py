"""The classic ranking: by market vol less model vol."""

import polars as pl

from volcli.analysis.picks import PickFilters
from volcli.core.units import POINTS
from volcli.market.pricing import with_greeks

_COLUMNS = [
    "date",
    "expiry",
    "strike",
    "right",
    "side",
    "bid",
    "ask",
    "iv",
    "model_iv",
    "gap",
    "delta",
    "volume",
    "open_interest",
    "outside",
]


def ranked_by_gap(scored: pl.DataFrame, filters: PickFilters, on_futures: bool) -> pl.DataFrame:
    gap = POINTS * (pl.col("iv") - pl.col("model_iv"))
    side = pl.when(gap > 0).then(pl.lit("sell")).otherwise(pl.lit("buy"))
    rows = filters.apply(with_greeks(scored, "iv", on_futures).with_columns(gap=gap, edge=gap.abs(), side=side))
    return rows.sort("date", "edge", descending=[False, True], maintain_order=True).select(_COLUMNS)
