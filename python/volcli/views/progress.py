"""A job in progress."""

import polars as pl
from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table

from volcli.charts.palette import BLUE
from volcli.domain.watch import Progress
from volcli.views.parts import heading, line


def progress_line(progress: Progress) -> str:
    if epochs := getattr(progress.detail, "epochs", None):
        from volcli.views.runs import epoch_line

        return epoch_line(epochs[-1], progress.total or 0) + "  (simulated)" * getattr(
            progress.detail, "simulated", False
        )
    return f"{progress.task} {progress.done:,.0f}/{progress.total:,.0f}" if progress.total else progress.task


def progress_view(progress: Progress, height: int) -> RenderableType:
    bar = Table.grid(padding=(0, 1))
    bar.add_row(
        ProgressBar(progress.total, progress.done, width=12, complete_style=BLUE, pulse_style=BLUE),
        line(progress_line(progress)),
    )
    if epochs := getattr(progress.detail, "epochs", None):
        from volcli.views.runs import loss_chart

        return Group(loss_chart({"": list(epochs)}), bar)
    if isinstance(progress.detail, pl.DataFrame) and len(progress.detail):
        from volcli.views.experiments import leaderboard

        title = heading("Leaderboard", "RMSE in vol points", simulated=progress.detail["simulated"].any())
        return Group(title, leaderboard(progress.detail, max(4, height - 10)), bar)
    return bar
