"""View 1: the leaderboard."""

from typing import ClassVar

import polars as pl
from rich.console import Group, RenderableType
from rich.padding import Padding
from textual.binding import BindingType

from volcli.api import runs as api
from volcli.charts.palette import BLUE, GREEN, ORANGE
from volcli.data.dataset import DEMO, last_imported
from volcli.runs.jobs import open_jobs
from volcli.tui.controls import CURSOR_KEYS, key
from volcli.tui.dialogs import Form
from volcli.tui.drawing import Part, listing, one_line, stacked
from volcli.tui.view import View
from volcli.views.parts import Column, count, heading, line, page
from volcli.views.runs import job_lines, with_data_labels

_ORDERS = {
    "validation error": ("data", "split", "validation"),
    "newest": (),
    "shape": ("parameters", "act"),
    "training error": ("data", "split", "train"),
}
_COLUMNS = [
    Column("mark", ""),
    *(Column(name) for name in ("arch", "act")),
    Column("features", spare=2),
    Column("split"),
    Column("data"),
    Column("state", "status"),
    Column("train", spare=1),
    Column("validation", "valid."),
    Column("recipe", spare=3),
    Column("seed", spare=4),
    Column("parameters", "params", spare=6),
    Column("fit_seconds", "seconds", spare=5),
    Column("run", spare=7),
]
_MOST_JOB_LINES = 3


class RunsView(View):
    TITLE = "Runs"
    FOLLOWS_RUNS = True
    BINDINGS: ClassVar[list[BindingType]] = [
        *CURSOR_KEYS,
        key("space", "mark", "Mark", "Mark or unmark, to compare in views 2 to 4"),
        key("enter", "open", help="Show its curves, or with no runs, train the first"),
        key("s", "sort", "Sort", "Sort by the next order"),
        key("slash", "filter", "Filter", "Keep runs that match words", "/"),
        key("x", "stop", "Stop", "Stop its job, or else the newest"),
        key("delete", "remove", help="Remove the run"),
    ]
    order, words = 0, ""
    _listed: tuple[str, ...] = ()
    _in_training: frozenset[str] = frozenset()

    def draw(self, width: int, height: int) -> RenderableType:
        runs, jobs = with_data_labels(self.session.runs()), job_lines(open_jobs())[-_MOST_JOB_LINES:]
        if runs.is_empty():
            self._listed = ()
            return self._welcome(jobs)
        order, total = list(_ORDERS)[self.order], len(runs)
        about = pl.concat_str(
            "run",
            "features",
            "split",
            "recipe",
            "status",
            "dataset",
            "data",
            "purpose",
            separator=" ",
            ignore_nulls=True,
        )
        runs = runs.reverse().filter(
            pl.lit(True), *(about.str.contains(word, literal=True) for word in self.words.lower().split())
        )
        runs = runs.sort(_ORDERS[order], nulls_last=True, maintain_order=True) if _ORDERS[order] else runs
        runs = runs.with_columns(
            mark=pl.Series(["*" * (name in self.session.marked) for name in runs["run"]], dtype=pl.String),
            state=pl.when(status="running").then(pl.format("{}/{}", "epoch", "epochs")).otherwise("status"),
        )
        self._listed, self._in_training = tuple(runs["run"]), frozenset(runs.filter(status="running")["run"])
        styles = [
            {"running": GREEN, "finished": BLUE if mark else ""}.get(status, ORANGE)
            for status, mark in runs.select("status", "mark").rows()
        ]
        shown = f"{len(runs)} of {total} runs match {self.words!r}" if self.words else count(total, "run")
        title = heading(
            shown,
            f"{len(self._in_training)} training; by {order}; RMSE in vol points",
            simulated=runs["simulated"].any(),
        )
        footer: list[Part] = [one_line(line(job, GREEN if " is running" in job else ORANGE)) for job in jobs]
        return stacked(
            one_line(title), listing(runs, _COLUMNS, width, height - 1 - len(jobs), self._cursor(), styles), *footer
        )

    def _welcome(self, jobs: list[str]) -> RenderableType:
        data = self.session.data or last_imported()
        source = "the simulated demo, which needs no download" if data == DEMO else f"data set {data}"
        offer = [
            f"Press Enter to train a network on {source}.",
            "Press n to choose a run or a sweep yourself.",
            "Views 3 and 5 to 7 work without a run.",
        ]
        return Padding(
            page(
                heading("No runs yet"),
                Group(*map(line, jobs or offer)),
                line("Real quotes come in with `volcli data import PATH`.", "dim"),
            ),
            (1, 2),
        )

    def _cursor(self) -> int:
        return self._listed.index(self.session.selected) if self.session.selected in self._listed else 0

    def _current(self) -> str | None:
        return self._listed[self._cursor()] if self._listed else None

    def action_move(self, by: int) -> None:
        if listed := self._listed:
            self.session.selected = listed[min(max(self._cursor() + by, 0), len(listed) - 1)]
            self.redraw()

    def action_mark(self) -> None:
        if name := self._current():
            marked = self.session.marked
            self.session.marked = [other for other in marked if other != name] if name in marked else [*marked, name]
            self.action_move(1)

    async def action_open(self) -> None:
        self.session.selected = self._current()
        await self.run_action("app.show(2)" if self._listed or self.words else "app.start(('train',))")

    def action_sort(self) -> None:
        self.order = (self.order + 1) % len(_ORDERS)
        self.redraw()

    def action_filter(self) -> None:
        def accept(values: dict[str, str]) -> None:
            self.words = values["words"]
            self.redraw()

        self.app.push_screen(Form("Filter runs", {"words": (self.words, "as: tanh random")}, accept))

    def action_stop(self) -> None:
        current = self._current()

        def stop() -> str:
            running = (
                [current]
                if current in self._in_training
                else [job.job for job in open_jobs() if job.status == "running"][-1:]
            )
            for name in filter(None, running):
                api.stop(name)
            return f"Asked {running[0]} to stop." if running else "Nothing is running under the cursor, and no job is."

        self.in_background(stop)

    def action_remove(self) -> None:
        name = self._current() or ""

        def accept(values: dict[str, str]) -> None:
            if values["sure"].lower() in ("y", "yes"):
                self.in_background(lambda: f"Removed {api.remove_runs([name])[0]}.")

        if name:
            self.app.push_screen(Form(f"Remove {name}", {"sure": ("", "yes or no")}, accept))
