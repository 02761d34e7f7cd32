"""What the views share. Its methods read the store, so only workers call them."""

import bisect
import datetime as dt
import threading
from dataclasses import dataclass, field

import polars as pl

from volcli.api.datasets import open_dataset
from volcli.api.replay import Replay
from volcli.api.runs import RUNS_SCHEMA, run_row
from volcli.data.dataset import Dataset
from volcli.domain.errors import DataError
from volcli.domain.memo import Memo
from volcli.domain.watch import Watch
from volcli.runs.run import Run, run_names

IS_HELPER = ~pl.col("purpose").is_in(["train", "sweep", "tui"]).fill_null(True)
"""Runs that a command such as `screen` trained for its own use."""


@dataclass(frozen=True)
class When:
    """A day as the user asked for it. Keys only note a move, and a worker finds the day that it leads to."""

    start: dt.date = dt.date.max
    moves: tuple[tuple[int, int], ...] = ()
    """Days and months."""

    def moved(self, days: int = 0, months: int = 0) -> "When":
        return When(self.start, (*self.moves, (days, months)))

    def among(self, dates: list[dt.date]) -> dt.date:
        position = max(bisect.bisect_right(dates, self.start) - 1, 0)
        ends = [
            index for index, day in enumerate(dates) if index + 1 == len(dates) or dates[index + 1].replace(day=1) > day
        ]
        for days, months in self.moves:
            if months:
                later = bisect.bisect_right(ends, position) if months > 0 else bisect.bisect_left(ends, position) - 1
                position = ends[min(max(later, 0), len(ends) - 1)]
            position = min(max(position + days, 0), len(dates) - 1)
        return dates[position]


@dataclass
class Session:
    data: str
    job: str | None
    """The job that the dashboard was opened on."""
    when: When = field(default_factory=When)
    selected: str | None = None
    marked: list[str] = field(default_factory=list)
    _rows: dict[str, dict[str, object]] = field(default_factory=dict)
    _replays: Memo[Replay] = field(default_factory=Memo)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def dataset(self, watch: Watch) -> Dataset:
        return open_dataset(self.data, watch)

    def runs(self) -> pl.DataFrame:
        """Oldest first. A finished run never changes, so it is read once."""
        with self._lock:
            known = {name: row for name, row in self._rows.items() if row["status"] == "finished"}
            rows = {
                name: known.get(name) or run_row(Run(name)) for name in run_names() if name in known or Run(name).exists
            }
            self._rows = rows
        return pl.DataFrame(list(rows.values()), RUNS_SCHEMA)

    def shown_runs(self, *, any_data: bool = False) -> list[str]:
        """The marked runs, or else the selected one, or else the user's on this data set: in training, or the newest.

        A run that the user chose is kept even if it cannot be drawn, so that no other passes for it.
        """
        runs = self.runs()
        names = runs["run"].to_list()
        if chosen := [name for name in self.marked if name in names] or [
            name for name in names if name == self.selected
        ]:
            return chosen
        own = runs.filter(~IS_HELPER, pl.col("epoch") > 0)
        here = own.filter(dataset=self.data)
        runs = own if any_data and here.is_empty() else here
        return runs.filter(status="running")["run"].to_list() or runs["run"].to_list()[-1:]

    def require_runs(self) -> list[str]:
        if not (names := self.shown_runs(any_data=True)):
            raise DataError(
                "There are no runs yet.", "Press n to train one; with no quotes imported it uses the simulated demo."
            )
        return names

    def replay(self, name: str) -> Replay:
        return self._replays.get(name, lambda: Replay(name))
