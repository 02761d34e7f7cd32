"""View 1: the leaderboard."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

import polars as pl
from rich.console import Group, RenderableType
from rich.padding import Padding
from textual.binding import BindingType

from volcli.api import runs as api
from volcli.charts.palette import AMBER, STEEL, TEAL
from volcli.core.errors import StoreError
from volcli.core.notes import counted
from volcli.models.mlp.recipe import TrainSpec
from volcli.store.catalogue import DEMO
from volcli.store.jobs import JobStatus, dismiss_jobs
from volcli.store.runs import Run, is_users_own
from volcli.tui.controls import StopControls
from volcli.tui.dialogs import Confirmation, Form
from volcli.tui.following import RunRow
from volcli.tui.keys import STOP_KEY, key
from volcli.tui.labels import short_id, telling_fields
from volcli.tui.layout import Part, one_line, room_left, wrapped
from volcli.tui.table import Listing
from volcli.views.parts import Column, heading, line, page
from volcli.views.progress import job_line
from volcli.views.runs import loss_chart

_GROUPS = ("data", "split")
"""The fields within which errors can be compared."""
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
    Column("fit_seconds", "seconds", ",.3f", 7),
    Column("purpose", "made by", spare=9),
    Column("run", "id", spare=6),
]
_TELLING = ("split", "data", "features", "recipe", "seed", "run")
_DULL_IF_ALIKE = ("data", "features", "recipe", "seed", "parameters", "purpose")
_SEARCHED = ("run", "features", "split", "recipe", "status", "dataset", "data", "purpose")
_MOST_JOB_LINES = 3
_LEAST_CURVES = 12
"""The fewest lines below the table in which the curves of the run under the cursor are drawn."""


class RunsView(StopControls):
    """The stored runs, ranked, with the jobs that are running or have failed."""

    TITLE = "Runs"
    FOLLOWS_RUNS = True
    BINDINGS: ClassVar[list[BindingType]] = [
        key("space", "mark", "Mark", "Mark or unmark, to compare in views 2 to 4"),
        key("enter", "open", "Curves", "Show its curves, with any marked. No runs: train the first"),
        key("s", "sort", "Sort", "Sort by the next order"),
        key("slash", "filter", "Filter", "Keep runs that match words", "/"),
        key("escape", "filter_by('')", help="Clear the filter"),
        key("h", "helpers", help="Show or hide the runs that commands and view 3 trained"),
        key("n", "app.new", "New"),
        STOP_KEY,
        key("c", "dismiss_jobs", help="Clear failed and dead jobs"),
        key("delete", "remove", help="Remove the run"),
    ]
    order, words, shows_helpers = 0, "", False
    _runs: Sequence[RunRow] = ()
    _jobs: Sequence[JobStatus] = ()
    _offer: Sequence[str] = ()
    """The command that Enter starts while the welcome page offers it."""

    def draw(self, width: int, height: int) -> Sequence[Part]:
        stored, order = self.session.runs(), list(_ORDERS)[self.order]
        runs = [
            row for row in reversed(list(stored.runs.values())) if self.shows_helpers or is_users_own(row["purpose"])
        ]
        self._jobs, self._runs = stored.jobs, _sorted(_matching(runs, self.words), _ORDERS[order])
        hidden = len(stored.runs) - len(runs)
        rows, helpers = self._runs, f"{counted(hidden, 'helper run')} hidden; h shows." if hidden else ""
        if not runs:
            return [self._welcome(), one_line(line(helpers, "dim")), *self._job_lines(width)]
        self._offer, footer = (), list[Part]()
        if (row := self._current()) and row["problem"]:
            footer.append(wrapped(line(f"{row['run']}: {row['problem']}", AMBER), width))
        elif row and row["status"] != "finished" and row["epoch"]:
            footer.append(one_line(line("Unfinished: its errors are the last epoch's, with members pooled.", "dim")))
        place = f"Row {rows.index(row) + 1:,} of {len(rows):,}. " if row else ""
        footer += [one_line(line(f"{place}RMSE in vol points. {helpers}", "dim")), *self._job_lines(width)]
        title, listing = wrapped(self._heading(len(runs), order), width), self._listing(width)
        has_room = room_left([title, *footer], height) - listing.height > _LEAST_CURVES
        if has_room and row and (curves := _curves(row)):
            return [title, (listing, listing.height + 1), curves, *footer]
        return [title, listing, *footer]

    def _values(self, name: str) -> set[object]:
        return {row[name] for row in self._runs} - {None}

    def _heading(self, total: int, order: str) -> RenderableType:
        """The title, which names a data set that all rows share, as their column may be dropped."""
        rows, datasets = self._runs, self._values("dataset")
        groups = " and ".join(name for name in _GROUPS if name in _ORDERS[order] and len(self._values(name)) > 1)
        return heading(
            (f"{len(rows)} of {total} runs match {self.words!r}" if self.words else counted(total, "run"))
            + (f" on {datasets.pop()}" if len(datasets) == 1 else ""),
            f"{sum(row['status'] == 'running' for row in rows)} training; by {order}"
            + (f" per {groups}" if groups else ""),
            simulated=any(row["simulated"] for row in rows),
        )

    def _listing(self, width: int) -> Listing:
        """The table, which keeps the columns that tell its rows apart."""
        telling = telling_fields(self._runs, _TELLING)
        if any(row["problem"] for row in self._runs):
            telling.append("run")
        spares = dict.fromkeys(telling, 0) | {
            name: len(_COLUMNS) + place for place, name in enumerate(_DULL_IF_ALIKE) if len(self._values(name)) < 2
        }
        columns = [replace(column, spare=spares.get(column.name, column.spare)) for column in _COLUMNS]
        rows = [_cells(row, self.session.marked) for row in self._runs]
        styles = [{"running": TEAL, "finished": STEEL if row["mark"] else ""}.get(row["status"], AMBER) for row in rows]
        table = pl.DataFrame({column.name: [row[column.name] for row in rows] for column in columns})
        return Listing.of(table, columns, width, [row["run"] for row in self._runs], styles)

    def _job_lines(self, width: int) -> list[Part]:
        jobs = self._jobs[-_MOST_JOB_LINES:]
        lines: list[Part] = [
            one_line(line(job_line(job), TEAL))
            if job.status == "running"
            else wrapped(line(job_line(job), AMBER), width)
            for job in jobs
        ]
        if any(job.status != "running" for job in jobs):
            lines.append(one_line(line("c clears failed and dead jobs.", "dim")))
        return lines

    def _welcome(self) -> RenderableType:
        data = self.session.data
        source = "the simulated demo, which needs no download" if data == DEMO else f"data set {data}"
        spec = TrainSpec()
        split = spec.split if data == DEMO else spec.feasible_split(len(self.session.dataset(self.work_watch).dates()))
        is_short = split != spec.split
        caveat = ", with a random split as it has few days" if is_short else ""
        is_starting = any(job.status == "running" for job in self._jobs)
        command = ("train", "--split", split) if is_short else ("train",)
        self._offer = () if is_starting else command
        offer = [
            "A job is starting." if is_starting else f"Press Enter to train a network on {source}{caveat}.",
            "Press n to choose a run or a sweep yourself.",
            "Press 8 for the market. All views but 2 and 4 work without a run.",
        ]
        return Padding(
            page(
                heading("No runs yet"),
                Group(*map(line, offer)),
                line("Real quotes come in with `volcli data import PATH`.", "dim"),
            ),
            (1, 2),
        )

    def _current(self) -> RunRow | None:
        """The run that the cursor is on, or will be on once the table is drawn."""
        rows = self._runs
        return next((row for row in rows if row["run"] == self.table.chosen), rows[0] if rows else None)

    def cursor_moved(self) -> None:
        self.session.selected = str(self.table.chosen)
        self.redraw()

    def action_mark(self) -> None:
        if row := self._current():
            marked, name = self.session.marked, row["run"]
            self.session.marked = [other for other in marked if other != name] if name in marked else [*marked, name]
            self.table.action_cursor_down()

    async def action_open(self) -> None:
        if row := self._current():
            self.session.selected = row["run"]
            if row["problem"]:
                self.dashboard.say(f"{row['run']} is damaged, and cannot be drawn. Delete removes it.")
                return
            if (marked := self.session.marked) and row["run"] not in marked:
                self.session.marked = [*marked, row["run"]]
                self.dashboard.say(f"Marked {row['run']} too.")
            await self.dashboard.action_show("Training")
        elif offer := self._offer:
            self._offer = ()
            self.dashboard.start(offer)

    def action_sort(self) -> None:
        self.order = (self.order + 1) % len(_ORDERS)
        self.redraw()

    def action_helpers(self) -> None:
        self.shows_helpers = not self.shows_helpers
        self.redraw()

    async def action_filter(self) -> None:
        fields = {"words": (self.words, "as: tanh random")}
        await self.dashboard.open(Form("Filter runs", fields, lambda values: self.action_filter_by(values["words"])))

    def action_filter_by(self, words: str) -> None:
        self.words = words
        self.redraw()

    async def action_stop(self) -> None:
        await self.ask_to_stop(self._current(), self._jobs)

    def action_dismiss_jobs(self) -> None:
        self.dashboard.in_background(lambda: f"Cleared {counted(dismiss_jobs(), 'job')}.")

    async def action_remove(self) -> None:
        if row := self._current():
            name = row["run"]

            def remove() -> None:
                self.dashboard.in_background(lambda: f"Removed {api.remove_runs([name])[0]}.")

            await self.dashboard.open(Confirmation(f"Remove {name}?", "Its model and its log are deleted.", remove))


def _curves(row: RunRow) -> RenderableType | None:
    """A run's errors by epoch, if it has any that can be read."""
    with suppress(StoreError):
        if epochs := (run := Run(row["run"])).epochs():
            chart = loss_chart(epochs, pooled=run.record.is_ensemble, baseline=run.baseline())
            return replace(chart, title=run.name, y_label=f"RMSE, {chart.y_label}")
    return None


def _matching(rows: Sequence[RunRow], words: str) -> Sequence[RunRow]:
    for word in words.lower().split():
        rows = [row for row in rows if any(word in (row[name] or "") for name in _SEARCHED)]
    return rows


def _sorted(rows: Sequence[RunRow], fields: Sequence[str]) -> list[RunRow]:
    """The rows in order of some fields. What is not known yet comes last."""
    return sorted(rows, key=lambda row: [(row[name] is None, row[name]) for name in fields])


def _cells(row: RunRow, marked: Sequence[str]) -> RunRow:
    # A damaged run has only its name to go by.
    arch, act, *_ = f"{row['run']}-".split("-")
    return {
        **row,
        "arch": row["arch"] or row["model"] or arch,
        "act": row["act"] or ("" if row["model"] else act),
        "run": short_id(row["run"]),
        "mark": "*" if row["run"] in marked else "",
        "state": f"{row['epoch']}/{row['epochs']}" if row["status"] == "running" and row["epochs"] else row["status"],
    }
