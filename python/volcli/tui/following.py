"""The store as it was last read, and the news in it. Views draw from this, so that a key never waits for the disk."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from volcli.core.notes import counted
from volcli.store import catalogue as store
from volcli.store.jobs import JobStatus, open_jobs
from volcli.store.runs import RUNS_SCHEMA, Run, run_names, run_row
from volcli.tui.arrivals import Holdings, Version
from volcli.views.run_list import with_data_labels

RunRow = Mapping[str, Any]


@dataclass(frozen=True)
class StoredRuns:
    """The runs and the jobs."""

    runs: Mapping[str, RunRow] = field(default_factory=dict)
    """The runs by name, oldest first. It is no table, as a sweep would keep polars' threads waiting."""
    jobs: Sequence[JobStatus] = ()

    def status(self, run: Run) -> str:
        """A run's status, as last polled where it can be, since asking a live run's lock takes a while."""
        return self.runs[run.name]["status"] if run.name in self.runs and not run.is_finished else run.status()

    def reread(self) -> "StoredRuns":
        """The runs and jobs as they are now. A finished run never changes, so it is read once."""
        # Jobs come first, so that one which has ended is never seen without its runs.
        jobs, names = open_jobs(), run_names()
        runs = {name: row for name, row in self.runs.items() if row["status"] == "finished"}
        if rows := [run_row(run) for name in names if name not in runs and (run := Run(name)).exists]:
            runs |= {row["run"]: row for row in with_data_labels(pl.DataFrame(rows, RUNS_SCHEMA)).to_dicts()}
        return StoredRuns({name: runs[name] for name in names if name in runs}, jobs)


@dataclass(frozen=True)
class StoredData:
    """The data set that is shown, and the versions of all."""

    holdings: Holdings
    imports: Mapping[str, int]
    """The stamp of each data set's quotes. The demos, which the dashboard may make itself, are left out."""
    news: str = ""
    """The last change, in words."""

    @classmethod
    def read(cls, name: str) -> "StoredData":
        """A data set as it is now, with no news."""
        return cls(Holdings.of(Version.of(name)), _imports())

    def reread(self) -> "StoredData":
        """The stored data as it is now, or this very object if nothing has changed."""
        holdings, imports = self.holdings, _imports()
        before, name = holdings.version, holdings.version.dataset
        if (now := Version.of(name)) == before and imports == self.imports:
            return self
        if not before.quotes and name in store.DEMOS and now.quotes:
            return StoredData.read(name)
        others = [other for other, stamp in imports.items() if other != name and stamp != self.imports.get(other)]
        if now.quotes != before.quotes:
            holdings = holdings.followed_to(now)
            news = _arrival(holdings) if now.quotes else f"Data set {name} was removed."
        elif now != before:
            holdings = Holdings(now, holdings.newest, holdings.arrived)
            news = "The market series have changed." if now.series != before.series else "The events have changed."
        elif others:
            news = f"Data set {others[0]} has new quotes. d switches data sets."
        else:
            return StoredData(holdings, imports, self.news)
        return StoredData(holdings, imports, f"{dt.datetime.now():%H:%M} {news}")


def _imports() -> dict[str, int]:
    return {name: Version.of(name).quotes for name in store.names() if name not in store.DEMOS}


def _arrival(holdings: Holdings) -> str:
    if (arrived := holdings.arrived).is_empty():
        return "The data set has changed, but has no later quotes."
    names = counted(len(arrived), "underlying") if len(arrived) > 2 else " and ".join(arrived["symbol"])
    return f"New quotes of {arrived.select(pl.max('time')).item():%Y-%m-%d %H:%M}" + (f": {names}." if names else ".")
