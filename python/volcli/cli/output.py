"""A command's result: on stdout as a view or as JSON, and in files."""

import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from volcli.domain.errors import UsageError
from volcli.domain.watch import Watch

if TYPE_CHECKING:
    import polars as pl
    from rich.console import RenderableType


class Output:
    """Made before the work starts, so that a path that cannot be written is refused at once."""

    def __init__(
        self, as_json: bool, table: Path | None = None, plot: Path | None = None, threads: int | None = None
    ) -> None:
        if threads is not None and threads > 0:
            # Polars reads this as it loads, which it has not done yet.
            os.environ["POLARS_MAX_THREADS"] = str(min(threads, os.cpu_count() or 1))
        self._as_json, self._table, self._plot = as_json, table, plot
        if table:
            from volcli.storage.export import check_path

            check_path(table)
        if plot:
            from volcli.views.images import check_image_path

            check_image_path(plot)

    def without_files(self) -> "Output":
        return Output(self._as_json)

    def watching(self) -> AbstractContextManager[Watch]:
        from volcli.cli.progress import watching

        return watching()

    def show(self, result: object, view: "Callable[[], RenderableType]", table: "pl.DataFrame | None" = None) -> None:
        from volcli.api.result import to_json

        simulated = bool(getattr(result, "simulated", False))
        if self._table:
            from volcli.storage.export import write_table

            if table is None:
                raise UsageError("This result has no table to write.", "Leave out -o.")
            write_table(table, self._table, simulated=simulated)
        if self._plot:
            from volcli.views.images import save_view

            save_view(view(), self._plot, simulated=simulated)
        if self._as_json:
            print(json.dumps(to_json(result), allow_nan=False))
        else:
            from rich.console import Console

            Console(highlight=False, color_system=None if os.environ.get("NO_COLOR") else "auto").print(view())
