"""A model's vols for the quotes that are judged. None of them rests on the quote that it is for."""

from collections.abc import Callable

import numpy as np
import polars as pl

from volcli.analysis.edges import MODEL_COLUMNS
from volcli.core.errors import FitError
from volcli.core.units import Floats
from volcli.features.history import History
from volcli.market.quotes import SPOT_MONEYNESS, values_of
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.grid import SURFACE, Residuals, wing
from volcli.models.protocol import Forecaster

_LEAST_QUOTES, _FOLDS = 6, 3
_BIAS_DAYS, _BIAS_WIDTHS, _BIAS_PRIOR_QUOTES, _LARGEST_LOG_ERROR = 30, (0.25, 0.3), 5, 0.3


def quotes_to_judge(snapshot: Snapshot) -> pl.DataFrame:
    """The snapshot's quotes with what its carry says of them: `forward_error`, and the `implied_spot`."""
    carry = snapshot.carry
    errors = np.interp(snapshot.column("tau"), carry.taus, carry.forward_errors)
    return snapshot.quotes.with_columns(forward_error=errors, implied_spot=carry.spot)


def with_forecast_vols(quotes: pl.DataFrame, model: Forecaster, history: History, threads: int) -> pl.DataFrame:
    """Days of quotes in order, of one underlying or of a pool, with the model's vols, intervals and usual bias.

    These are null in an expiry that lies mostly beyond the contracts that it was trained on.
    """
    reading = model.reading(history)
    points = quotes if history.is_pool else quotes.with_columns(symbol=pl.lit(history.symbol or "", pl.Categorical()))
    predicted, record = model.forecast_with_record(reading, points, threads)
    quotes = quotes.hstack(predicted["model_iv", "model_low", "model_high", "outside"])
    is_known = pl.col("outside").eq_missing("contract").mean().over("symbol", "time", "expiry", "root") <= 0.5
    quotes = quotes.with_columns(usual_bias=quotes["model_iv"] * np.expm1(_usual_bias(points, record)))
    return quotes.with_columns(pl.when(is_known).then(pl.col(MODEL_COLUMNS)))


def with_held_out_vols(snapshot: Snapshot, calibrate: Callable[[Snapshot], Surface]) -> pl.DataFrame:
    """The snapshot's quotes, each with its vol on a surface that was calibrated without it and every third quote."""
    k, tau = snapshot.column("k"), snapshot.column("tau")
    vols, folds = np.full(len(k), np.nan), np.arange(len(k)) % _FOLDS
    if len(k) < _LEAST_QUOTES:
        raise FitError(f"There are only {len(k)} quotes on {snapshot.date}.", "Choose a fuller day.")
    for held in (folds == fold for fold in range(_FOLDS)):
        vols[held] = calibrate(snapshot.showing(~held)).iv(k[held], tau[held])
    model_iv = pl.Series(np.where(np.isfinite(vols) & (vols > 0), vols, np.nan), nan_to_null=True)
    return quotes_to_judge(snapshot).with_columns(model_iv=model_iv, usual_bias=0.0)


def _usual_bias(quotes: pl.DataFrame, record: pl.DataFrame) -> Floats:
    """The log of market over model at each quote's place on the surface, on average over the days before it."""

    def columns(rows: pl.DataFrame) -> tuple[np.ndarray, Floats, Floats]:
        tau = rows["tau"].to_numpy()
        return rows["symbol"].to_physical().to_numpy(), wing(values_of(rows, SPOT_MONEYNESS), tau), np.log(tau)

    errors = np.log(record["iv"].to_numpy() / record["model_iv"].to_numpy())
    errors = errors.clip(-_LARGEST_LOG_ERROR, _LARGEST_LOG_ERROR)
    days, day = np.unique(record["date"].to_numpy(), return_inverse=True)
    ends, position = np.unique(np.searchsorted(days, quotes["date"].to_numpy()), return_inverse=True)
    (symbols, wings, terms), (past_symbols, past_wings, past_terms) = columns(quotes), columns(record)
    bias = np.zeros(len(quotes))
    for symbol in np.unique(symbols):
        own, past = symbols == symbol, past_symbols == symbol
        daily = SURFACE.binned(past_wings[past], past_terms[past], errors[past], 1.0, day[past], len(days) + 1)
        # Each window is added up afresh, so that its last bit does not depend on where the record starts.
        recent = np.stack([daily[:, max(end - _BIAS_DAYS, 0) : end].sum(axis=1) for end in ends], axis=1)
        residuals = Residuals.of(recent, _BIAS_WIDTHS, _BIAS_PRIOR_QUOTES)
        bias[own], _ = residuals.at(SURFACE.reader(wings[own], terms[own], position[own]))
    return bias
