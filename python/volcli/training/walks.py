"""Walking forward: each period is forecast by a model that was trained before it."""

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TypeVar

import numpy as np
import polars as pl

from volcli.core.errors import DataError, FitError
from volcli.core.notes import Note, counted
from volcli.core.units import Floats
from volcli.core.watch import Watch
from volcli.features.chains import Contracts, Outlook, days_of
from volcli.features.history import History
from volcli.models.grid import spot_moneyness
from volcli.models.mlp.intervals import recent_bound
from volcli.models.mlp.learning import DAYS_RECALLED
from volcli.models.mlp.model import FittedMlp
from volcli.models.protocol import Model
from volcli.training.retraining import DAYS_FOR_A_PERIOD, Trained, Trainer, learning_cutoff, opening_of, periods

_LEAST_LEFT = 0.1
"""The share of a variance that stays, however large the event that has passed."""
_DAYS_FOR_A_WALK = 9
"""The days of a short history that are not scored, unless they are asked for."""
_PERIODS_AT_ONCE = 3
"""The most periods that are worked on side by side, each of which holds its own quotes."""
_POLL_SECONDS = 0.1

T = TypeVar("T")
Period = tuple[dt.date, dt.date, dt.date]
"""The cutoff of a model, and the first and last day that it serves."""


@dataclass(frozen=True)
class Walk:
    """The scored periods of a walk."""

    table: pl.DataFrame
    models: int
    reads: str
    """What the last model's vols rest on."""
    notes: list[Note]


@dataclass(frozen=True)
class _Step:
    """What came of one period."""

    table: pl.DataFrame | None = None
    reads: str = ""
    notes: Sequence[Note] = ()
    days_left_out: int = 0
    failure: DataError | None = None


def walk(
    trainer: Trainer,
    model: Model,
    span: tuple[dt.date, dt.date],
    score: Callable[[Trained, pl.Series], pl.DataFrame],
    *,
    keep: Callable[[pl.DataFrame], pl.DataFrame] = lambda table: table,
    every: str = "year",
    window: int | None = None,
    task: str,
) -> Walk:
    """Scores each period's dates with the model trained on the days before, or on the last `window` years of them.

    `keep` is handed each period's table in turn, and returns what is to be held of it.
    """
    history = trainer.history
    if not (spans := _periods_of(trainer, model, span, every)):
        history.span(*span)
        raise DataError(
            f"No {every} in that range has enough days of quotes before it to train on.",
            "Choose later dates, or import earlier days.",
        )

    def scored(period: Period, watch: Watch) -> _Step:
        (opening, *days), since = period, None
        if window:
            since = max(model.since, opening.replace(year=opening.year - window, day=min(opening.day, 28)))
        dates = history.dates(*days)
        step = _Step(days_left_out=len(dates))
        try:
            trained = replace(trainer, watch=watch).before(model, opening, since)
            if len(served := dates.filter(history.market.cover(dates.to_numpy(), trained.required))):
                step = _Step(
                    score(trained, served), trained.reads, trained.stale_notes(served), len(dates) - len(served)
                )
            history.market.require(dates.to_numpy(), trained.required)
        except DataError as error:
            return replace(step, failure=error)
        return step

    # Learning day by day is one thread's work, so the other cores take other periods.
    at_once = min(trainer.threads, _PERIODS_AT_ONCE, len(spans)) if model.keeps_learning else 1
    steps: list[_Step] = []
    trainer.watch.report(task, 0, len(spans))
    for step in _in_order(scored, spans, at_once, trainer.watch):
        steps.append(step if step.table is None else replace(step, table=keep(step.table)))
        trainer.watch.report(task, len(steps), len(spans))
    tables, failures = (
        [step.table for step in steps if step.table is not None],
        [step.failure for step in steps if step.failure],
    )
    if not tables:
        raise failures[0]
    notes = [note for step in steps for note in step.notes]
    if failures:
        left_out = sum(step.days_left_out for step in steps)
        notes.append(Note(f"{left_out:,} days are left out. {failures[0]}", "days left out", days=left_out))
    return Walk(pl.concat(tables), len(tables), [step.reads for step in steps if step.reads][-1], notes)


def _in_order(job: Callable[[Period, Watch], T], spans: list[Period], at_once: int, watch: Watch) -> Iterator[T]:
    """Each period's result. Whatever ends the walk also stops the periods that are being worked on."""
    if at_once == 1:
        yield from (job(period, watch.quietly()) for period in spans)
        return
    inner = Watch()
    with ThreadPoolExecutor(at_once) as pool:
        try:
            pending = [pool.submit(job, period, inner) for period in spans]
            while pending:
                while wait(pending[:1], _POLL_SECONDS).not_done:
                    watch.check()
                yield pending.pop(0).result()
        finally:
            inner.cancel.set()
            pool.shutdown(cancel_futures=True)


def _periods_of(trainer: Trainer, model: Model, span: tuple[dt.date, dt.date], every: str) -> list[Period]:
    """The periods of a walk.

    A network that keeps learning also serves the days of a short history, if they are asked for or all that there is.
    """
    history, since = trainer.history, model.since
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
        change, tau = Outlook.of(history, days_of(quotes)).event_changes(Contracts.of(quotes)), quotes["tau"].to_numpy()
        vols = np.sqrt(np.maximum(vols**2 + change / tau, _LEAST_LEFT * vols**2))
    model_iv = pl.Series(np.where(np.isfinite(vols) & (vols > 0), vols, np.nan), nan_to_null=True)
    return quotes.with_columns(model_iv=model_iv)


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
        words = f"Left out, with no fit on the day before: {counted(self._days_missed, 'day')}."
        return [Note(words, "days not forecast", days=self._days_missed)]
