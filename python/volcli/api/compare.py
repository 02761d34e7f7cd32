"""`compare`: a fair contest, in which every model is scored on the same hidden quotes."""

import datetime as dt
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice

import polars as pl

from volcli.analysis.hiding import AT_RANDOM, HIDING
from volcli.analysis.tally import Score, Tally, results_on
from volcli.api.data import open_dataset
from volcli.api.result import FromData, origin, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike, date_range, one_of
from volcli.core.errors import DataError, warn_of_no_effect
from volcli.core.machine import thread_count
from volcli.core.notes import Note
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import History
from volcli.market.filters import FilterOptions
from volcli.models.heston import Heston, HestonSlices
from volcli.models.protocol import Model, ModelLike, ModelOptions
from volcli.models.registry import models_for
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of
from volcli.studies.heston_reading import Reading, read_heston
from volcli.training.retraining import Trainer, periods, yearly_window

_SCORED_SHARE = 0.2
_DAYS_AT_ONCE = 16


@dataclass(frozen=True)
class Comparison(FromData):
    """Each model's errors, in vol points."""

    hide: str
    """The quotes that were hidden from the fit and scored: `none`, `half`, `expiry` or `nine`."""
    first: dt.date
    """The first day."""
    last: dt.date
    """The last day."""
    days: int
    """The number of days that were compared."""
    models: dict[str, Score]
    """Each model's errors, failures and arbitrage."""
    by_maturity: pl.DataFrame
    """The errors by time to expiry."""
    by_moneyness: pl.DataFrame
    """The errors by rank among the strikes of an expiry, from 1 for the lowest."""
    heston_reading: Reading | None
    """What Heston's parameters say about the market, if it was compared."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""
    table: pl.DataFrame = unlisted()
    """Each model's errors on each day."""
    worst: dict[str, pl.DataFrame] = unlisted()
    """The quotes and vols of each model's worst day."""


def compare(
    models: Sequence[ModelLike] | ModelLike | None = None,
    options: ModelOptions | None = None,
    *,
    hide: str = defaults.COMPARE_HIDE,
    first: DateLike | None = None,
    last: DateLike | None = None,
    retrain: str = defaults.COMPARE_RETRAIN,
    data: str | None = None,
    symbol: str | None = None,
    filters: FilterOptions | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Comparison:
    """Scores models, by name, class or instance, on the same hidden quotes: by default, of the last fifth of the days.

    Those that learn do so from earlier days: `yearly` from the four years before, or `once` from all before the first.
    """
    hide, retrain = one_of("hide", hide, HIDING), one_of("retrain", retrain, ("yearly", "once"))
    threads, seed = thread_count(threads), options.seed if options else 0
    entrants = _entrants(models or defaults.COMPARE_MODELS, options, hide, threads, watch)
    if retrain != defaults.COMPARE_RETRAIN and not any(model.learns for model in entrants.values()):
        warn_of_no_effect("retrain", "none of the models learns from earlier days")
    dataset = open_dataset(data, watch, symbol=symbol, filters=filters)
    history, dates = history_of(dataset), dataset.dates(*dataset.span(*date_range(first, last)))
    dates = dates[int((1 - _SCORED_SHARE) * len(dates)) :] if first is None else dates
    spans = periods(history, dates[0], dates[-1], "year") if retrain == "yearly" else [(dates[0], dates[-1])]
    trainer, tallies = Trainer(history, "fit", threads, watch), {name: Tally(name) for name in entrants}
    notes, done = [], 0
    with ThreadPoolExecutor(threads) as pool:
        for start, end in spans:
            cutoff, since = yearly_window(history, start) if retrain == "yearly" else (start, None)
            trained = {}
            for name in list(tallies):
                try:
                    trained[name] = trainer.for_day(entrants[name], cutoff, start, since)
                except DataError as error:
                    if models:
                        raise
                    del tallies[name]
                    notes.append(Note(f"Left out: {error.cause}", "model left out", model=name))
            days = history.snapshots(start, end)
            while batch := list(islice(days, _DAYS_AT_ONCE)):
                for results in pool.map(partial(results_on, trained, hide, seed), batch):
                    for name, result in results.items():
                        tallies[name].add(*result)
                    watch.report("Fitting days", done := done + 1, len(dates))
    return _conclude(dataset, history, dates, hide, {name: entrants[name] for name in tallies}, tallies, notes)


def _entrants(
    wanted: Sequence[ModelLike] | ModelLike, options: ModelOptions | None, hide: str, threads: int, watch: Watch
) -> dict[str, Model]:
    """The models by name, with a number after a name that is taken. Days share the cores, so only training has all."""
    listed = list(wanted) if isinstance(wanted, Sequence) and not isinstance(wanted, str) else [wanted]
    listed = [model for position, model in enumerate(listed) if model not in listed[:position]]
    entrants: dict[str, Model] = {}
    versions = (models_for(listed, options, cores, watch, job_draws=hide in AT_RANDOM) for cores in (1, threads))
    for alone, shared in zip(*versions, strict=True):
        model = shared if shared.learns else alone
        if namesakes := sum(other.name == model.name for other in entrants.values()):
            entrants[f"{model.name} {namesakes + 1}"] = model
        else:
            entrants[model.name] = model
    return entrants


def _conclude(
    dataset: Dataset,
    history: History,
    dates: list[dt.date],
    hide: str,
    models: dict[str, Model],
    tallies: dict[str, Tally],
    notes: list[Note],
) -> Comparison:
    scores = {name: tally.score() for name, tally in tallies.items()}
    for name, score in scores.items():
        if score.failed_days:
            words = f"{name} failed on {score.failed_days:,} of {len(dates):,} days, which are left out of its errors."
            notes.append(Note(words, "failed days", model=name, days=score.failed_days))
    notes += [Note(f"{name} {model.caveat}.", "caveat", model=name) for name, model in models.items() if model.caveat]
    with_heston = any(isinstance(model, Heston | HestonSlices) for model in models.values())
    reading = read_heston(history, dataset.snapshot(dates[-1])) if with_heston else None
    return Comparison(
        **origin(dataset),
        hide=hide,
        first=dates[0],
        last=dates[-1],
        days=len(dates),
        models=scores,
        by_maturity=pl.concat(tally.by_term() for tally in tallies.values()),
        by_moneyness=pl.concat(tally.by_rank() for tally in tallies.values()),
        heston_reading=reading,
        notes=notes + (reading.notes() if reading else []),
        table=pl.concat(tally.by_day() for tally in tallies.values()),
        worst={name: tally.worst for name, tally in tallies.items() if tally.worst is not None},
    )
