"""Errors of model vols against market vols, in vol points. A bias is model less market."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli.core.units import POINTS, Floats
from volcli.market.quotes import rmse_of, values_of
from volcli.market.regions import COARSE, LEAST_QUOTES_TO_SCORE, Regions

ERROR = POINTS * (pl.col("model_iv") - pl.col("iv"))
IS_COVERED = pl.col("iv").is_between("model_low", "model_high")
"""Whether a quote lies inside its 90% interval."""
REGION_MEASURES = ("rmse", "bias", "quotes", "share")


RMSE, MAE = rmse_of("model_iv").alias("rmse"), ERROR.abs().mean().alias("mae")


@dataclass(frozen=True)
class Errors:
    """The errors of a number of quotes."""

    quotes: int
    rmse: float
    mae: float
    bias: float

    @classmethod
    def of(cls, scored: pl.DataFrame) -> "Errors":
        """The errors of the columns `iv` and `model_iv`."""
        return cls(*scored.select(pl.len(), RMSE, MAE, ERROR.mean().alias("bias")).row(0))


def by_region(scored: pl.DataFrame, regions: Regions = COARSE) -> pl.DataFrame:
    """A row for each cell, with `REGION_MEASURES`. `share` is of the total squared error, in percent."""
    return regions_of(region_sums(scored, regions), regions)


def region_sums(scored: pl.DataFrame, regions: Regions = COARSE) -> Floats:
    """Rows with each cell's count, sum and sum of squares of errors. Those of several tables add up."""
    cells, errors = regions.cells(scored), values_of(scored, ERROR)
    return np.array([np.bincount(cells, weights, math.prod(regions.shape)) for weights in (None, errors, errors**2)])


def regions_of(totals: Floats, regions: Regions = COARSE) -> pl.DataFrame:
    """The table of `by_region`, from `region_sums`."""
    (rows, columns), (counts, sums, squares) = regions.shape, totals
    scored_counts: Floats = np.where(counts >= LEAST_QUOTES_TO_SCORE, counts, np.nan)
    return pl.DataFrame(
        {
            "term": np.repeat(regions.tau_labels(), columns),
            "moneyness": regions.moneyness_labels() * rows,
            "quotes": counts.astype(np.int64),
            "rmse": np.sqrt(squares / scored_counts),
            "bias": sums / scored_counts,
            "share": 100 * squares / (squares.sum() or 1),
        }
    ).fill_nan(None)
