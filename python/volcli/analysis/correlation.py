"""Eight daily features of the surface, and their rolling correlations."""

import datetime as dt

import numpy as np
import polars as pl

from volcli.analysis.figures.columns import unnested
from volcli.analysis.figures.table import Figures
from volcli.analysis.figures.tenors import smile_figures
from volcli.core.notes import Note
from volcli.core.units import DAYS_PER_YEAR, Floats
from volcli.market.quotes import SNAPSHOT_KEY

FEATURES = ("atm", "skew", "term", "curve", "level", "realized", "return", "breadth")


def daily_rows(figures: Figures, first: dt.date, last: dt.date, earlier: int) -> pl.DataFrame:
    """The closing rows that have a smile and a return, of a range and of so many days before it."""
    columns = [*SNAPSHOT_KEY, "smiles", "realized_20", "return", "sessions", "quotes"]
    rows = figures.rows(pl.col("is_close") & (pl.col("date") <= last), columns).drop_nulls(["smiles", "return"])
    return rows[max(int((rows["date"] < first).sum()) - earlier, 0) :]


def daily_features(rows: pl.DataFrame) -> pl.DataFrame:
    """The features of each day. A map needs them all, so the nearest expiry stands in however far off it is."""
    return smile_figures(rows, unnested(rows, "smiles"), strict=False).select(
        "date",
        pl.col("atm_30").alias("atm"),
        (-pl.col("risk_reversal_30")).alias("skew"),
        (pl.col("atm_90") - pl.col("atm_30")).alias("term"),
        pl.col("butterfly_30").alias("curve"),
        pl.col("variance_swap_30").alias("level"),
        pl.col("realized_20").alias("realized"),
        pl.col("return") / pl.col("sessions").sqrt(),
        pl.col("quotes").cast(pl.Float64).alias("breadth"),
    )


def reach_notes(rows: pl.DataFrame) -> list[Note]:
    """Notes on the days on which the nearest expiry has to stand in for 30 or 90 days."""
    days = (pl.col("tau") * DAYS_PER_YEAR).round()
    reach = unnested(rows, "smiles").group_by("date").agg(short=days.max() < 90, late=days.min() > 30)
    causes = {
        "short": "no expiry reaches 90 days, so the last stands in for it in term",
        "late": "no expiry is within 30 days, so the first stands in for it in atm, skew, term, curve and level",
    }
    return [
        Note(f"On {count:,} of {len(rows):,} days {cause}.", f"expiries too {name}", days=count)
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
