"""Stock splits, told from crashes by what happens to the chain."""

import datetime as dt

import numpy as np
import polars as pl

from volcli.data.dataset import Dataset
from volcli.domain.quotes import SPOT_MONEYNESS

_LEAST_RATIO = 1.2
"""Five for four, less a day's move."""
_STEADY_VOL = 1.3


def split_dates(dataset: Dataset, days: pl.DataFrame) -> list[dt.date]:
    """Of a run of days with quotes, as `date` and `spot`, the first after each split or reverse split."""
    leaps = days.select(before=pl.col("date").shift(), after="date", move=pl.col("spot").log().diff()).filter(
        pl.col("move").abs() > np.log(_LEAST_RATIO)
    )
    return [after for before, after, move in leaps.rows() if _is_split(dataset, before, after, move)]


def _is_split(dataset: Dataset, before: dt.date, after: dt.date, move: float) -> bool:
    """A crash leaves the old strikes listed, and a split takes them along with the spot.

    So does a file that holds only strikes near the money, but there a crash still shows in the vol.
    """
    far_strike = pl.max("strike") if move < 0 else pl.min("strike")
    central_vol = pl.col("iv").sort_by(SPOT_MONEYNESS.abs()).drop_nulls().first()
    columns, both = ["date", "expiry", "strike", "spot", "iv"], pl.Series([before, after])
    quotes = pl.concat(dataset.read(before, after, columns=columns, kind=kind, only=both) for kind in ("kept", "rest"))
    changes = (
        quotes.group_by("date", "expiry")
        .agg(far_strike, central_vol)
        .sort("date")
        .select(pl.col("strike", "iv").log().diff().over("expiry").median())
    )
    return bool(changes.select((pl.col("strike") / move > 0.5) & (pl.col("iv").abs() < np.log(_STEADY_VOL))).item())
