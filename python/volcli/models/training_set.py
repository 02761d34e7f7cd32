"""A training set: a model with the days that one run of it learns from and is scored on."""

import datetime as dt
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from volcli.core.errors import UsageError
from volcli.core.watch import Watch
from volcli.features.history import History
from volcli.features.splits import Split, make_split
from volcli.models.fitting import Epoch, Fitter

if TYPE_CHECKING:
    from volcli.models.protocol import Fitted, Model

SUPPLIED = ("threads", "watch")
"""The options that a call supplies, and that have no bearing on what is learned."""
CARRIED_OVER = "the previous day's quotes, whose surface is read at the same strike over spot and term"
"""What the forecasts of a model that calibrates rest on."""


@dataclass(frozen=True)
class Outcome:
    """A fitted model, with the time that fitting took."""

    fitted: "Fitted"
    seconds: float
    scored: dict[str, pl.DataFrame] = field(default_factory=dict)
    """The quotes of `train` and `validation` with their `model_iv`, if training gave those."""
    baselines: pl.DataFrame = field(default_factory=pl.DataFrame)
    """Other forecasts of those validation quotes, a column for each."""


@dataclass(frozen=True)
class TrainingSet:
    """A model, and a history's quotes in parts. A model that has other splits or logs its epochs has a subclass."""

    model: "Model"
    history: History
    split: Split

    @classmethod
    def by_time(cls, model: "Model", history: History, since: dt.date | None, *, is_scored: bool) -> "TrainingSet":
        """The days from `since` on, of which the last validate and test if it `is_scored`."""
        first, last = history.span(max(since or dt.date.min, model.since), history.last)
        counts = history.counts(first, last)
        rows = np.arange(int(counts["kept"].sum()))
        if is_scored:
            return cls(model, history, make_split("time", counts, 0, (len(rows), len(rows))))
        return cls(model, history, Split("time", first, last, rows, rows[:0], rows[:0]))

    def facts(self) -> dict[str, Any]:
        """The fields of a run's record that only the model knows."""
        names = self.model.option_names()
        options = {name: value for name, value in attributes_of(self.model).items() if name in names}
        shown = options_set(options)
        seed = shown.pop("seed") if isinstance(shown.get("seed"), int) else None
        words = ", ".join(f"{name} {value}" for name, value in shown.items())
        return {"options": options, "listed": {"options": words, "seed": seed}, "reads": CARRIED_OVER}

    def fit(self, threads: int, watch: Watch, on_epochs: Callable[[list[Epoch]], object] = lambda _: None) -> Outcome:
        """The model fitted to the training part, which is all that it is shown. It logs no epochs."""
        counts, start = self.history.counts(self.split.first, self.split.last), time.perf_counter()
        last = counts.filter(pl.col("kept").cum_sum() <= len(self.split.train))["date"][-1]
        watch.report(f"Training {self.model.name}")
        return Outcome(fitted_to(self.model, self.history.between(self.split.first, last)), time.perf_counter() - start)

    def can_serve(self, model: "Model") -> bool:
        """Whether the same data serve another model of a sweep."""
        return model.since == self.model.since

    def fitted_by(self, fitter: Fitter) -> "TrainingSet":
        """The same set, whose networks are fitted by a function that stands in for the usual one."""
        return self

    def unweighted(self) -> "TrainingSet | None":
        """Its twin with the same weight on every quote, if it gives some more."""
        return None


def options_set(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are worth showing: those that are neither None nor False."""
    return {name: value for name, value in options.items() if value is not None and value is not False}


def attributes_of(model: object) -> dict[str, Any]:
    """A model's attributes, but for those that a call supplies."""
    return {name: value for name, value in vars(model).items() if name not in SUPPLIED}


def fitted_to(model: "Model", history: History) -> "Fitted":
    """The model, trained on a history."""
    fitted = model.train(history)
    if not hasattr(fitted, "calibrate"):
        raise UsageError(f"{model.name}'s train returned {fitted!r}.", "Return an object that has a calibrate method.")
    return fitted
