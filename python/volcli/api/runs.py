"""Listing, showing and removing runs."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from volcli.api.result import FromData, Result, unlisted
from volcli.core.checks import as_names, user_path
from volcli.models.fitting import Epoch
from volcli.models.mlp.plugin import recorded_spec
from volcli.models.mlp.recipe import TrainSpec
from volcli.store import run_bundle as bundle
from volcli.store.export import check_path
from volcli.store.jobs import DetachedJob, JobStatus, open_jobs
from volcli.store.run_record import Span
from volcli.store.runs import RUNS_SCHEMA, Run, all_runs, find_run, run_row


@dataclass(frozen=True)
class RunSummary(FromData):
    """A run's settings and errors."""

    run: str
    """The run's name."""
    status: str
    """Where it stands: `finished`, `running`, or `dead` if its process ended first."""
    model: str
    """The model's name."""
    options: dict[str, Any]
    """The options that it was trained with."""
    spec: TrainSpec | None
    """The same options as a spec, if it is the network."""
    split: str
    """How the quotes were divided: `time`, `days` or `random`."""
    parts: dict[str, Span]
    """The quotes and the first and last day of each part of the split."""
    trained_until: dt.date
    """The last day that it was trained on."""
    reads: str
    """What the model's vols are made from, in words."""
    parameters: int | None
    """The size of one network, of which `spec.members` are averaged. Another model has none."""
    rmse: dict[str, float]
    """The root mean square error on each part, in vol points."""
    mae: dict[str, float]
    """The mean absolute error on each part, in vol points."""
    baselines: dict[str, float]
    """The validation RMSE of `baseline`, which is the same forecast without the network, and of the naive ones."""
    fit_seconds: float | None
    """The time that fitting took."""
    test_scored: list[str]
    """Each time that the test part was looked at."""
    fingerprint: str
    """A hash of the data that it was trained on."""
    regions: pl.DataFrame | None
    """The validation errors in each region of moneyness and term."""
    regions_unweighted: pl.DataFrame | None
    """The `regions` of a twin trained without `tail_weight`, just after training."""
    epochs: list[Epoch] = unlisted()
    """The errors after each epoch."""
    is_ensemble: bool = unlisted()
    """Whether it averages several networks."""


@dataclass(frozen=True)
class Runs(Result):
    """The stored runs, and the jobs that need attention."""

    simulated: bool
    """Whether any of them is."""
    runs: pl.DataFrame
    """A row for each run."""
    jobs: list[JobStatus]
    """Detached jobs that are running, or that lately failed or died."""


def summarise(run: Run) -> RunSummary:
    """A stored run as a result."""
    record, outcome = run.record, run.outcome()
    return RunSummary(
        dataset=record.dataset,
        simulated=record.simulated,
        run=run.name,
        status=run.status(),
        model=record.model,
        options=record.options,
        spec=recorded_spec(record.options) if record.has_snapshots else None,
        split=record.split,
        parts=record.parts,
        trained_until=record.trained_until,
        reads=record.reads,
        parameters=record.parameters,
        rmse=outcome.rmse if outcome else {},
        mae=outcome.mae if outcome else {},
        baselines=outcome.baselines if outcome else {},
        fit_seconds=outcome.fit_seconds if outcome else None,
        test_scored=[event["at"] for event in run.events("test scored")],
        fingerprint=record.fingerprint,
        regions=pl.DataFrame(outcome.regions) if outcome and outcome.regions else None,
        regions_unweighted=None,
        epochs=run.epochs(),
        is_ensemble=record.is_ensemble,
    )


def list_runs() -> Runs:
    """Every stored run, oldest first."""
    table = pl.DataFrame([run_row(run) for run in all_runs()], RUNS_SCHEMA)
    return Runs(bool(table["simulated"].any()), table, open_jobs())


def show_run(run: str) -> RunSummary:
    """A run by its name, by the start or the end of that, or `latest`."""
    return summarise(find_run(run))


def remove_runs(names: Sequence[str]) -> list[str]:
    """Deletes runs, and returns their full names. If one cannot be found, none is deleted."""
    runs = {run.name: run for run in map(find_run, as_names(names))}
    for run in runs.values():
        run.remove()
    return list(runs)


def start_job(arguments: Sequence[str]) -> JobStatus:
    """Runs `volcli` with these arguments in a process that outlives this one and its terminal."""
    return DetachedJob.start(arguments).status()


def stop(name: str) -> None:
    """Stops a detached job, or the process that is training a run. Runs that are not finished are removed."""
    job = DetachedJob(name)
    (job if job.exists else find_run(name)).stop()


def export_run(run: str, path: Path | str) -> None:
    """Writes a finished run as one .zip file. It holds no quotes."""
    check_path(path := user_path(path), (".zip",))
    bundle.write(find_run(run), path)


def import_run(path: Path | str) -> RunSummary:
    """Adds an exported run to this store."""
    return summarise(bundle.read(user_path(path)))
