"""Any trained model's vols for days whose quotes it is not shown, with their intervals."""

import numpy as np
import polars as pl

from volcli.core.errors import DataError, FitError
from volcli.core.machine import thread_count
from volcli.core.notes import Note, counted
from volcli.core.units import Floats
from volcli.core.watch import Watch
from volcli.features.chains import Contracts, Lookback, days_of
from volcli.features.history import History
from volcli.market.quotes import sound_vols
from volcli.models.grid import spot_moneyness
from volcli.models.recent_errors import DAYS_RECALLED, recent_bound
from volcli.training.trained import Trained

SCORED_COLUMNS = ["date", "expiry", "strike", "right", "iv", "spot", "tau"]
"""The columns of the quotes that a run is scored on."""
_UNCERTAINTY = {"model_low": pl.Float64, "model_high": pl.Float64, "outside": pl.String}
_LEAST_LEFT = 0.1
"""The share of a variance that stays, however large the event that has passed."""


def with_predictions(trained: Trained, quotes: pl.DataFrame, threads: int | None, watch: Watch) -> pl.DataFrame:
    """The quotes with `model_iv`, `model_low`, `model_high` and `outside`, worked out a year at a time.

    A model that calibrates has only `model_iv`, and that only where it can fit the day before. The rest are null.
    """
    assert trained.history
    years = quotes.with_columns(year=pl.col("date").dt.year()).partition_by("year", include_key=False)
    scored: list[pl.DataFrame] = []
    for year in years:
        watch.report("Scoring", len(scored), len(years))
        scored.append(with_forecasts(trained, trained.history, year, thread_count(threads), watch))
    table = pl.concat(scored).drop("baseline_iv", "rolled")
    lacking = {name: pl.lit(None, kind) for name, kind in _UNCERTAINTY.items() if name not in table}
    return table.with_columns(**lacking)


def forecast_only(scored: pl.DataFrame, model: str) -> pl.DataFrame:
    """The quotes that have a `model_iv`, of which there must be some."""
    if (forecast := scored.drop_nulls("model_iv")).is_empty():
        raise DataError(
            f"{model} forecasts a day from its fit of the one before, and none of those could be fitted.",
            "Choose other dates, or import the days before them.",
        )
    return forecast


def with_forecasts(
    trained: Trained, history: History, quotes: pl.DataFrame, threads: int, watch: Watch
) -> pl.DataFrame:
    """The quotes with any model's vols, which rest on none of their own day's."""
    if trained.forecaster:
        forecasts = quotes.hstack(trained.forecaster.forecast_with_record(history, quotes, threads)[0])
    else:
        forecasts = _carried_over(trained, history, quotes, watch)
    lacking = (name for name in ("baseline_iv", "rolled") if name not in forecasts)
    return forecasts.with_columns(pl.lit(None, pl.Float64).alias(name) for name in lacking)


def _carried_over(trained: Trained, history: History, quotes: pl.DataFrame, watch: Watch) -> pl.DataFrame:
    """The quotes with `model_iv`, the vol at the same strike over spot and term on the previous day's surface.

    One that follows the clock loses the events that have passed, and gains those that have come within the term.
    The model is never shown the day that it is scored on. Days whose previous one it cannot fit have nulls.
    """

    def forecast(day: pl.DataFrame) -> Floats:
        watch.check()
        tau, before = day["tau"].to_numpy(), history.previous(day["date"][0])
        if before is None:
            return np.full(len(day), np.nan)
        try:
            surface = trained.calibrate(before)
        except FitError:
            return np.full(len(day), np.nan)
        return surface.iv_at_strike(before.spot * np.exp(spot_moneyness(day)), tau)

    vols = np.concatenate([forecast(day) for day in quotes.partition_by("date")])
    if trained.is_clocked:
        change = Lookback.of(history, days_of(quotes)).event_changes(Contracts.of(quotes))
        vols = np.sqrt(np.maximum(vols**2 + change / quotes["tau"].to_numpy(), _LEAST_LEFT * vols**2))
    return quotes.with_columns(model_iv=sound_vols(vols))


class RecentIntervals:
    """90% intervals for a model that gives none, from its errors on the days before."""

    def __init__(self) -> None:
        self._errors = pl.DataFrame(schema={"date": pl.Date, "error": pl.Float64})
        self._days_missed = 0

    def added_to(self, scored: pl.DataFrame) -> pl.DataFrame:
        """The next period's table with its intervals, less the quotes that were not forecast."""
        if "model_low" in scored:
            return scored
        table, vol = scored.drop_nulls("model_iv"), pl.col("model_iv")
        self._days_missed += scored["date"].n_unique() - table["date"].n_unique()
        errors = pl.concat([self._errors, table.select("date", error=(pl.col("iv") / vol).log().abs())])
        self._errors = errors.filter(pl.col("date").rank("dense", descending=True) <= DAYS_RECALLED)
        bounds = recent_bound(table["date"].to_numpy(), errors["date"].to_numpy(), errors["error"].to_numpy())
        factor = pl.Series(np.exp(bounds), nan_to_null=True)
        return table.with_columns(model_low=vol / factor, model_high=vol * factor)

    def notes(self) -> list[Note]:
        """A note on the days that were not forecast. Raises `DataError` if none was."""
        if not self._days_missed:
            return []
        if self._errors.is_empty():
            raise DataError("No day in that range has a previous one that could be fitted.", "Widen the dates.")
        return [days_not_forecast(self._days_missed)]


def days_not_forecast(days: int) -> Note:
    """The note on days that a model could not forecast."""
    return Note(f"Left out, with no fit on the day before: {counted(days, 'day')}.", "days not forecast", days=days)
