"""Many runs at once: shapes by activations by feature sets by seeds, on each split."""

import math
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import product

import polars as pl

from volcli.analysis.seeds import CELL, across_seeds
from volcli.api.cluster import cluster
from volcli.api.data import open_dataset
from volcli.api.result import FromData, origin
from volcli.api.run_names import data_key, run_for
from volcli.api.runs import RUNS_SCHEMA, run_row
from volcli.api.specs import check_unset
from volcli.api.training import Fitter, TrainingSet
from volcli.core import defaults
from volcli.core.checks import as_names, date_range, within
from volcli.core.errors import FitError, UsageError
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import Past
from volcli.models.fitting import fit_networks
from volcli.models.mlp.spec import TrainSpec
from volcli.models.network import ACTIVATIONS
from volcli.store.datasets import Dataset
from volcli.store.runs import Run

MOST_RUNS = 5000


@dataclass(frozen=True)
class Grid:
    """The defaults are the classic grid."""

    archs: Sequence[str] = ("4x4", "16x16x16", "128x128")
    acts: Sequence[str] = ACTIVATIONS
    features: Sequence[str] = ("state",)
    splits: Sequence[str] = ("random", "time")
    seeds: int = defaults.SWEEP_SEEDS

    def specs(self, base: TrainSpec) -> list[TrainSpec]:
        check_unset(base, "Leave it out, and give it in the Grid.", "arch", "act", "features", "split")
        check_unset(base, "Leave it out: seed draws the split of every run.", "split_seed")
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


@dataclass(frozen=True)
class Sweep(FromData):
    recipe: str | None
    resumed: int
    """Runs that were there from an earlier, interrupted or identical sweep."""
    runs: pl.DataFrame
    cells: pl.DataFrame
    """Validation RMSE across seeds: `mean` and `spread` (the standard deviation).

    `tied` marks those within noise of the best.
    """


def sweep(
    grid: Grid | None = None,
    base: TrainSpec | None = None,
    *,
    data: str | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Sweep:
    """Trains every run of the grid that is not stored yet. `base` gives the settings that they share."""
    specs, threads = (grid or Grid()).specs(base or TrainSpec()), thread_count(threads)
    dataset = open_dataset(data, watch)
    key = data_key(Past(dataset), dataset.span(*date_range(specs[0].since, specs[0].until))[1])
    runs = {spec: run_for(spec, key) for spec in specs}
    resumed = sum(run.is_finished for run in runs.values())
    with cluster(scheduler) if scheduler else nullcontext((fit_networks, threads)) as (fit, slots):
        rows = _train_all(runs, dataset, fit=fit, slots=slots, threads=threads, watch=watch)
    table = pl.DataFrame([rows[spec] for spec in specs], RUNS_SCHEMA)
    if table["validation"].is_null().all():
        raise FitError("Every run of the sweep diverged.", "Lower --lr.")
    recipes = " and ".join(dict.fromkeys(str(spec.recipe) for spec in specs))
    return Sweep(**origin(dataset), recipe=recipes, resumed=resumed, runs=table, cells=across_seeds(table))


def _train_all(
    runs: dict[TrainSpec, Run], dataset: Dataset, *, fit: Fitter, slots: int, threads: int, watch: Watch
) -> dict[TrainSpec, dict[str, object]]:
    """Each run's row. One fit goes to a core, which for small networks beats sharing each among the cores."""
    rows = {spec: run_row(run) for spec, run in runs.items() if run.is_finished}
    todo, total, stop = {spec: run for spec, run in runs.items() if spec not in rows}, len(runs), Watch()
    groups = {(spec.split, spec.features): spec for spec in todo}
    sets = {group: TrainingSet(dataset, spec, threads, watch) for group, spec in groups.items()}

    def train(spec: TrainSpec) -> None:
        try:
            sets[spec.split, spec.features].run(todo[spec], spec, "sweep", max(1, threads // len(todo)), stop, fit)
            rows[spec] = run_row(todo[spec])
        except FitError as error:
            rows[spec] = {name: getattr(spec, name) for name in (*CELL, "seed")} | {
                "status": "diverged",
                "simulated": dataset.simulated,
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
