"""The store's runs and jobs as they were last read. Views draw from this, so that a key never waits for the disk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from volcli.store.jobs import JobStatus, open_jobs
from volcli.store.runs import RUNS_SCHEMA, Run, run_names, run_row
from volcli.views.run_list import with_data_labels

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Stored:
    runs: Mapping[str, Row] = field(default_factory=dict)
    """The runs by name, oldest first. It is no table, as a sweep would keep polars' threads waiting."""
    jobs: Sequence[JobStatus] = ()

    def status(self, run: Run) -> str:
        """A run's status, as last polled where it can be, since asking a live run's lock takes a while."""
        return self.runs[run.name]["status"] if run.name in self.runs and not run.is_finished else run.status()

    def reread(self) -> "Stored":
        """A finished run never changes, so it is read once."""
        # Jobs come first, so that one which has ended is never seen without its runs.
        jobs, names = open_jobs(), run_names()
        runs = {name: row for name, row in self.runs.items() if row["status"] == "finished"}
        if rows := [run_row(run) for name in names if name not in runs and (run := Run(name)).exists]:
            runs |= {row["run"]: row for row in with_data_labels(pl.DataFrame(rows, RUNS_SCHEMA)).to_dicts()}
        return Stored({name: runs[name] for name in names if name in runs}, jobs)
