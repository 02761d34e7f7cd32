"""A job's progress on stderr: animated in a terminal, and plain lines anywhere else."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType

from volcli.core.watch import Progress, Watch
from volcli.views.progress import progress_line, progress_view

_QUIET_SECONDS = 0.15
"""A job that ends this soon shows no progress, and does not pay to load what draws it."""
_LOG_SECONDS = 1.0


@contextmanager
def watching() -> Iterator[Watch]:
    """A watch that shows the progress of the work within."""
    console = Console(stderr=True)
    with (_animated if console.is_interactive and not console.no_color else _logged)(console) as on_progress:
        yield Watch(on_progress)


@contextmanager
def _animated(console: Console) -> Iterator[Callable[[Progress], None]]:
    from rich.live import Live

    latest: list[Progress] = []
    started = time.monotonic()

    def draw() -> RenderableType:
        return progress_view(latest[-1], console.height) if latest else ""

    live = Live(console=console, transient=True, refresh_per_second=8, get_renderable=draw, redirect_stdout=False)

    def on_progress(progress: Progress) -> None:
        latest[:] = [progress]
        if not live.is_started and (progress.total is None or time.monotonic() - started > _QUIET_SECONDS):
            live.start(refresh=True)

    try:
        yield on_progress
    finally:
        live.stop()


@contextmanager
def _logged(console: Console) -> Iterator[Callable[[Progress], None]]:
    """A plain line a second, and the last epoch of training."""
    logged_at, logged = time.monotonic(), ""

    def on_progress(progress: Progress) -> None:
        nonlocal logged_at, logged
        trained = progress.detail is not None and progress.done == progress.total
        if (trained or time.monotonic() - logged_at > _LOG_SECONDS) and (text := progress_line(progress)) != logged:
            logged_at, logged = time.monotonic(), text
            console.out(text, highlight=False)

    yield on_progress
