"""A run, epoch by epoch."""

import datetime as dt
from dataclasses import replace
from functools import cached_property

import polars as pl

from volcli.analysis.metrics import by_region
from volcli.api.run_names import data_key, name_prefix, run_for
from volcli.api.training import TrainingSet
from volcli.core.checks import date_range
from volcli.core.errors import DataError
from volcli.core.machine import thread_count
from volcli.core.memo import Memo
from volcli.core.units import Floats
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import Past
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Fit, Surface
from volcli.models.mlp.daily import points_on
from volcli.models.mlp.inputs import Encoded
from volcli.models.mlp.model import encode
from volcli.models.mlp.preparation import split_of
from volcli.store.datasets import Dataset
from volcli.store.model_file import recipe_from_json
from volcli.store.runs import Run, all_runs


class Replay:
    """Inputs are worked out once, so that stepping through epochs costs only the network.

    `position` counts snapshots.
    """

    def __init__(self, name: str) -> None:
        self.run = Run(name)
        self.record = self.run.record
        self.dataset = Dataset(self.record.dataset)
        self._recipe, self._past = recipe_from_json(self.record.recipe), Past(self.dataset)
        self._grids = Memo[Encoded]()

    def epochs(self) -> list[int]:
        """Those with a snapshot, so far."""
        if not (epochs := self.run.snapshot_epochs()):
            status = self.run.status()
            step = "Wait a moment, or choose another." if status == "running" else "Choose another."
            raise DataError(f"Run {self.run.name} is {status}, and has not finished an epoch.", step)
        return epochs

    def use_of(self, date: dt.date) -> str | None:
        """`training` or `validation`, if the run read any of that day's quotes for it."""
        day = self._days.filter(date=date)
        return "training" if day["train"].sum() else "validation" if day["validation"].sum() else None

    @cached_property
    def _days(self) -> pl.DataFrame:
        return self.run.days()

    def surface(self, day: Snapshot, position: int) -> Surface:
        model = self.run.snapshot(position)

        def iv(k: Floats, tau: Floats) -> Floats:
            key = day.date, k.tobytes(), tau.tobytes()
            return model.vols(
                self._grids.get(key, lambda: self._recipe.encode(self._past, points_on(day, k, tau))), threads=1
            )

        return Fit(iv)

    def regions(self, position: int) -> pl.DataFrame:
        """Errors on the validation part."""
        quotes, encoded = self._validation
        return by_region(quotes.with_columns(model_iv=self.run.snapshot(position).vols(encoded, threads=1)))

    @cached_property
    def _validation(self) -> tuple[pl.DataFrame, Encoded]:
        if not self.record.is_unchanged(self.dataset):
            raise DataError(
                f"Data set {self.dataset.name!r} has changed since run {self.run.name} was trained.", "Train it again."
            )
        split, past = split_of(self.dataset, self.record.spec)
        quotes = past.take(split.first, split.last, split.validation)
        return quotes, encode(self._recipe, past, quotes)

    def variant(self, arch: str, act: str, watch: Watch = UNWATCHED) -> str:
        """The run that differs from this one only in shape and activation. Failing one, a helper is trained."""
        spec = replace(self.record.spec, arch=arch, act=act).completed()
        for other in all_runs():
            if (
                other.name.startswith(name_prefix(spec))
                and other.is_finished
                and (other.record.spec, other.record.fingerprint) == (spec, self.record.fingerprint)
            ):
                return other.name
        # The purpose is in the name, or a later sweep would take this hidden run for one of its own.
        run, threads = run_for(spec, data_key(self._past, date_range(None, spec.until)[1]), "tui"), thread_count()
        TrainingSet(self.dataset, spec, threads, watch).run(run, spec, "tui", threads, watch)
        return run.name
