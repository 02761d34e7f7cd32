"""A command's output: its progress on stderr, and its result as a view, as JSON or in files, with their options."""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from volcli.cli.options import OUTPUT, Group, option
from volcli.core.errors import UsageError
from volcli.core.watch import Progress, Watch

if TYPE_CHECKING:
    import polars as pl
    from rich.console import Console, RenderableType


_QUIET_SECONDS = 0.15
"""A job that ends this soon shows no progress, and does not pay to load what draws it."""
_LOG_SECONDS = 1.0


@dataclass(frozen=True)
class Output:
    """Where a result goes. It is made before the work starts, so that a bad path is refused at once."""

    as_json: bool = False
    table: Path | None = None
    plot: Path | None = None

    def __post_init__(self) -> None:
        if self.table:
            from volcli.store.export import check_path

            check_path(self.table)
        if self.plot:
            from volcli.views.images import check_image_path

            check_image_path(self.plot)

    def check_spares(self, *inputs: object) -> None:
        """Refuses to write over or into the command's inputs. One that is no path, as a spot may be, is passed over."""
        if not self.table:
            return
        from volcli.ingest.files.sources import find_files

        paths = [path for given in inputs if isinstance(given, str | Path) and (path := Path(given)).exists()]
        for path in find_files(paths) if self.table.exists() else ():
            if self.table.samefile(path):
                raise UsageError(f"-o would overwrite {path}, which this command reads.", "Give -o another name.")
        for path in paths:
            if self.table.resolve().is_relative_to(path.resolve()):
                raise UsageError(f"-o lies in {path}, and would be read with it next time.", "Give -o another folder.")

    @contextmanager
    def watching(self) -> Iterator[Watch]:
        """A watch that shows progress on stderr: animated in a terminal, and plain lines anywhere else."""
        from rich.console import Console

        console = Console(stderr=True)
        with (_animated if console.is_interactive and not console.no_color else _logged)(console) as on_progress:
            yield Watch(on_progress)

    def show(
        self,
        result: object,
        view: "Callable[[], RenderableType]",
        table: "pl.DataFrame | None" = None,
        charts: "Callable[[], RenderableType] | None" = None,
    ) -> None:
        """Writes and prints a result. `charts` are what is saved as a picture, where the view has no room for them."""
        from volcli.api.result import to_json

        view, simulated = cache(view), bool(getattr(result, "simulated", False))
        if self.table:
            from volcli.store.export import write_table

            if table is None:
                raise UsageError("This result has no table to write.", "Leave out -o.")
            write_table(table, self.table, simulated=simulated)
        if self.plot:
            from volcli.views.images import save_view

            save_view((charts or view)(), self.plot, simulated=simulated)
        if self.as_json:
            print(json.dumps(to_json(result), allow_nan=False))
        else:
            from rich.console import Console

            # Into a pipe, a page is cut to 24 lines whatever the size of the terminal behind it.
            height = shutil.get_terminal_size().lines
            console = Console(
                highlight=False, height=height, color_system=None if os.environ.get("NO_COLOR") else "auto"
            )
            console.print(view())


@contextmanager
def _animated(console: "Console") -> Iterator[Callable[[Progress], None]]:
    from rich.live import Live

    from volcli.views.progress import progress_view

    latest: list[Progress] = []
    started = time.monotonic()

    def draw() -> "RenderableType":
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
def _logged(console: "Console") -> Iterator[Callable[[Progress], None]]:
    """A plain line a second, and the last epoch of training."""
    from volcli.views.progress import progress_line

    logged_at, logged = time.monotonic(), ""

    def on_progress(progress: Progress) -> None:
        nonlocal logged_at, logged
        trained = progress.detail is not None and progress.done == progress.total
        if (trained or time.monotonic() - logged_at > _LOG_SECONDS) and (text := progress_line(progress)) != logged:
            logged_at, logged = time.monotonic(), text
            console.out(text, highlight=False)

    yield on_progress


_OUTPUT = Group(
    Output,
    {
        "table": Annotated[
            Path, option("--output", "Write the whole table to a .csv or .parquet file.", "FILE", OUTPUT, "-o")
        ],
        "plot": Annotated[Path, option("--plot", "Save the charts to a .png or .svg file.", "FILE", OUTPUT)],
        "as_json": Annotated[bool, option("--json", "Print the result as one JSON object.", None, OUTPUT)],
    },
)
ChartOutput = Annotated[Output, _OUTPUT]
TableOutput = Annotated[Output, _OUTPUT.without("plot")]
PlainOutput = Annotated[Output, _OUTPUT.only("as_json")]
