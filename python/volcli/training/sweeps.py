"""Many runs at once, here or on a Dask cluster, and their errors across seeds."""

import datetime as dt
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import replace

import polars as pl

from volcli.core.cluster import Cluster, connected
from volcli.core.errors import FitError
from volcli.core.watch import Watch
from volcli.features.history import History
from volcli.models.fitting import Epoch, Problem, Weights, fit_networks
from volcli.models.network import Network, Schedule
from volcli.models.protocol import Model
from volcli.models.training_set import TrainingSet
from volcli.store.runs import RUNS_SCHEMA, Run, new_run, run_for, run_row
from volcli.training.trainer import train_run

CELL = ["split", "features", "arch", "act", "options"]
"""The columns that the runs of one cell share."""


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
    if todo:
        with connected(scheduler) if scheduler else nullcontext() as cluster:
            watch.report("Preparing the quotes")
            sets = _training_sets([model for _, model in todo], history, since, threads)
            if cluster:
                sets = _on_cluster(sets, cluster)
            jobs = [(run, training_set) for (run, _), training_set in zip(todo, sets, strict=True)]
            _train_all(jobs, rows, cluster.slots if cluster else threads, threads, watch)
    table = pl.DataFrame([rows[run.name] for run in runs], RUNS_SCHEMA)
    if table["validation"].is_null().all():
        raise FitError("Every run of the sweep diverged.", table["problem"][0])
    return table, len(runs) - len(todo)


def _training_sets(models: list[Model], history: History, since: dt.date | None, threads: int) -> list[TrainingSet]:
    """Each model's training set. Those that can share their prepared data do."""
    prepared: list[TrainingSet] = []

    def training_set(model: Model) -> TrainingSet:
        for other in prepared:
            if other.can_serve(model):
                return replace(other, model=model)
        prepared.append(model.training_set(history, since, threads, is_scored=True))
        return prepared[-1]

    return list(map(training_set, models))


def _on_cluster(sets: list[TrainingSet], cluster: Cluster) -> list[TrainingSet]:
    """Networks' training sets whose fits run on a cluster. Arrays go out and weights come back, with no store."""
    copies: dict[int, object] = {}
    sending = threading.Lock()

    def fit(
        problem: Problem,
        network: Network,
        schedules: list[Schedule],
        _: int,
        on_epochs: Callable[[list[Epoch]], object],
        watch: Watch,
    ) -> Weights:
        with sending:
            if id(problem) not in copies:
                copies[id(problem)] = cluster.share(problem)
        weights: Weights
        weights, epochs = cluster.result(cluster.submit(_fit_on_worker, copies[id(problem)], network, schedules), watch)
        on_epochs(epochs)
        return weights

    return [own.fitted_by(fit) for own in sets]


def _fit_on_worker(problem: Problem, network: Network, schedules: list[Schedule]) -> tuple[Weights, list[Epoch]]:
    epochs: list[Epoch] = []
    return fit_networks(problem, network, schedules, 1, epochs.extend), epochs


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
        # The largest go first within each seed, so that no core waits long at the end and the table fills evenly.
        facts = job[1].facts()
        return facts["listed"]["seed"] or 0, -facts.get("parameters", 0)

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
