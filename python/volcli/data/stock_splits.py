"""Stock splits, told from crashes by what happens to the chain."""

import datetime as dt

import numpy as np
import polars as pl

from volcli.data.dataset import Dataset
from volcli.domain.quotes import SPOT_MONEYNESS

_LEAST_LEAP = np.log(1.2)
"""Five for four, less a day's move."""
_STEADY_VOL = 1.3


def split_dates(dataset: Dataset, days: pl.DataFrame) -> list[dt.date]:
    """Of a run of days with quotes, as `date` and `spot`, the first after each split or reverse split."""
    leaps = days.select(before=pl.col("date").shift(), after="date", move=pl.col("spot").log().diff()).filter(
        pl.col("move").abs() > _LEAST_LEAP
    )
    return [after for before, after, move in leaps.rows() if _is_split(dataset, before, after, move)]


def split_days(dataset: Dataset, closes: pl.DataFrame) -> pl.Series:
    """Whether each of the closes is the first after a split: the greatest leap since the last day with quotes."""
    days = dataset.days.filter(pl.col("kept") > 0)
    leaps = closes.with_columns(leap=pl.col("spot").log().diff().abs()).filter(pl.col("leap") > _LEAST_LEAP)
    found: list[dt.date] = []
    for after in split_dates(dataset, days):
        since = pl.col("date").is_between(days.filter(pl.col("date") < after)["date"][-1], after, "right")
        found.extend(leaps.filter(since).top_k(1, by="leap")["date"])
    return closes["date"].is_in(found)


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
