"""The nowcasting study's reading of Heston: realized five-month returns beside that maturity's smile."""

import datetime as dt
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from volcli.core.errors import FitError
from volcli.core.notes import Note
from volcli.core.units import DAYS_PER_YEAR
from volcli.features.history import History
from volcli.market.snapshot import Snapshot
from volcli.market.surface import with_model_vols
from volcli.models.heston import Heston

_DAYS = 152
_LEAST_RETURNS = 60


@dataclass(frozen=True)
class Reading:
    """Realized moments beside Heston's parameters.

    Negative skewness goes with a negative rho, the variance with theta, and fat tails with a large sigma over kappa.
    """

    date: dt.date
    expiry: dt.date
    returns: int
    """The number of overlapping five-month log returns up to the date."""
    skewness: float
    excess_kurtosis: float
    variance: float
    """The variance of a year, to set beside theta."""
    parameters: dict[str, Any]
    smile: pl.DataFrame

    def notes(self) -> list[Note]:
        days = (self.expiry - self.date).days
        mismatch = f"The five-month returns stand beside a {days}-day smile, the nearest there is, so they may differ."
        return [Note(mismatch, "other term", days=days)] if abs(days - _DAYS) > 31 else []


def read_heston(history: History, day: Snapshot) -> Reading | None:
    """The reading on a day, or None where there are too few returns, or the expiry cannot be fitted."""
    closes = history.returns(last=day.date).select("date", "unsplit")
    starts = closes.select(date=pl.col("date") + dt.timedelta(days=_DAYS), start="unsplit")
    returns = (
        closes.join_asof(starts, on="date", tolerance="5d")
        .select((pl.col("unsplit") / pl.col("start")).log())
        .to_series()
        .drop_nulls()
    )
    tau = day.column("tau")
    nearest = day.showing(tau == tau[np.argmin(np.abs(tau * DAYS_PER_YEAR - _DAYS))])
    if len(returns) < _LEAST_RETURNS:
        return None
    try:
        surface = Heston(1).calibrate(nearest)
    except FitError:
        return None
    moments = returns.to_frame("r").select(
        skewness=pl.col("r").skew(),
        excess_kurtosis=pl.col("r").kurtosis(),
        variance=pl.var("r") * DAYS_PER_YEAR / _DAYS,
    )
    smile = with_model_vols(nearest, surface).select("strike", "iv", "model_iv")
    return Reading(
        day.date,
        nearest.quotes["expiry"][0],
        len(returns),
        **moments.row(0, named=True),
        parameters=surface.parameters,
        smile=smile,
    )
