"""View 2: training curves."""

import polars as pl
from rich.console import RenderableType

from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import SERIES
from volcli.models.fitting import Epoch
from volcli.runs.jobs import DetachedJob
from volcli.runs.run import Run
from volcli.tui.drawing import listing, one_line, side_by_side, stacked
from volcli.tui.view import View
from volcli.views.parts import Column, heading, notes
from volcli.views.runs import job_lines, loss_chart, seconds_left

_COLUMNS = [
    Column("number", "#"),
    Column("network"),
    Column("split"),
    Column("epoch"),
    Column("validation", "valid."),
    Column("best"),
    Column("speed", "epochs/s", ",.0f"),
    Column("left"),
    Column("features", spare=1),
    Column("train", spare=2),
    Column("dataset", spare=3),
]


class TrainingView(View):
    TITLE = "Training"
    FOLLOWS_RUNS = True

    def draw(self, width: int, height: int) -> RenderableType:
        if self.session.job and not (self.session.marked or self.session.selected):
            job = DetachedJob(self.session.job).status()
            if job.status in ("failed", "dead") or (
                job.status == "running" and self.session.runs().filter(pl.col("epoch") > 0, status="running").is_empty()
            ):
                return notes(job_lines([job]))
        runs = [Run(name) for name in self.session.require_runs()[: len(SERIES)]]
        curves = [run.epochs() for run in runs]
        table = pl.DataFrame(
            [_row(number, run, epochs) for number, (run, epochs) in enumerate(zip(runs, curves, strict=True), 1)]
        )
        charts = (
            loss_chart({"": curves[0]})
            if len(runs) == 1
            else side_by_side(*(_chart(part, curves) for part in ("train", "validation")))
        )
        title = heading(
            "Training", "mark runs in view 1 to compare them", simulated=any(run.record.simulated for run in runs)
        )
        return stacked(
            one_line(title), charts, (listing(table, _COLUMNS, width, len(runs) + 1, None, SERIES), len(runs) + 1)
        )


def _chart(part: str, curves: list[list[Epoch]]) -> LineChart:
    series = [
        Series(str(number), [epoch.number for epoch in epochs], [getattr(epoch, part) for epoch in epochs])
        for number, epochs in enumerate(curves, 1)
    ]
    return LineChart(part.title(), "epoch", "RMSE, vol points", series, log_y=True)


def _row(number: int, run: Run, epochs: list[Epoch]) -> dict[str, object]:
    spec, status = run.record.spec, run.status()
    row: dict[str, object] = dict.fromkeys(column.name for column in _COLUMNS)
    row |= {
        "number": number,
        "network": f"{spec.arch} {spec.act}",
        "split": spec.split,
        "features": spec.features,
        "dataset": run.record.dataset,
    }
    row |= {"epoch": f"{len(epochs)}/{spec.epochs}", "left": status}
    if epochs:
        last, best = epochs[-1], min(epochs, key=lambda epoch: epoch.validation)
        row |= {
            "train": last.train,
            "validation": last.validation,
            "best": f"{best.validation:.2f} at {best.number}",
            "speed": last.number / last.seconds,
        }
        row |= {"left": f"{seconds_left(last, spec.epochs or 0):.1f} s"} if status == "running" else {}
    return row
