"""The list of runs and jobs."""

from collections.abc import Sequence

import polars as pl
from rich.console import Group, RenderableType

from volcli.store.jobs import JobStatus
from volcli.views.parts import Column, Rows, line, notes
from volcli.views.progress import job_line

_COLUMNS = [
    Column("run"),
    Column("status", spare=1),
    Column("data"),
    Column("recipe", spare=4),
    Column("options", spare=2),
    Column("split"),
    Column("parameters", "params", spare=6),
    Column("train", spare=3),
    Column("validation", "valid."),
    Column("fit_seconds", "seconds", ",.3f", 5),
    Column("purpose", "made by", spare=7),
]


def with_data_labels(runs: pl.DataFrame) -> pl.DataFrame:
    """The runs with `data`: their data set's name, or that it is simulated."""
    return runs.with_columns(data=pl.when("simulated").then(pl.lit("simulated")).otherwise("dataset"))


def runs_view(runs: pl.DataFrame, jobs: Sequence[JobStatus]) -> RenderableType:
    """A row for each run, and a line for each job that needs attention."""
    if runs.is_empty():
        return notes([*map(job_line, jobs)] or ["No runs yet. Start one with `volcli train`."], "")
    styles = ["" if status == "finished" else "dim" for status in runs["status"]]
    footer = line("RMSE in vol points. Compare runs only on the same data and split.", "dim")
    return Group(
        Rows(with_data_labels(runs).with_columns(options=pl.coalesce("options", "features")), _COLUMNS, styles),
        footer,
        notes([*runs["problem"].drop_nulls(), *map(job_line, jobs)]),
    )
