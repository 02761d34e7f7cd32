"""A fitted model in use: what it was trained on, its surfaces, and what to know before trusting them."""

import datetime as dt
from dataclasses import dataclass, field, replace

import polars as pl

from volcli.core.errors import UsageError
from volcli.core.notes import Note, counted
from volcli.features.history import History
from volcli.market.clocked import on_the_clock
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.protocol import Fitted, Forecaster, Model
from volcli.models.training_set import CARRIED_OVER
from volcli.store.runs import Run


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
    is_clocked: bool = False
    """Whether the clock carries its vols from day to day."""
    calendar: pl.DataFrame | None = field(default=None, compare=False)
    """The events by which the clock gives its vols between expiries. It is None where the model gives its own."""

    @classmethod
    def of(cls, model: Model, history: History | None, fitted: Fitted | None = None) -> "Trained":
        """A model for the days of a history. One that learns nothing is its own `fitted`."""
        calendar = history.events if history and model.is_clocked and model.interpolates else None
        fitted = model if fitted is None else fitted
        return cls(model.name, fitted, history, is_clocked=model.is_clocked, calendar=calendar)

    @classmethod
    def of_run(cls, run: Run, history: History, loaded: tuple[Model, Fitted] | None = None) -> "Trained":
        """A run's model. `loaded` is what `run.load` gave, where the caller has that already."""
        (model, fitted), record = loaded or run.load(), run.record
        return replace(cls.of(model, history, fitted), first=record.trained_from, last=record.trained_until, run=run)

    @property
    def forecaster(self) -> Forecaster | None:
        """The fitted model, if it gives vols without the day's quotes."""
        return self.fitted if isinstance(self.fitted, Forecaster) else None

    @property
    def reads(self) -> str:
        """What its vols for a day rest on, when that day's quotes are kept from it."""
        if not self.forecaster:
            return CARRIED_OVER
        return self.run.record.reads if self.run else "earlier days' quotes, never the day's own"

    @property
    def required(self) -> list[str]:
        """The series without which it cannot serve a day."""
        return getattr(self.fitted, "required_series", [])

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
        if stale := self.stale_notes(pl.Series("date", [snapshot.date])):
            surface = replace(surface, notes=[*surface.notes, *stale])
        if self.run:
            return replace(surface, parameters=surface.parameters | {"run": self.run.name, "trained_until": self.last})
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
        if not (self.history and (optional := getattr(self.fitted, "optional_series", []))):
            return []
        notes = []
        for known in self.history.series_on(dates, optional).iter_columns():
            if len(stale := dates.filter(known.is_null())):
                name = known.name
                when = f"{stale[0]}" if len(stale) == 1 else f"{counted(len(stale), 'day')} from {stale[0]}"
                words = f"{name.upper()} is stale on {when}, so the model makes do without it."
                notes.append(Note(words, f"stale {name}", series=name, days=len(stale)))
        return notes

    def outside_notes(self, outside: pl.Series) -> list[Note]:
        """Notes on what lay beyond its training data, from its column `outside`."""
        counts, notes = dict(outside.drop_nulls().cast(pl.String).value_counts(sort=True).rows()), []
        for name, count in counts.items():
            if name == "contract":
                words = f"Beyond the terms or strikes that the model was trained on: {counted(count, 'contract')}."
            elif name == "previous day":
                words = "The model has no recent day of quotes to start from."
            else:
                what = getattr(self.fitted, "input_in_words", str)(name)
                words = f"The model has not seen a day like this one in {what}, so its own vols are less sure."
            notes.append(Note(words, f"unseen {name}", input=name, quotes=count))
        return notes


def missing_input_notes(surface: Surface) -> list[Note]:
    """The notes among a surface's on what its model had to do without: a series, or the previous day."""
    return [note for note in surface.notes if isinstance(note, Note) and note.facts.keys() & {"series", "input"}]
