"""Many runs at once: shapes by activations by feature sets by seeds, on each split."""

import datetime as dt
import math
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import product

import polars as pl

from volcli.core import defaults
from volcli.core.checks import as_names, date_range, within
from volcli.core.errors import FitError, UsageError
from volcli.core.watch import Watch
from volcli.features.history import History
from volcli.models.fitting import fit_networks
from volcli.models.mlp.recipe import TrainSpec
from volcli.models.network import ACTIVATIONS
from volcli.store.runs import RUNS_SCHEMA, Run, run_for, run_row
from volcli.training.cluster import cluster
from volcli.training.trainer import Fitter, TrainingSet

CELL = ["split", "features", "arch", "act"]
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

    def specs(self, base: TrainSpec) -> list[TrainSpec]:
        """The completed spec of each run."""
        base.check_unset("Leave it out, and give it in the Grid.", "arch", "act", "features", "split")
        base.check_unset("Leave it out: seed draws the split of every run.", "split_seed")
        within("seeds", self.seeds, 1, 100)
        axes = splits, feature_sets, archs, acts = [
            as_names(axis) for axis in (self.splits, self.features, self.archs, self.acts)
        ]
        if not 1 <= (runs := math.prod(map(len, axes)) * self.seeds) <= MOST_RUNS:
            raise UsageError(f"That grid has {runs:,} runs.", f"It needs at least one, and the limit is {MOST_RUNS:,}.")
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


def train_grid(
    history: History, specs: list[TrainSpec], scheduler: str | None, threads: int, watch: Watch
) -> tuple[pl.DataFrame, int]:
    """A row for each spec's run, which is trained unless it is stored, and the number that were."""
    last = history.span(*date_range(specs[0].since, specs[0].until))[1]
    key = history.between(dt.date.min, last).fingerprint()
    runs = {spec: run_for(spec, key) for spec in specs}
    resumed = sum(run.is_finished for run in runs.values())
    with cluster(scheduler) if scheduler else nullcontext((fit_networks, threads)) as (fit, slots):
        rows = _train_all(runs, history, fit=fit, slots=slots, threads=threads, watch=watch)
    table = pl.DataFrame([rows[spec] for spec in specs], RUNS_SCHEMA)
    if table["validation"].is_null().all():
        raise FitError("Every run of the sweep diverged.", "Lower `lr`.")
    return table, resumed


def _train_all(
    runs: dict[TrainSpec, Run], history: History, *, fit: Fitter, slots: int, threads: int, watch: Watch
) -> dict[TrainSpec, dict[str, object]]:
    """Each run's row. One fit goes to a core, which for small networks beats sharing each among the cores."""
    rows = {spec: run_row(run) for spec, run in runs.items() if run.is_finished}
    todo, total, stop = {spec: run for spec, run in runs.items() if spec not in rows}, len(runs), Watch()
    groups = {(spec.split, spec.features): spec for spec in todo}
    sets = {group: TrainingSet(history, spec, threads, watch) for group, spec in groups.items()}

    def train(spec: TrainSpec) -> None:
        try:
            sets[spec.split, spec.features].run(todo[spec], spec, "sweep", max(1, threads // len(todo)), stop, fit)
            rows[spec] = run_row(todo[spec])
        except FitError as error:
            rows[spec] = {name: getattr(spec, name) for name in (*CELL, "seed")} | {
                "status": "diverged",
                "simulated": history.simulated,
                "problem": str(error),
            }

    # The largest go first within each seed, so that no core waits long at the end and the table fills evenly.
    order = sorted(todo, key=lambda spec: (spec.seed, -spec.network(1).size))
    pool = ThreadPoolExecutor(slots)
    try:
        futures: dict[Future[None], TrainSpec] = {pool.submit(train, spec): spec for spec in order}
        while futures:
            for future in wait(futures, 0.25, FIRST_EXCEPTION).done:
                future.result()
                del futures[future]
            live = [
                run_row(todo[spec])
                for future, spec in futures.items()
                if watch.on_progress and future.running() and todo[spec].exists
            ]
            watch.report("Sweeping", total - len(futures), total, pl.DataFrame([*rows.values(), *live], RUNS_SCHEMA))
    finally:
        stop.cancel.set()
        pool.shutdown(cancel_futures=True)
    return rows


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
