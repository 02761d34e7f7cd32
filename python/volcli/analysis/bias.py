"""A model's usual bias: its average error, at each place on the surface, over the days before."""

import numpy as np
import polars as pl

from volcli.core.units import Floats
from volcli.market.quotes import SPOT_MONEYNESS, values_of
from volcli.models.coordinates import wing
from volcli.models.grid import SURFACE
from volcli.models.mlp.intervals import DAYS_RECALLED

_WIDTHS = (0.25, 0.3)
_PRIOR_QUOTES = 5
_LARGEST_LOG_ERROR = 0.3


def usual_bias(quotes: pl.DataFrame, record: pl.DataFrame) -> Floats:
    """Market less model, for quotes in order of date, from the `record` of days before each."""
    errors = np.log(record["iv"].to_numpy() / record["model_iv"].to_numpy()).clip(
        -_LARGEST_LOG_ERROR, _LARGEST_LOG_ERROR
    )
    days, day = np.unique(record["date"].to_numpy(), return_inverse=True)
    so_far = np.cumsum(SURFACE.binned(*_places(record), errors, 1.0, day + 1, len(days) + 1), axis=1)
    ends, position = np.unique(np.searchsorted(days, quotes["date"].to_numpy()), return_inverse=True)
    total, weight = SURFACE.smoothed(so_far[:, ends] - so_far[:, np.maximum(ends - DAYS_RECALLED, 0)], *_WIDTHS)
    return quotes["model_iv"].to_numpy() * np.expm1(
        SURFACE.reader(*_places(quotes), position)(total / (weight + _PRIOR_QUOTES))
    )


def _places(quotes: pl.DataFrame) -> tuple[Floats, Floats]:
    tau = quotes["tau"].to_numpy()
    return wing(values_of(quotes, SPOT_MONEYNESS), tau), np.log(tau)
