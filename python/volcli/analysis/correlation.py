"""Eight daily features of the surface, and their rolling correlations."""

import datetime as dt

import numpy as np
import polars as pl

from volcli.core.notes import Note
from volcli.core.units import DAYS_PER_YEAR, SESSIONS_PER_YEAR, Floats
from volcli.features.history import REALIZED_WINDOW, History
from volcli.features.shapes import daily_shapes
from volcli.store.datasets import Dataset

FEATURES = ("atm", "skew", "term", "curve", "level", "realized", "return", "breadth")


def daily_features(history: History, first: dt.date, last: dt.date) -> pl.DataFrame:
    """The features of each day that has a return. Realized vol is null until there are 20 of those."""
    realized = pl.col("daily_return").rolling_std(REALIZED_WINDOW) * SESSIONS_PER_YEAR**0.5
    returns = history.returns(last=last).drop_nulls("daily_return").with_columns(realized=realized)
    table = (
        daily_shapes(history, first, last)
        .join(returns, on="date", maintain_order="left")
        .join(history.counts(), on="date", maintain_order="left")
    )
    return table.select(
        "date",
        pl.col("atm_30").alias("atm"),
        "skew",
        (pl.col("atm_90") - pl.col("atm_30")).alias("term"),
        pl.col("curvature").alias("curve"),
        pl.col("mean_vol").alias("level"),
        "realized",
        pl.col("daily_return").alias("return"),
        pl.col("kept").cast(pl.Float64).alias("breadth"),
    )


def reach_notes(dataset: Dataset, dates: pl.Series) -> list[Note]:
    """Notes on the dates on which the nearest expiry has to stand in for 30 or 90 days."""
    days = (pl.col("tau") * DAYS_PER_YEAR).round()
    expiries = dataset.expiries(dates[0], dates[-1]).filter(pl.col("kept") > 0, pl.col("date").is_in(dates.implode()))
    reach = expiries.group_by("date").agg(short=days.max() < 90, late=days.min() > 30)
    causes = {
        "short": "no expiry reaches 90 days, so the last stands in for it in term",
        "late": "no expiry is within 30 days, so the first stands in for it in atm, skew, term and curve",
    }
    return [
        Note(f"On {count:,} of {len(dates):,} days {cause}.", f"expiries too {name}", days=count)
        for name, cause in causes.items()
        if (count := reach[name].sum())
    ]


def rolling_correlations(features: Floats, window: int) -> Floats:
    """A matrix for each day from the `window`th on. A feature that did not move, or has a gap, has NaN."""
    spans = np.lib.stride_tricks.sliding_window_view(features, window, axis=0)
    centred = spans - spans.mean(axis=2, keepdims=True)
    sizes = np.sqrt(np.sum(centred**2, axis=2, keepdims=True))
    unit = centred / np.where(np.ptp(spans, axis=2, keepdims=True) > 1e-12, sizes, np.nan)
    return np.asarray(unit @ unit.transpose(0, 2, 1)).clip(-1, 1)


def tightness(matrices: Floats) -> Floats:
    """The mean absolute correlation between different features."""
    rows, columns = np.triu_indices(matrices.shape[-1], 1)
    pairs = np.abs(matrices[:, rows, columns])
    return np.asarray(np.nansum(pairs, axis=1) / np.maximum(np.isfinite(pairs).sum(axis=1), 1))
