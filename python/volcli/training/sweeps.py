"""Many runs at once: a grid of a model's options, each cell with several seeds."""

import datetime as dt
import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import polars as pl

from volcli.core import defaults
from volcli.core.checks import as_names, within
from volcli.core.errors import FitError, UsageError
from volcli.core.watch import Watch
from volcli.features.history import History
from volcli.models.fitting import fit_networks
from volcli.models.mlp.plugin import Fitter, Mlp, NetworkSet
from volcli.models.mlp.recipe import TrainSpec
from volcli.models.network import ACTIVATIONS
from volcli.models.protocol import Model, ModelOptions
from volcli.models.training_set import TrainingSet
from volcli.store.runs import RUNS_SCHEMA, Run, new_run, run_for, run_row
from volcli.training.cluster import cluster
from volcli.training.trainer import train_run

CELL = ["split", "features", "arch", "act", "options"]
MOST_RUNS = 5000
"""The runs of a sweep."""


@dataclass(frozen=True)
class Grid:
    """The axes of a sweep. The defaults are the classic grid."""

    archs: Sequence[str] = ("4x4", "16x16x16", "128x128")
    """The widths of the hidden layers."""
    acts: Sequence[str] = ACTIVATIONS
    """The activations."""
    features: Sequence[str] = ("state",)
    """The feature sets."""
    splits: Sequence[str] = ("random", "time")
    """The splits."""
    seeds: int = defaults.SWEEP_SEEDS
    """The number of seeds."""
    options: Mapping[str, Sequence[object]] = field(default_factory=dict)
    """The values to try of a model that is not the network, by option, such as `{"factors": [5, 9]}`."""

    def option_sets(self, model: Model, base: ModelOptions) -> list[ModelOptions]:
        """The options of each run of a model that is not the network. The classic grid's axes are left out."""
        within("seeds", self.seeds, 1, 100)
        named = {"arch": self.archs, "act": self.acts, "features": self.features, "split": self.splits}
        classic = (Grid.archs, Grid.acts, Grid.features, Grid.splits)
        axes: dict[str, Sequence[object]] = {
            name: as_names(axis)
            for (name, axis), default in zip(named.items(), classic, strict=True)
            if axis is not default
        }
        seeds = self.seeds if "seed" in model.option_names() else 1
        if self.seeds not in (seeds, Grid.seeds):
            raise UsageError(f"`seeds` has no effect on {model.name}, which draws nothing at random.", "Leave it out.")
        axes |= {**self.options, "seed": range(base.seed, base.seed + seeds)}
        _check_size(math.prod(map(len, axes.values())))
        cells: Iterable[dict[str, Any]] = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
        return list(dict.fromkeys(ModelOptions(named=base.named, **cell) for cell in cells))

    def specs(self, base: TrainSpec) -> list[TrainSpec]:
        """The completed spec of each run."""
        base.check_unset("Leave it out, and give it in the Grid.", "arch", "act", "features", "split")
        base.check_unset("Leave it out: seed draws the split of every run.", "split_seed")
        within("seeds", self.seeds, 1, 100)
        for name in self.options:
            raise UsageError(f"A sweep of the network cannot vary `{name}`.", "Leave it out, or choose a `model`.")
        axes = splits, feature_sets, archs, acts = [
            as_names(axis) for axis in (self.splits, self.features, self.archs, self.acts)
        ]
        _check_size(math.prod(map(len, axes)) * self.seeds)
        # Only `state` is in both recipes. It goes with `history`, so that the two differ in nothing else.
        state = "anchored" if "history" in map(str.lower, feature_sets) else "classic"
        specs = (
            replace(
                base,
                recipe=base.recipe or (state if features.lower() == "state" else None),
                split=split,
                features=features,
                arch=arch,
                act=act,
                seed=base.seed + offset,
                split_seed=base.seed,
            ).completed()
            for split, features, offset, arch, act in product(splits, feature_sets, range(self.seeds), archs, acts)
        )
        return list(dict.fromkeys(specs))


def _check_size(runs: int) -> None:
    if not 1 <= runs <= MOST_RUNS:
        raise UsageError(f"That grid has {runs:,} runs.", f"It needs at least one, and the limit is {MOST_RUNS:,}.")


def train_grid(
    history: History,
    models: list[Model],
    span: tuple[dt.date | None, dt.date],
    scheduler: str | None,
    threads: int,
    watch: Watch,
) -> tuple[pl.DataFrame, int]:
    """A row for each model's run on the days of a span, which is trained unless it is stored, and how many were."""
    since, last = span[0], history.span(span[0] or dt.date.min, span[1])[1]
    history = history.between(dt.date.min, last)
    key = history.fingerprint()
    runs = [run_for(model, since, key, "sweep") or new_run(model) for model in models]
    todo = [(run, model) for run, model in zip(runs, models, strict=True) if not run.is_finished]
    rows = {run.name: run_row(run) for run in runs if run.is_finished}
    with cluster(scheduler) if scheduler else nullcontext((fit_networks, threads)) as (fitter, slots):
        watch.report("Preparing the quotes")
        sets = _training_sets([model for _, model in todo], history, since, fitter, threads)
        _train_all([(run, own) for (run, _), own in zip(todo, sets, strict=True)], rows, slots, threads, watch)
    table = pl.DataFrame([rows[run.name] for run in runs], RUNS_SCHEMA)
    if table["validation"].is_null().all():
        if isinstance(models[0], Mlp):
            raise FitError("Every run of the sweep diverged.", "Lower `lr`.")
        raise FitError(f"Every run of the sweep failed. {table['problem'][0]}", "Try other options.")
    return table, len(runs) - len(todo)


def _training_sets(
    models: list[Model], history: History, since: dt.date | None, fitter: Fitter, threads: int
) -> list[TrainingSet]:
    """Each model's training set. Networks that differ only in shape and seed share their inputs."""
    shared: dict[tuple[str, str | None], NetworkSet] = {}

    def training_set(model: Model) -> TrainingSet:
        if not isinstance(model, Mlp):
            return model.training_set(history, since, threads, is_scored=True)
        if (inputs := (model.spec.split, model.spec.features)) not in shared:
            shared[inputs] = model.training_set(history, since, threads, is_scored=True)
        return replace(shared[inputs], model=model, fitter=fitter)

    return list(map(training_set, models))


def _train_all(
    todo: list[tuple[Run, TrainingSet]], rows: dict[str, dict[str, object]], slots: int, threads: int, watch: Watch
) -> None:
    """Adds each run's row. One fit goes to a core, which for small networks beats sharing each among the cores."""
    total, stop = len(rows) + len(todo), Watch()

    def train(run: Run, training_set: TrainingSet) -> None:
        try:
            train_run(run, training_set, "sweep", max(1, threads // len(todo)), stop)
            rows[run.name] = run_row(run)
        except FitError as error:
            rows[run.name] = training_set.facts()["listed"] | {
                "model": training_set.model.name,
                "split": training_set.split.name,
                "status": "diverged",
                "simulated": training_set.history.simulated,
                "problem": str(error),
            }

    def turn(job: tuple[Run, TrainingSet]) -> tuple[int, int]:
        """The largest go first within each seed, so that no core waits long at the end and the table fills evenly."""
        model = job[1].model
        return (model.spec.seed, -model.spec.network(1).size) if isinstance(model, Mlp) else (0, 0)

    pool = ThreadPoolExecutor(slots)
    try:
        futures = {pool.submit(train, run, training_set): run for run, training_set in sorted(todo, key=turn)}
        while futures:
            for future in wait(futures, 0.25, FIRST_EXCEPTION).done:
                future.result()
                del futures[future]
            live = [
                run_row(run) for future, run in futures.items() if watch.on_progress and future.running() and run.exists
            ]
            watch.report("Sweeping", total - len(futures), total, pl.DataFrame([*rows.values(), *live], RUNS_SCHEMA))
    finally:
        stop.cancel.set()
        pool.shutdown(cancel_futures=True)


def across_seeds(runs: pl.DataFrame) -> pl.DataFrame:
    """A row for each cell, from the `validation` errors of its runs."""
    error, group = pl.col("validation"), ["split", "features"]
    cells = runs.group_by(CELL, maintain_order=True).agg(
        pl.max("parameters"), seeds=error.count(), diverged=error.null_count(), mean=error.mean(), spread=error.std()
    )
    variance = pl.col("spread") ** 2 / pl.col("seeds")
    of_best = variance.sort_by("mean", nulls_last=True).first().over(group)
    behind = pl.col("mean") - pl.min("mean").over(group)
    # Student's t at 95% for the seeds of two cells, near enough.
    critical = 1.96 + 1.65 / (pl.col("seeds") - 1).clip(1) + pl.when(seeds=2).then(0.7).otherwise(0)
    return cells.with_columns(best=behind == 0, tied=behind <= critical * (variance + of_best).sqrt())
