"""Which model serves which day: one that has seen only earlier days, and is trained once, when first needed."""

import datetime as dt
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from volcli.core.checks import DateLike
from volcli.core.errors import DataError, StoreError
from volcli.core.machine import thread_count
from volcli.core.units import ONE_DAY
from volcli.core.watch import Watch
from volcli.features.history import LONGEST_MEMORY, History
from volcli.market.filters import FilterOptions
from volcli.market.snapshot import Snapshot
from volcli.models.protocol import Learning, Model, ModelLike, ModelOptions
from volcli.models.registry import models_for
from volcli.models.training_set import fitted_to
from volcli.store.checkpoints import StoredCheckpoints
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of
from volcli.store.runs import Run, find_run, run_for
from volcli.training.trained import Trained

PERIODS = {"year": "1y", "month": "1mo"}
DAYS_FOR_A_PERIOD = 60
"""The days that a model needs before it, if it is to last a month or a year."""
_DAYS_FOR_A_DAY = 2
_YEARS_OF_HISTORY = 4
_DAYS_FOR_A_YEARLY_MODEL = 200
DateRange = tuple[dt.date, dt.date]


def opening_of(date: dt.date, every: str) -> dt.date:
    """The first day of the date's year or month."""
    return date.replace(day=1, month=1 if every == "year" else date.month)


def periods(history: History, first: dt.date, last: dt.date, every: str, least_days: int = 0) -> list[DateRange]:
    """The first and last day in the range of each year or month that has enough days before it."""
    days = history.counts().with_row_index().with_columns(period=pl.col("date").dt.truncate(PERIODS[every]))
    days = days.filter(pl.min("index").over("period") >= least_days).filter(pl.col("date").is_between(first, last))
    spans = days.group_by("period", maintain_order=True).agg(first=pl.min("date"), last=pl.max("date"))
    return spans.drop("period").rows()


def learning_cutoff(dates: Sequence[dt.date], date: dt.date, every: str = "year") -> dt.date | None:
    """The day before which a network that keeps learning is trained, or None where there are too few days.

    It is the start of the period. While the history is short, the network is trained anew each time that has grown by
    half. The days from the cutoff on are learned one by one.
    """
    earlier, opening, days = bisect_left(dates, date), opening_of(date, every), _DAYS_FOR_A_DAY
    if bisect_left(dates, opening) >= DAYS_FOR_A_PERIOD:
        return opening
    while days + days // 2 <= earlier:
        days += days // 2
    return dates[days - 1] + ONE_DAY if earlier >= days else None


def yearly_window(history: History, date: dt.date) -> tuple[dt.date, dt.date | None]:
    """The cutoff and the first day of a fit's training: the four years before the date's, or all days before it."""
    new_year = opening_of(date, "year")
    start = new_year.replace(year=new_year.year - _YEARS_OF_HISTORY)
    if len(history.dates(start, new_year - ONE_DAY)) >= _DAYS_FOR_A_YEARLY_MODEL:
        return new_year, start
    return date, None


@dataclass(frozen=True)
class Trainer:
    """What trains a command's models on the days of one history."""

    history: History
    purpose: str
    """The command, which its runs are marked with."""
    threads: int
    watch: Watch

    def before(self, model: Model, cutoff: dt.date, since: dt.date | None = None) -> Trained:
        """The model, trained on the days from `since` up to the cutoff, or loaded if that was done before."""
        history = self.history
        if not model.learns:
            return Trained.of(model, history)
        source = model.source_in(history)
        if not len(dates := source.dates(last=cutoff - ONE_DAY)):
            raise DataError(
                f"Data set {history.name!r} has no days before {cutoff} to train {model.name} on.",
                "Import earlier days, or choose a later date.",
            )
        earlier = source.between(dt.date.min, dates[-1])
        if not (run := run_for(model, since, earlier.fingerprint())):
            earlier = earlier.between(max(since or dt.date.min, model.since), dates[-1])
            trained = Trained.of(model, history, fitted_to(model, earlier))
            return replace(trained, first=next(iter(earlier.dates()), None), last=dates[-1])
        if run.is_finished:
            try:
                return Trained.of_run(run, history, run.load(type(model)))
            except StoreError:
                # It is only a copy of what training gives, so a damaged one is trained again.
                run.remove()
                run = Run(run.name)
        self.watch.report("Preparing the quotes")
        training_set = model.training_set(earlier, since, self.threads, is_scored=False)
        from volcli.training.trainer import train_run  # Most calls train nothing, and are spared loading it.

        train_run(run, training_set, self.purpose, self.threads, self.watch)
        return Trained.of_run(run, history, run.load(type(model)))

    def cutoffs(self, model: Model, dates: Sequence[dt.date], every: str | None = None) -> list[dt.date | None]:
        """The day before which the screen's model for each date is trained, or None without enough recent days.

        A model that does not keep learning is trained every month, and while the history is short, every day.
        """
        own = self.history.dates().to_list()
        pool = model.source_in(self.history).dates().to_list()

        def cutoff(date: dt.date) -> dt.date | None:
            earlier = bisect_left(own, date)
            if not earlier or date - own[earlier - 1] > LONGEST_MEMORY:
                return None
            if model.keeps_learning:
                return learning_cutoff(pool, date, every or "year")
            openings = (opening_of(date, period) for period in (every or "month", "month"))
            fallback = date if earlier >= _DAYS_FOR_A_DAY else None
            return next((opening for opening in openings if bisect_left(own, opening) >= DAYS_FOR_A_PERIOD), fallback)

        return list(map(cutoff, dates))

    def for_day(self, model: Model, cutoff: dt.date, date: dt.date, since: dt.date | None = None) -> Trained:
        """The trained model that serves one day."""
        return self.up_to(self.before(model, cutoff, since), date)

    def for_screen(self, model: Model, date: dt.date) -> Trained:
        """A model that was asked to screen a day. Where it has no cutoff, it learns from all the days before."""
        [cutoff] = self.cutoffs(model, [date])
        return self.for_day(model, cutoff or date, date)

    def up_to(self, trained: Trained, date: dt.date) -> Trained:
        """The model once it has learned the days before the date. The store remembers how far it has come."""
        if not (trained.run and isinstance(trained.fitted, Learning)):
            return trained
        last = trained.fitted.catch_up(self.history, date, StoredCheckpoints(trained.run.folder), self.threads)
        return replace(trained, last=last or trained.last)

    def named(self, run: str, date: dt.date) -> Trained:
        """A stored run, if it has seen nothing from the date on."""
        stored = find_run(run)
        if stored.record.trained_until >= date:
            raise DataError(
                f"Run {stored.name} has seen quotes up to {stored.record.trained_until}, so it cannot judge {date}.",
                f"Leave out `run`, or train one with `until={date - ONE_DAY}`.",
            )
        return self.up_to(Trained.of_run(stored, self.history), date)


def day_and_model(
    dataset: Dataset,
    when: DateLike,
    model: ModelLike,
    options: ModelOptions | None,
    threads: int | None,
    watch: Watch,
    days: FilterOptions | None = None,
    *,
    job_draws: bool = False,
) -> tuple[Snapshot, Trained]:
    """A snapshot, and the model that fits it.

    One that learns has done so from earlier days, and is shown quotes of the same kind. Others get every sound quote.
    """
    threads = thread_count(threads)
    [chosen] = models_for([model], options, threads, watch, job_draws=job_draws)
    filters = dataset.filters if chosen.learns else dataset.filters.every_sound_quote()
    day = dataset.through((days or FilterOptions()).applied_to(filters)).snapshot(when)
    history = history_of(dataset, day)
    if not chosen.learns:
        return day, Trained.of(chosen, history)
    cutoff, since = yearly_window(history, day.date)
    return day, Trainer(history.before(day), "fit", threads, watch).for_day(chosen, cutoff, day.date, since)
