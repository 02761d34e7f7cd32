"""A job in progress."""

from typing import TYPE_CHECKING

import polars as pl
from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table

from volcli.charts.palette import BLUE, GREY
from volcli.core.watch import Progress
from volcli.views.parts import heading, line

if TYPE_CHECKING:
    from volcli.store.jobs import JobStatus
    from volcli.training.trainer import Training


def job_line(job: "JobStatus") -> str:
    """A job in one line. Its progress or error comes before its command, which a narrow terminal may crop."""
    state = "died" if job.status == "dead" else job.status
    return f"{job.job} {state}: {job.message} ({' '.join(job.arguments)})".replace(":  (", " (")


def _training(progress: Progress) -> "Training | None":
    if progress.detail is None:  # Commands that train nothing need not load the models.
        return None
    from volcli.training.trainer import Training

    return progress.detail if isinstance(progress.detail, Training) and progress.detail.epochs else None


def progress_line(progress: Progress) -> str:
    if training := _training(progress):
        from volcli.views.runs import epoch_line

        words = epoch_line(training.epochs[-1], progress.total or 0)
        return f"{words}  (simulated)" if training.simulated else words
    return f"{progress.task} {progress.done:,.0f}/{progress.total:,.0f}" if progress.total else progress.task


def progress_view(progress: Progress, height: int) -> RenderableType:
    bar = Table.grid(padding=(0, 1))
    bar.add_row(
        ProgressBar(progress.total, progress.done, width=12, style=GREY, complete_style=BLUE, pulse_style=BLUE),
        line(progress_line(progress)),
    )
    if training := _training(progress):
        from volcli.views.runs import loss_chart

        return Group(loss_chart(list(training.epochs)), bar)
    if isinstance(progress.detail, pl.DataFrame) and len(progress.detail):
        from volcli.views.sweep import leaderboard

        title = heading("Leaderboard", "RMSE in vol points", simulated=progress.detail["simulated"].any())
        return Group(title, leaderboard(progress.detail, max(4, height - 10)), bar)
    return bar
