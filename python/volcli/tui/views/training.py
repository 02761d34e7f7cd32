"""View 2: training curves."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import ClassVar

import polars as pl
from rich.console import RenderableType
from rich.padding import Padding
from textual.binding import BindingType

from volcli.charts.lines import LineChart
from volcli.charts.palette import SERIES
from volcli.core.errors import StoreError
from volcli.models.fitting import Epoch
from volcli.store.jobs import JobStatus
from volcli.store.runs import Run
from volcli.tui.controls import StopControls
from volcli.tui.following import RunRow, StoredRuns
from volcli.tui.keys import STOP_KEY, key
from volcli.tui.labels import run_labels, runs_heading
from volcli.tui.layout import Part, one_line, side_by_side, wrapped
from volcli.views.parts import Column, Rows, facts, heading, line, notes, page
from volcli.views.progress import job_line
from volcli.views.runs import baseline_series, epoch_series, loss_chart, seconds_left

_COLUMNS = [
    Column("number", "#", tint=lambda number: f"bold reverse {SERIES[int(number) - 1]}"),
    Column("network"),
    Column("split"),
    Column("epoch"),
    Column("validation", "valid."),
    Column("baseline", "no network", spare=1),
    Column("best", spare=2),
    Column("speed", "epochs/s", ",.0f", 3),
    Column("status"),
    Column("features", spare=5),
    Column("train", spare=4),
    Column("dataset", spare=6),
]
_POOLED_TITLES = {"validation": "pooled valid.", "best": "pooled best", "train": "pooled train"}
_POOLED_NOTE = "Pooled errors are the members' own. View 1 scores the ensemble, their average."


class TrainingView(StopControls):
    """The errors of some runs by epoch, beside that of the same forecast without the network."""

    TITLE = "Training"
    FOLLOWS_RUNS = True
    BINDINGS: ClassVar[list[BindingType]] = [
        key("escape", "app.show('Runs')", "Back", "Go back to the runs", "esc"),
        STOP_KEY,
    ]
    _seen_training: str | None = None
    """A job whose curves stay up between its runs."""
    _stoppable: tuple[RunRow | None, Sequence[JobStatus]] = None, ()

    def draw(self, width: int, height: int) -> Sequence[Part]:
        stored = self.session.runs()
        if job := self._awaited_job(stored):
            self._stoppable = None, [job]
            return [_waiting(job, stored) if job.status == "running" else notes([job_line(job)])]
        self._stoppable = None, stored.jobs  # A job can be stopped even if there is no run to show.
        names, runs, curves, problems = self.session.require_runs(), [], [], []
        shown = (row for name in names if (row := stored.runs.get(name)))
        self._stoppable = next((row for row in shown if row["status"] == "running"), None), stored.jobs
        for run in map(Run, names[: len(SERIES)]):
            try:
                run.baseline()  # A damaged outcome is found here, and not in the drawing.
                epochs = run.epochs()
            except StoreError as error:
                problems.append(f"{run.name}: {error}")
                continue
            if epochs:
                runs.append(run)
                curves.append(epochs)
            elif not run.record.epochs:
                problems.append(f"{run.name} is of {run.record.model}, which logs no epochs.")
            else:
                problems.append(f"{run.name} is {stored.status(run)}, and has not finished an epoch.")
        if not runs:
            return [notes(problems)]
        table = pl.DataFrame(
            [
                _row(number, stored, *run)
                for number, run in enumerate(zip(runs, run_labels(runs, "split"), curves, strict=True), 1)
            ]
        )
        pooled = any(run.record.is_ensemble for run in runs)
        charts = (
            loss_chart(curves[0], pooled=pooled, baseline=runs[0].baseline())
            if len(runs) == 1
            else side_by_side(_chart("train", curves), _chart("validation", curves, table["baseline"].drop_nulls()))
        )
        title = runs_heading("Training", runs, len(names), len(SERIES))
        columns = [replace(column, title=_POOLED_TITLES.get(column.name, column.title)) for column in _COLUMNS]
        rows = Rows(table, columns if pooled else _COLUMNS)
        below = [line(_POOLED_NOTE, "dim")] if pooled else []
        texts: list[RenderableType] = [*below, *(notes([problem]) for problem in problems)]
        return [one_line(title), charts, *(wrapped(text, width) for text in (rows, *texts))]

    def _awaited_job(self, stored: StoredRuns) -> JobStatus | None:
        """The dashboard's own job, if it failed or has nothing to draw yet, and the user chose no run."""
        job = next((job for job in stored.jobs if job.job == self.session.job), None)
        if not job or self.session.marked or self.session.selected:
            return None
        if any(row["status"] == "running" and row["epoch"] for row in stored.runs.values()):
            self._seen_training = job.job
        return None if job.status == "running" and job.job == self._seen_training else job

    async def action_stop(self) -> None:
        await self.ask_to_stop(*self._stoppable)


def _waiting(job: JobStatus, stored: StoredRuns) -> RenderableType:
    """The page of a job that has no curves yet. A job logs only phases that last, so the store tells the first ones."""
    has_run = any(row["status"] == "running" for row in stored.runs.values())
    phase = "Training the first epoch" if has_run else job.message or "Starting, and preparing the quotes"
    about = facts({"phase": f"{phase} ...", "job": job.job, "command": f"volcli {' '.join(job.arguments)}"})
    hint = line("Curves follow the first epoch. x stops the job; q leaves it running.", "dim")
    return Padding(page(heading("Training"), about, hint), (1, 2))


def _chart(part: str, curves: list[list[Epoch]], baselines: Iterable[float] = ()) -> LineChart:
    series = [
        epoch_series(str(number), epochs, part, colour)
        for number, (epochs, colour) in enumerate(zip(curves, SERIES, strict=False), 1)
    ]
    levels = baseline_series(max(curves, key=len), baselines)
    return LineChart(part.title(), "epoch", "RMSE, vol points", [*levels, *series], log_y=True)


def _row(number: int, stored: StoredRuns, run: Run, label: str, epochs: list[Epoch]) -> dict[str, object]:
    record, status = run.record, stored.status(run)
    last, best = epochs[-1], min(epochs, key=lambda epoch: epoch.validation)
    return {
        "number": number,
        "network": label,
        "split": record.split,
        "features": record.listed["features"],
        "dataset": record.dataset,
        "epoch": f"{len(epochs)}/{record.epochs}",
        "status": f"{seconds_left(last, record.epochs):.1f} s left" if status == "running" else status,
        "train": last.train,
        "validation": last.validation,
        "baseline": run.baseline(),
        "best": f"{best.validation:.2f} at {best.number}",
        "speed": last.number / last.seconds,
    }
