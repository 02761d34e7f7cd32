"""View 2: training curves."""

from collections.abc import Sequence
from typing import ClassVar

import polars as pl
from rich.console import RenderableType
from textual.binding import Binding

from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import SERIES
from volcli.domain.errors import StoreError
from volcli.models.fitting import Epoch
from volcli.runs.jobs import JobStatus
from volcli.runs.run import Run
from volcli.tui.keys import key
from volcli.tui.labels import run_labels
from volcli.tui.layout import one_line, side_by_side, stacked, wrapped
from volcli.tui.listing import listing
from volcli.tui.stored import Stored
from volcli.tui.view import View
from volcli.views.parts import Column, heading, line, notes
from volcli.views.progress import job_line
from volcli.views.runs import loss_chart, seconds_left

_COLUMNS = [
    Column("number", "#"),
    Column("network"),
    Column("split", spare=1),
    Column("epoch"),
    Column("validation", "valid."),
    Column("best"),
    Column("speed", "epochs/s", ",.0f", 2),
    Column("status"),
    Column("features", spare=4),
    Column("train", spare=3),
    Column("dataset", spare=5),
]
_POOLED = "Errors here pool the members of an ensemble; view 1 scores their average."


class TrainingView(View):
    TITLE = "Training"
    FOLLOWS_RUNS = True
    KEYS: ClassVar[Sequence[Binding]] = [key("escape", "back", "Back", "Back to the runs", "esc")]
    _seen_training: str | None = None
    """A job whose curves stay up between its runs."""

    def draw(self, width: int, height: int) -> RenderableType:
        stored = self.session.stored()
        if job := self._awaited_job(stored):
            return notes([job_line(job)])
        runs, curves, problems = [], [], []
        for run in map(Run, self.session.require_runs()[: len(SERIES)]):
            try:
                _, epochs = run.record, run.epochs()
            except StoreError as error:
                problems.append(f"{run.name}: {error}")
                continue
            if epochs:
                runs.append(run)
                curves.append(epochs)
            else:
                problems.append(f"{run.name} is {_status(run, stored)}, and has not finished an epoch.")
        if not runs:
            return notes(problems)
        table = pl.DataFrame(
            [
                _row(number, stored, *run)
                for number, run in enumerate(zip(runs, run_labels(runs), curves, strict=True), 1)
            ]
        )
        charts = (
            loss_chart({"": curves[0]})
            if len(runs) == 1
            else side_by_side(*(_chart(part, curves) for part in ("train", "validation")))
        )
        hint = "mark runs in view 1 to compare them" * (len(runs) + len(problems) == 1)
        title = heading("Training", hint, simulated=any(run.record.simulated for run in runs))
        rows = listing(table, _COLUMNS, width, styles=SERIES)
        below = [line(_POOLED, "dim")] * any((run.record.spec.members or 1) > 1 for run in runs)
        texts: list[RenderableType] = [*below, *(notes([problem]) for problem in problems)]
        return stacked(one_line(title), charts, (rows, len(runs) + 1), *(wrapped(text, width) for text in texts))

    def _awaited_job(self, stored: Stored) -> JobStatus | None:
        """The dashboard's own job, if it failed or has nothing to draw yet, and the user chose no run."""
        job = next((job for job in stored.jobs if job.job == self.session.job), None)
        if not job or self.session.marked or self.session.selected:
            return None
        if any(row["status"] == "running" and row["epoch"] for row in stored.runs.values()):
            self._seen_training = job.job
        return None if job.status == "running" and job.job == self._seen_training else job

    def action_back(self) -> None:
        self.host.action_show(1)


def _status(run: Run, stored: Stored) -> str:
    """As last polled where it can be, since asking a live run's lock takes a while."""
    return stored.runs[run.name]["status"] if run.name in stored.runs and not run.is_finished else run.status()


def _chart(part: str, curves: list[list[Epoch]]) -> LineChart:
    series = [
        Series(str(number), [epoch.number for epoch in epochs], [getattr(epoch, part) for epoch in epochs])
        for number, epochs in enumerate(curves, 1)
    ]
    return LineChart(part.title(), "epoch", "RMSE, vol points", series, log_y=True)


def _row(number: int, stored: Stored, run: Run, label: str, epochs: list[Epoch]) -> dict[str, object]:
    spec, status = run.record.spec, _status(run, stored)
    last, best = epochs[-1], min(epochs, key=lambda epoch: epoch.validation)
    return {
        "number": number,
        "network": label,
        "split": spec.split,
        "features": spec.features,
        "dataset": run.record.dataset,
        "epoch": f"{len(epochs)}/{spec.epochs}",
        "status": f"{seconds_left(last, spec.epochs or 0):.1f} s left" if status == "running" else status,
        "train": last.train,
        "validation": last.validation,
        "best": f"{best.validation:.2f} at {best.number}",
        "speed": last.number / last.seconds,
    }
