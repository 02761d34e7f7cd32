"""A model's usual bias: its average error, at each place on the surface, over the days before."""

import numpy as np
import polars as pl

from volcli.domain.quotes import SPOT_MONEYNESS
from volcli.domain.units import Floats, Ints
from volcli.models.coordinates import wing
from volcli.models.grid import SURFACE
from volcli.models.mlp.intervals import DAYS_RECALLED

_WIDTHS = (0.25, 0.3)
_PRIOR_QUOTES = 5
_LARGEST_LOG_ERROR = 0.3


def usual_bias(quotes: pl.DataFrame, record: pl.DataFrame) -> Floats:
    """Market less model, for quotes in order of date, from the `record` of days before each."""
    errors = np.log(record["iv"] / record["model_iv"]).to_numpy().clip(-_LARGEST_LOG_ERROR, _LARGEST_LOG_ERROR)
    days, day = np.unique(record["date"].to_numpy(), return_inverse=True)
    corners = [((day + 1) * SURFACE.size + cells, shares) for cells, shares in _corners(record)]
    size = (len(days) + 1) * SURFACE.size
    daily = [sum(np.bincount(cells, shares * values, size) for cells, shares in corners) for values in (errors, 1.0)]
    so_far = np.cumsum(np.reshape(daily, (2, -1, *SURFACE.shape)), axis=1)
    ends, position = np.unique(np.searchsorted(days, quotes["date"].to_numpy()), return_inverse=True)
    total, weight = SURFACE.smoothed(so_far[:, ends] - so_far[:, np.maximum(ends - DAYS_RECALLED, 0)], *_WIDTHS)
    mean = (total / (weight + _PRIOR_QUOTES)).ravel()
    log_bias = np.sum([mean[position * SURFACE.size + cells] * shares for cells, shares in _corners(quotes)], axis=0)
    return np.asarray(quotes["model_iv"].to_numpy() * np.expm1(log_bias))


def _corners(quotes: pl.DataFrame) -> list[tuple[Ints, Floats]]:
    tau = quotes["tau"].to_numpy()
    return SURFACE.corners(wing(quotes.select(SPOT_MONEYNESS).to_series().to_numpy(), tau), np.log(tau))
