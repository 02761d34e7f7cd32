"""Walking forward: each period is forecast by a model that was trained before it."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import polars as pl

from volcli.core.errors import DataError, FitError
from volcli.core.notes import Note, counted
from volcli.core.units import Floats
from volcli.core.watch import Watch
from volcli.features.history import History
from volcli.models.grid import spot_moneyness
from volcli.models.mlp.model import FittedMlp, recent_bound
from volcli.models.mlp.recipe import day_index
from volcli.models.protocol import Model
from volcli.training.retraining import DAYS_FOR_A_PERIOD, Trained, Trainer, learning_cutoff, opening_of, periods

_LEAST_LEFT = 0.1
"""The share of a variance that stays, however large the event that has passed."""
_DAYS_FOR_A_WALK = 9
"""The days of a short history that are not scored, unless they are asked for."""


@dataclass(frozen=True)
class Walk:
    """The scored periods of a walk."""

    table: pl.DataFrame
    models: list[Trained]
    """The model of each period."""
    notes: list[Note]


def walk(
    trainer: Trainer,
    model: Model,
    span: tuple[dt.date, dt.date],
    score: Callable[[Trained, pl.Series], pl.DataFrame],
    *,
    every: str = "year",
    window: int | None = None,
    task: str,
) -> Walk:
    """Scores each period's dates with the model trained on the days before, or on the last `window` years of them."""
    history, quiet = trainer.history, replace(trainer, watch=trainer.watch.quietly())
    since = model.since
    if not (spans := _periods_of(trainer, model, span, every, since)):
        history.span(*span)
        raise DataError(
            f"No {every} in that range has enough days of quotes before it to train on.",
            "Choose later dates, or import earlier days.",
        )
    tables, models, notes, failures, left_out = [], [], [], [], 0
    for done, (opening, first, last) in enumerate(spans):
        trainer.watch.report(task, done, len(spans))
        dates = history.dates(first, last)
        start = max(since, opening.replace(year=opening.year - window, day=min(opening.day, 28))) if window else None
        left_out += len(dates)
        try:
            trained = quiet.before(model, opening, start)
            if len(served := dates.filter(history.has_series(dates, trained.required))):
                tables.append(score(trained, served))
                models.append(trained)
                notes += trained.stale_notes(served)
                left_out -= len(served)
            history.series_on(dates, trained.required)
        except DataError as error:
            failures.append(error)
    if not tables:
        raise failures[0]
    if failures:
        notes.append(Note(f"{left_out:,} days are left out. {failures[0]}", "days left out", days=left_out))
    return Walk(pl.concat(tables), models, notes)


def _periods_of(
    trainer: Trainer, model: Model, span: tuple[dt.date, dt.date], every: str, since: dt.date
) -> list[tuple[dt.date, dt.date, dt.date]]:
    """The cutoff of each model of a walk, with the first and last day that it serves.

    A network that keeps learning also serves the days of a short history, if they are asked for or all that there is.
    """
    history = trainer.history
    least_days = len(history.dates(last=since)) + DAYS_FOR_A_PERIOD if model.learns else 0
    whole = [(opening_of(first, every), first, last) for first, last in periods(history, *span, every, least_days)]
    if not model.keeps_learning or (whole and span[0] == dt.date.min):
        return whole
    known = model.source_in(history).dates(since).to_list()
    days = history.dates(*span)
    if span[0] == dt.date.min:
        days = days.filter(days >= known[min(_DAYS_FOR_A_WALK, len(known) - 1)])
    groups = [(cutoff, list(own)) for cutoff, own in groupby(days, lambda day: learning_cutoff(known, day, every))]
    return [(cutoff, own[0], own[-1]) for cutoff, own in groups if cutoff]


def with_predictions(
    network: FittedMlp, history: History, quotes: pl.DataFrame, threads: int | None, watch: Watch
) -> pl.DataFrame:
    """The quotes with the network's vols beside them, worked out a year at a time."""
    years = quotes.with_columns(year=pl.col("date").dt.year()).partition_by("year", include_key=False)
    scored: list[pl.DataFrame] = []
    for year in years:
        watch.report("Scoring", len(scored), len(years))
        scored.append(year.hstack(network.predict(history, year, threads)))
    return pl.concat(scored)


def with_forecasts(
    trained: Trained, history: History, quotes: pl.DataFrame, threads: int, watch: Watch
) -> pl.DataFrame:
    """The quotes with any model's vols, which rest on none of their own day's."""
    if trained.network:
        return with_predictions(trained.network, history, quotes, threads, watch.quietly()).drop("outside")
    return _carried_over(trained, history, quotes, watch)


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
        days, day = day_index(quotes)
        outlook, tau = history.outlook(days, pooled=False), quotes["tau"].to_numpy()
        change = outlook.recent.chains.event_change(outlook.days.earlier[0][day], outlook.days.close[day], tau)
        vols = np.sqrt(np.maximum(vols**2 + change / tau, _LEAST_LEFT * vols**2))
    model_iv = pl.Series(np.where(np.isfinite(vols) & (vols > 0), vols, np.nan), nan_to_null=True)
    return quotes.with_columns(model_iv=model_iv, baseline_iv=pl.lit(None, pl.Float64), rolled=pl.lit(None, pl.Float64))


def with_recent_intervals(walked: Walk) -> Walk:
    """A walk whose model gave no 90% intervals, with some from its earlier errors, less the quotes not forecast."""
    if "model_low" in walked.table:
        return walked
    table, notes = walked.table.drop_nulls("model_iv"), walked.notes
    if table.is_empty():
        raise DataError("No day in that range has a previous one that could be fitted.", "Widen the dates.")
    if missed := walked.table["date"].n_unique() - table["date"].n_unique():
        words = f"Left out, for want of a fit on the day before: {counted(missed, 'day')}."
        notes = [*notes, Note(words, "days not forecast", days=missed)]
    dates, vol = table["date"].to_numpy(), pl.col("model_iv")
    errors = (table["iv"] / table["model_iv"]).log().abs().to_numpy()
    factor = pl.Series(np.exp(recent_bound(dates, dates, errors)), nan_to_null=True)
    return Walk(table.with_columns(model_low=vol / factor, model_high=vol * factor), walked.models, notes)
