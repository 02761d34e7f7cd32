"""`volcli runs`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from volcli.cli import options as o
from volcli.cli.output import Output


def list_(table: o.Table = None, json: o.Json = False) -> None:
    """List the runs, oldest first."""
    output = Output(json, table)
    from volcli.api.runs import list_runs
    from volcli.views.runs import runs_view

    result = list_runs()
    output.show(result, lambda: runs_view(result.runs, result.jobs), result.runs)


def by_default(context: typer.Context, table: o.Table = None, json: o.Json = False) -> None:
    """List, show, stop, export and remove runs."""
    if context.invoked_subcommand is None:
        list_(table, json)


def show(run: o.RunName, table: o.Table = None, plot: o.Plot = None, json: o.Json = False) -> None:
    """Show a run's settings, curves and errors."""
    output = Output(json, table, plot)
    from volcli.api.runs import show_run
    from volcli.views.runs import run_view

    result = show_run(run)
    output.show(result, lambda: run_view(result), result.regions)


def remove(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", show_default=False)], json: o.Json = False
) -> None:
    """Delete runs."""
    from volcli.api.runs import remove_runs
    from volcli.views.parts import line

    removed = remove_runs(runs)
    Output(json).show({"removed": removed}, lambda: line(f"Removed {', '.join(removed)}."))


def stop(name: Annotated[str, typer.Argument(metavar="RUN|JOB", show_default=False)], json: o.Json = False) -> None:
    """Stop a detached job, or the process that is training a run."""
    from volcli.api import runs
    from volcli.views.parts import line

    runs.stop(name)
    Output(json).show({"stopping": name}, lambda: line(f"Asked {name} to stop."))


def export(
    run: o.RunName, path: Annotated[Path, typer.Argument(metavar="FILE", show_default=False)], json: o.Json = False
) -> None:
    """Write a run as one file, for another machine."""
    from volcli.api.runs import export_run
    from volcli.views.parts import line

    export_run(run, path)
    Output(json).show({"exported": path}, lambda: line(f"Wrote {path}."))


def import_(path: Annotated[Path, typer.Argument(metavar="FILE", show_default=False)], json: o.Json = False) -> None:
    """Add an exported run to this store."""
    from volcli.api.runs import import_run
    from volcli.views.runs import run_view

    result = import_run(path)
    Output(json).show(result, lambda: run_view(result))


COMMANDS: dict[str, Callable[..., None]] = {
    "list": list_,
    "show": show,
    "stop": stop,
    "remove": remove,
    "export": export,
    "import": import_,
}
