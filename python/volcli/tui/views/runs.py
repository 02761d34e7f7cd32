"""View 1: the leaderboard."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import polars as pl
from rich.console import Group, RenderableType
from rich.padding import Padding
from textual.binding import Binding

from volcli.api import runs as api
from volcli.charts.palette import BLUE, GREEN, ORANGE
from volcli.core.notes import counted
from volcli.models.mlp.recipe import TrainSpec
from volcli.store.catalogue import DEMO
from volcli.store.jobs import JobStatus, dismiss_jobs
from volcli.store.runs import is_users_own
from volcli.tui.controls import CURSOR_KEYS, STOP_KEY, StopControls
from volcli.tui.dialogs import Form, confirmation
from volcli.tui.keys import key
from volcli.tui.labels import short_id, telling_fields
from volcli.tui.layout import Part, fixed_height, one_line, stacked, wrapped
from volcli.tui.listing import listing
from volcli.tui.stored import Row
from volcli.views.parts import Column, heading, line, page
from volcli.views.progress import job_line

_GROUPS = ("data", "split")
"""Errors compare only within these."""
_ORDERS = {
    "validation error": (*_GROUPS, "validation"),
    "newest": (),
    "shape": ("parameters", "act"),
    "training error": (*_GROUPS, "train"),
}
_COLUMNS = [
    Column("mark", ""),
    *(Column(name) for name in ("arch", "act")),
    Column("features", spare=1),
    Column("split"),
    Column("data"),
    Column("state", "status"),
    Column("train", spare=2),
    Column("validation", "valid."),
    Column("recipe", spare=4),
    Column("seed", spare=5),
    Column("parameters", "params", spare=8),
    Column("fit_seconds", "seconds", spare=7),
    Column("purpose", "made by", spare=9),
    Column("run", "id", spare=6),
]
_TELLING = ("split", "data", "features", "recipe", "seed", "run")
_DULL_IF_ALIKE = ("data", "features", "recipe", "seed", "parameters", "purpose")
_SEARCHED = ("run", "features", "split", "recipe", "status", "dataset", "data", "purpose")
_MOST_JOB_LINES = 3


class RunsView(StopControls):
    TITLE = "Runs"
    FOLLOWS_RUNS = True
    KEYS: ClassVar[Sequence[Binding]] = [
        *CURSOR_KEYS,
        key("space", "mark", "Mark", "Mark or unmark, to compare in views 2 to 4"),
        key("enter", "open", help="Show its curves, with any marked. No runs: train the first"),
        key("s", "sort", "Sort", "Sort by the next order"),
        key("slash", "filter", "Filter", "Keep runs that match words", "/"),
        key("escape", "filter_by('')", help="Clear the filter"),
        key("h", "helpers", help="Show or hide the runs that commands and view 3 trained"),
        STOP_KEY,
        key("c", "dismiss_jobs", help="Clear failed and dead jobs"),
        key("delete", "remove", help="Remove the run"),
    ]
    order, words, shows_helpers = 0, "", False
    _rows: Sequence[Row] = ()
    _jobs: Sequence[JobStatus] = ()
    _offer: Sequence[str] = ()
    """The command that Enter starts while the welcome page offers it."""

    def draw(self, width: int, height: int) -> RenderableType:
        stored, order = self.session.stored(), list(_ORDERS)[self.order]
        runs = [
            row for row in reversed(list(stored.runs.values())) if self.shows_helpers or is_users_own(row["purpose"])
        ]
        self._jobs, self._rows = stored.jobs, _sorted(_matching(runs, self.words), _ORDERS[order])
        hidden = len(stored.runs) - len(runs)
        rows, helpers = self._rows, f"{counted(hidden, 'helper run')} hidden; h shows." if hidden else ""
        if not runs:
            return stacked(self._welcome(), one_line(line(helpers, "dim")), *self._job_lines(width))
        self._offer, footer = (), list[Part]()
        if (row := self._current()) and row["problem"]:
            footer.append(wrapped(line(f"{row['run']}: {row['problem']}", ORANGE), width))
        elif row and row["status"] != "finished" and row["epoch"]:
            footer.append(one_line(line("Unfinished: its errors are the last epoch's, with members pooled.", "dim")))
        place = f"Row {self._cursor() + 1:,} of {len(rows):,}. " if rows else ""
        footer += [one_line(line(f"{place}RMSE in vol points. {helpers}", "dim")), *self._job_lines(width)]
        title = wrapped(self._heading(len(runs), order), width)
        return stacked(title, self._table(width, height - fixed_height([title, *footer])), *footer)

    def _values(self, name: str) -> set[object]:
        return {row[name] for row in self._rows} - {None}

    def _heading(self, total: int, order: str) -> RenderableType:
        """The title, which names a data set that all rows share, as their column may be dropped."""
        rows, datasets = self._rows, self._values("dataset")
        groups = " and ".join(name for name in _GROUPS if name in _ORDERS[order] and len(self._values(name)) > 1)
        return heading(
            (f"{len(rows)} of {total} runs match {self.words!r}" if self.words else counted(total, "run"))
            + (f" on {datasets.pop()}" if len(datasets) == 1 else ""),
            f"{sum(row['status'] == 'running' for row in rows)} training; by {order}"
            + (f" per {groups}" if groups else ""),
            simulated=any(row["simulated"] for row in rows),
        )

    def _table(self, width: int, height: int) -> RenderableType:
        telling = telling_fields(self._rows, _TELLING)
        if any(row["problem"] for row in self._rows):
            telling.append("run")
        spares = dict.fromkeys(telling, 0) | {
            name: len(_COLUMNS) + place for place, name in enumerate(_DULL_IF_ALIKE) if len(self._values(name)) < 2
        }
        columns = [replace(column, spare=spares.get(column.name, column.spare)) for column in _COLUMNS]
        rows = [_cells(row, self.session.marked) for row in self._rows]
        styles = [
            {"running": GREEN, "finished": BLUE if row["mark"] else ""}.get(row["status"], ORANGE) for row in rows
        ]
        table = pl.DataFrame({column.name: [row[column.name] for row in rows] for column in columns})
        return listing(table, columns, width, self._cursor(), styles, height)

    def _job_lines(self, width: int) -> list[Part]:
        jobs = self._jobs[-_MOST_JOB_LINES:]
        lines: list[Part] = [
            one_line(line(job_line(job), GREEN))
            if job.status == "running"
            else wrapped(line(job_line(job), ORANGE), width)
            for job in jobs
        ]
        has_failures = any(job.status != "running" for job in jobs)
        if has_failures:
            lines.append(one_line(line("c clears failed and dead jobs.", "dim")))
        return lines

    def _welcome(self) -> RenderableType:
        data = self.session.data
        source = "the simulated demo, which needs no download" if data == DEMO else f"data set {data}"
        spec = TrainSpec()
        split = spec.split if data == DEMO else spec.feasible_split(len(self.session.dataset(self.watch).dates()))
        is_short = split != spec.split
        caveat = ", with a random split as it has few days" if is_short else ""
        is_starting = any(job.status == "running" for job in self._jobs)
        self._offer = () if is_starting else ("train", "--split", split) if is_short else ("train",)
        offer = [
            "A job is starting." if is_starting else f"Press Enter to train a network on {source}{caveat}.",
            "Press n to choose a run or a sweep yourself.",
            "Views 3 and 5 to 7 work without a run.",
        ]
        return Padding(
            page(
                heading("No runs yet"),
                Group(*map(line, offer)),
                line("Real quotes come in with `volcli data import PATH`.", "dim"),
            ),
            (1, 2),
        )

    def _cursor(self) -> int:
        return next((index for index, row in enumerate(self._rows) if row["run"] == self.session.selected), 0)

    def _current(self) -> Row | None:
        rows = self._rows
        return next((row for row in rows if row["run"] == self.session.selected), rows[0] if rows else None)

    def action_move(self, by: int) -> None:
        if rows := self._rows:
            self.session.selected = rows[min(max(self._cursor() + by, 0), len(rows) - 1)]["run"]

    def action_mark(self) -> None:
        if row := self._current():
            marked, name = self.session.marked, row["run"]
            self.session.marked = [other for other in marked if other != name] if name in marked else [*marked, name]
            self.action_move(1)

    def action_open(self) -> None:
        if row := self._current():
            self.session.selected = row["run"]
            if row["problem"]:
                self.host.say(f"{row['run']} is damaged, and cannot be drawn. Delete removes it.")
                return
            self.host.action_show(2)
            if (marked := self.session.marked) and row["run"] not in marked:
                self.session.marked = [*marked, row["run"]]
                self.host.say(f"Marked {row['run']} too.")
        elif offer := self._offer:
            self._offer = ()
            self.host.start(offer)

    def action_sort(self) -> None:
        self.order = (self.order + 1) % len(_ORDERS)

    def action_helpers(self) -> None:
        self.shows_helpers = not self.shows_helpers

    def action_filter(self) -> None:
        fields = {"words": (self.words, "as: tanh random")}
        self.host.ask(Form("Filter runs", fields, lambda values: self.action_filter_by(values["words"])))

    def action_filter_by(self, words: str) -> None:
        self.words = words

    def action_stop(self) -> None:
        self.ask_to_stop(self._current(), self._jobs)

    def action_dismiss_jobs(self) -> None:
        self.host.in_background(lambda: f"Cleared {counted(dismiss_jobs(), 'job')}.")

    def action_remove(self) -> None:
        if row := self._current():
            name = row["run"]

            def remove() -> None:
                self.host.in_background(lambda: f"Removed {api.remove_runs([name])[0]}.")

            self.host.ask(confirmation(f"Remove {name}?", "", remove))


def _matching(rows: Sequence[Row], words: str) -> Sequence[Row]:
    for word in words.lower().split():
        rows = [row for row in rows if any(word in (row[name] or "") for name in _SEARCHED)]
    return rows


def _sorted(rows: Sequence[Row], fields: Sequence[str]) -> list[Row]:
    """What is not known yet comes last."""
    return sorted(rows, key=lambda row: [(row[name] is None, row[name]) for name in fields])


def _cells(row: Row, marked: Sequence[str]) -> Row:
    # A damaged run has only its name to go by.
    arch, act, *_ = f"{row['run']}-".split("-")
    return {
        **row,
        "arch": row["arch"] or arch,
        "act": row["act"] or act,
        "run": short_id(row["run"]),
        "mark": "*" if row["run"] in marked else "",
        "state": f"{row['epoch']}/{row['epochs']}" if row["status"] == "running" else row["status"],
    }
