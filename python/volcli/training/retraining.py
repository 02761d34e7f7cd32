"""Which model serves which day: one that has seen only earlier days, and is trained once, when first needed."""

import datetime as dt
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from volcli.core.errors import DataError, UsageError
from volcli.core.notes import Note, counted
from volcli.core.watch import Watch
from volcli.features.history import LONGEST_MEMORY, ONE_DAY, History
from volcli.market.clocked import on_the_clock
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.mlp.learning import recalled
from volcli.models.mlp.model import FittedMlp
from volcli.models.mlp.training import Mlp
from volcli.models.protocol import Fitted, Forecaster, Model
from volcli.store.models import train_once
from volcli.store.runs import Run, find_run, run_for
from volcli.training.trainer import TrainingSet

PERIODS = {"year": "1y", "month": "1mo"}
DAYS_FOR_A_PERIOD = 60
"""The days that a model needs before it, if it is to last a month or a year."""
_DAYS_FOR_A_DAY = 2
_YEARS_OF_HISTORY = 4
_DAYS_FOR_A_YEARLY_MODEL = 200
_INPUTS = {
    "level": "the level of vol",
    "term": "the slope of vols from one month to three",
    "near": "the slope of vols from nine days to a month",
    "far": "the slope of vols from three months to six",
    "skew": "the skew",
    "literal": "the skew",
    "realized": "realized vol",
    "move": "the spot's move",
    "atm_30": "the level of vol",
    "slope_10y_2y": "the slope of the yield curve",
    "slope_10y_3m": "the slope of the yield curve",
}
"""A network's inputs in a trader's words. Any other is a series, and goes by its own name."""

DateRange = tuple[dt.date, dt.date]


@dataclass(frozen=True)
class Trained:
    """A fitted model, with what it was trained on."""

    name: str
    fitted: Fitted
    history: History | None = None
    """The days among which it is used. Each calibration is handed only those before its own."""
    first: dt.date | None = None
    last: dt.date | None = None
    """The last day that it learned from, or None if it learns nothing."""
    run: Run | None = None
    network: FittedMlp | None = None
    """The run's network, which gives vols without the day's quotes."""
    is_clocked: bool = False
    """Whether the clock carries its vols from day to day."""
    calendar: pl.DataFrame | None = field(default=None, compare=False)
    """The events by which the clock gives its vols between expiries. It is None where the model gives its own."""

    @classmethod
    def of_run(cls, run: Run, history: History) -> "Trained":
        network, record = run.network(), run.record
        first = dt.date.fromisoformat(str(record.parts["train"].first if record.spec.most_days else record.spec.since))
        is_clocked = record.spec.recipe != "classic"
        return cls(
            "mlp",
            network.following(history),
            history,
            first,
            record.trained_until,
            run,
            network,
            is_clocked,
            history.events if is_clocked else None,
        )

    @classmethod
    def as_it_is(cls, model: Model, history: History | None = None) -> "Trained":
        """A model that learns nothing."""
        return cls(model.name, model, history, **_clock_of(model, history))

    @property
    def forecaster(self) -> Forecaster | None:
        """The fitted model, if it gives vols without the day's quotes."""
        return self.fitted if isinstance(self.fitted, Forecaster) else None

    @property
    def reads(self) -> str:
        """What its vols for a day rest on, when that day's quotes are kept from it."""
        if self.run:
            return self.run.record.reads
        if self.forecaster:
            return "earlier days' quotes, never the day's own"
        return "the previous day's quotes, whose surface is read at the same strike over spot and term"

    @property
    def required(self) -> list[str]:
        """The series without which it cannot serve a day."""
        return self.network.recipe.required if self.network else []

    def calibrate(self, snapshot: Snapshot) -> Surface:
        fitted = self.fitted
        if self.history and hasattr(fitted, "following"):
            fitted = fitted.following(self.history.before(snapshot))
        surface = fitted.calibrate(snapshot)
        if not isinstance(surface, Surface):
            raise UsageError(
                f"{self.name}'s calibrate returned a {type(surface).__name__}.",
                "Return Surface.of(snapshot, shape) or Surface.through(snapshot, points).",
            )
        if self.calendar is not None:
            surface = on_the_clock(surface, snapshot, self.calendar)
        if self.run:
            return replace(surface, parameters={"run": self.run.name, "trained_until": self.last})
        return surface

    def transfer_notes(self) -> list[Note]:
        """What to know before trusting a run on these days."""
        if not (self.run and self.history):
            return []
        record = self.run.record
        if not record.is_of_the_market(self.history):
            source = "simulated data" if record.simulated else record.symbol or "another underlying"
            return [Note(f"The run was trained on {source}, in data set {record.dataset!r}.", "other market")]
        if self.history.name == record.dataset and not record.is_unchanged(self.history):
            return [Note("The data set's quotes have changed since the run was trained.", "changed quotes")]
        return []

    def stale_notes(self, dates: pl.Series) -> list[Note]:
        """Notes on the optional series that are stale on some of these days."""
        if not (self.network and self.history):
            return []
        notes = []
        for known in self.history.series_on(dates, self.network.recipe.optional).iter_columns():
            if len(stale := dates.filter(known.is_null())):
                name = known.name
                when = f"{stale[0]}" if len(stale) == 1 else f"{counted(len(stale), 'day')} from {stale[0]}"
                words = f"{name.upper()} is stale on {when}, so the model makes do without it."
                notes.append(Note(words, f"stale {name}", series=name, days=len(stale)))
        return notes


def _clock_of(model: Model, history: History | None) -> dict[str, Any]:
    """How far a model follows the clock. One that is set to be `classic` stays as it was published."""
    is_clocked = not getattr(model, "classic", False)
    calendar = history.events if history and is_clocked and model.interpolates else None
    return {"is_clocked": is_clocked, "calendar": calendar}


def outside_notes(outside: pl.Series) -> list[Note]:
    """Notes on what lay beyond a network's training data, from its column `outside`."""
    counts, notes = dict(outside.drop_nulls().cast(pl.String).value_counts(sort=True).rows()), []
    for name, count in counts.items():
        if name == "contract":
            words = f"Beyond the terms or strikes that the model was trained on: {counted(count, 'contract')}."
        elif name == "previous day":
            words = "The model has no recent day of quotes to start from."
        else:
            what = _INPUTS.get(plain := name.removesuffix(" change"), plain.upper())
            what = what if plain == name else f"the change in {what}"
            words = f"The model has not seen a day like this one in {what}, so its own vols are less sure."
        notes.append(Note(words, f"unseen {name}", input=name, quotes=count))
    return notes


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
            return Trained.as_it_is(model, history)
        source = model.source_in(history)
        if not len(dates := source.dates(last=cutoff - ONE_DAY)):
            raise DataError(
                f"Data set {history.name!r} has no days before {cutoff} to train {model.name} on.",
                "Import earlier days, or choose a later date.",
            )
        if not isinstance(model, Mlp):
            earlier = history.between(since or dt.date.min, dates[-1])
            first = next(iter(earlier.dates()), None)
            return Trained(
                model.name, train_once(model, earlier), history, first, dates[-1], **_clock_of(model, history)
            )
        # The network is stored as a run, which also logs its epochs.
        spec = replace(model.spec, since=since or model.spec.since).for_later_use(dates)
        earlier = source.between(dt.date.min, dates[-1])
        run = run_for(spec, earlier.fingerprint())
        if not run.is_finished:
            TrainingSet(earlier, spec, self.threads, self.watch).run(run, spec, self.purpose, self.threads, self.watch)
        return Trained.of_run(run, history)

    def cutoffs(self, model: Model, dates: Sequence[dt.date], every: str | None = None) -> list[dt.date | None]:
        """For each date, the day before which the screen's model is trained, or None without enough recent days.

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

    def up_to(self, trained: Trained, date: dt.date) -> Trained:
        """The model once it has learned the days before the date. The store remembers how far it has come."""
        network, run = trained.network, trained.run
        if not (network and run and network.learned and network.learned.until < date):
            return trained
        reading = network.reading(self.history)
        if not network.reached(self.history, date) and (stored := run.learned(network, reading, date)):
            network.resume(self.history, *stored)
        learner = network.learner(self.history, date, date, self.threads)
        if (state := learner.before(date)).until > learner.stored_until:
            run.keep_learned(state, recalled(learner.record, date, date), reading)
            learner.stored_until = state.until
        return replace(trained, last=state.until)

    def named(self, run: str, date: dt.date) -> Trained:
        """A stored run, if it has seen nothing from the date on."""
        stored = find_run(run)
        if stored.record.trained_until >= date:
            raise DataError(
                f"Run {stored.name} has seen quotes up to {stored.record.trained_until}, so it cannot judge {date}.",
                f"Leave out `run`, or train one with `until={date - ONE_DAY}`.",
            )
        return self.up_to(Trained.of_run(stored, self.history), date)
