"""Training one run."""

import datetime as dt
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl

from volcli.analysis.metrics import Errors, by_region
from volcli.api.data import open_dataset
from volcli.api.run_names import name_prefix
from volcli.api.runs import RunSummary, summarise
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED, Watch
from volcli.models.fitting import Epoch, Fitted, Problem, fit_networks
from volcli.models.mlp.model import Mlp
from volcli.models.mlp.preparation import prepare
from volcli.models.mlp.spec import TrainSpec
from volcli.models.network import Network, Schedule
from volcli.store.datasets import Dataset
from volcli.store.home import locked
from volcli.store.model_file import recipe_to_json
from volcli.store.run_writer import now, writing
from volcli.store.runs import Outcome, Record, Run, days_of, spans_of

Fitter = Callable[[Problem, Network, list[Schedule], int, Callable[[list[Epoch]], object], Watch], Fitted]


@dataclass(frozen=True)
class Training:
    """The `detail` of the progress of a run."""

    simulated: bool
    epochs: list[Epoch]


def train(
    spec: TrainSpec | None = None, *, data: str | None = None, threads: int | None = None, watch: Watch = UNWATCHED
) -> RunSummary:
    """Trains a network and stores it as a run. With a tail weight, its unweighted twin is trained too, to compare."""
    spec, threads = (spec or TrainSpec()).completed(), thread_count(threads)
    training_set = TrainingSet(open_dataset(data, watch), spec, threads, watch)
    twin = None
    if spec.tail_weight:
        plain, network = training_set.prepared.problem(0.0), training_set.prepared.network(spec)
        watch.report("Training an unweighted twin")
        fitted = fit_networks(plain, network, spec.schedules(), threads, watch=watch)
        twin = training_set.finish(network, fitted, threads)[1]
    run = Run(name_prefix(spec) + secrets.token_hex(3))
    training_set.run(run, spec, "train", threads, watch)
    return replace(summarise(run), regions_unweighted=pl.DataFrame(twin.regions) if twin else None)


class TrainingSet:
    """Data prepared for one recipe, feature set and split, on which any number of runs can train."""

    def __init__(
        self, dataset: Dataset, spec: TrainSpec, threads: int, watch: Watch, used_on: dt.date | None = None
    ) -> None:
        watch.report("Preparing the quotes")
        self._dataset = dataset
        self.prepared = prepare(dataset, spec, threads, used_on)
        self.problem = self.prepared.problem(spec.tail_weight)
        self._days = days_of(self.prepared.split, dataset)

    def run(
        self, run: Run, spec: TrainSpec, purpose: str, threads: int, watch: Watch, fit: Fitter = fit_networks
    ) -> None:
        """Trains it, unless another process has done so by the time its lock is free."""
        dataset, split, network = self._dataset, self.prepared.split, self.prepared.network(spec)
        record = Record(
            dataset=dataset.name,
            symbol=dataset.symbol,
            simulated=dataset.simulated,
            fingerprint=dataset.fingerprint(split.first, split.last),
            spec=replace(spec, since=split.first, until=split.last),
            parts=spans_of(self._days),
            inputs=network.inputs,
            parameters=network.size,
            reads=self.prepared.recipe.reads,
            recipe=recipe_to_json(self.prepared.recipe),
            purpose=purpose,
            started=now(),
        )
        so_far: list[Epoch] = []
        with locked(run.lock, watch):
            if run.is_finished:
                return
            with writing(run, record, self._days) as writer:

                def on_epochs(epochs: list[Epoch]) -> None:
                    writer.log(epochs)
                    so_far.extend(replace(epoch, members=None) for epoch in epochs)
                    watch.report("Training", len(so_far), spec.epochs, Training(dataset.simulated, so_far))

                fitted = fit(self.problem, network, spec.schedules(), threads, on_epochs, watch)
                writer.finish(*self.finish(network, fitted, threads))

    def finish(self, network: Network, fitted: Fitted, threads: int) -> tuple[Mlp, Outcome]:
        model, vols = self.prepared.model(network, fitted.members, threads)
        parts = {"train": self.prepared.training, "validation": self.prepared.validation}
        scored = {
            name: part.quotes.with_columns(model_iv=values)
            for (name, part), values in zip(parts.items(), vols, strict=True)
        }
        errors = {name: Errors.of(quotes) for name, quotes in scored.items()}
        rmse, mae = ({name: getattr(found, measure) for name, found in errors.items()} for measure in ("rmse", "mae"))
        return model, Outcome(rmse, mae, fitted.seconds, by_region(scored["validation"]).to_dicts())
