"""A network's run, epoch by epoch."""

import datetime as dt
from dataclasses import replace
from functools import cached_property

import polars as pl

from volcli.core.checks import date_range
from volcli.core.errors import DataError
from volcli.core.machine import thread_count
from volcli.core.memo import Memo
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.mlp.inputs import DayStates, Encoded, encode
from volcli.models.mlp.model import FittedMlp, MlpShape, recipe_from_json
from volcli.models.mlp.plugin import Mlp, recorded_spec
from volcli.models.mlp.training import split_of
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of
from volcli.store.runs import Run, all_runs, run_for
from volcli.training.trainer import train_run
from volcli.training.vol_errors import by_region


class Replay:
    """A run's stored epochs. The market's state is worked out once, so that stepping through them is quick.

    `position` counts the stored epochs.
    """

    def __init__(self, name: str) -> None:
        self.run = Run(name)
        self.record = self.run.record
        if not self.record.has_snapshots:
            raise DataError(f"Run {name} is of {self.record.model}, which has no epochs to replay.", "Choose another.")
        self.spec = recorded_spec(self.record.options)
        self.dataset = Dataset(self.record.dataset, self.record.shown_symbol, self.record.filters)
        self._recipe = recipe_from_json(self.record.layout["recipe"])
        self._own = history_of(self.dataset, pooled_with=self.record.pool)
        self._history = self._own.pooled() if self.record.pool else self._own
        self._states = Memo[DayStates]()

    def epochs(self) -> list[int]:
        """The epochs whose weights are stored so far."""
        if not (epochs := self.run.snapshot_epochs()):
            status = self.run.status()
            step = "Wait a moment, or choose another." if status == "running" else "Choose another."
            raise DataError(f"Run {self.run.name} is {status}, and has not finished an epoch.", step)
        return epochs

    def use_of(self, date: dt.date) -> str | None:
        """What the run read any of a day's quotes for: `training`, `validation` or nothing."""
        day = self._days.filter(date=date)
        if day["train"].sum():
            return "training"
        return "validation" if day["validation"].sum() else None

    @cached_property
    def _days(self) -> pl.DataFrame:
        return self.run.days()

    def surface(self, day: Snapshot, position: int) -> Surface:
        """The day's surface, as the network had it then."""
        state = self._states.get(
            day.date, lambda: self._recipe.states(self._own, pl.DataFrame({"date": [day.date], "spot": [day.spot]}))
        )
        return Surface.of(day, MlpShape(self._network(position), state, day.spot, day.carry))

    def regions(self, position: int) -> pl.DataFrame:
        """Errors on the validation part."""
        quotes, encoded = self._validation
        return by_region(quotes.with_columns(model_iv=self._network(position).vols(encoded, threads=1)))

    def _network(self, position: int) -> FittedMlp:
        """The ensemble as it was then, without error bars."""
        return FittedMlp(self._recipe, self.spec.network(self.record.layout["inputs"]), self.run.snapshot(position))

    @cached_property
    def _validation(self) -> tuple[pl.DataFrame, Encoded]:
        if not self.record.is_unchanged(self._history):
            raise DataError(
                f"Data set {self.dataset.name!r} has changed since run {self.run.name} was trained.", "Train it again."
            )
        split, history = split_of(self._history, self.spec)
        quotes = history.take(split.first, split.last, split.validation)
        return quotes, encode(self._recipe, history, quotes)

    def variant(self, arch: str, act: str, watch: Watch = UNWATCHED) -> str:
        """The run that differs from this one only in shape and activation. Failing one, a helper is trained."""
        model = Mlp(replace(self.spec, arch=arch, act=act).completed())
        for other in all_runs():
            if other.name.startswith(f"{model.run_label()}-") and other.is_finished and self._is_of(other, model):
                return other.name
        # The purpose is in the name, or a later sweep would take this hidden run for one of its own.
        read = self._history.between(*date_range(None, self.record.until))
        run, threads = run_for(model, read.fingerprint(), "tui"), thread_count()
        assert run
        watch.report("Preparing the quotes")
        train_run(run, model.training_set(self._history, None, threads, is_scored=True), "tui", threads, watch)
        return run.name

    def _is_of(self, run: Run, model: Mlp) -> bool:
        """Whether a run trained that network on this one's quotes."""
        record = run.record
        is_alike = (record.model, record.fingerprint) == (model.name, self.record.fingerprint)
        return is_alike and recorded_spec(record.options) == model.spec
