"""`volcli runs`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from volcli.cli.options import Details, RunName, argument
from volcli.cli.output import ChartOutput, Output, PlainOutput, TableOutput
from volcli.core.errors import UsageError


def list_(output: TableOutput) -> None:
    """List the runs, oldest first.

    \b
    volcli runs list -o runs.csv
    """
    from volcli.api.runs import list_runs
    from volcli.views.run_list import runs_view

    result = list_runs()
    output.show(result, lambda: runs_view(result.runs, result.jobs), result.runs)


def command(context: typer.Context, output: TableOutput) -> None:
    """List, show, stop, export and remove trained models.

    \b
    volcli runs
    volcli runs show latest

    Without a command, it lists them.
    """
    if context.invoked_subcommand is None:
        list_(output)
    elif output != Output():
        raise UsageError(
            f"--json and -o have no effect before '{context.invoked_subcommand}'.", "Put options after the subcommand."
        )


def show(*, run: RunName, details: Details = False, output: ChartOutput) -> None:
    """Show a run's settings, curves and errors.

    \b
    volcli runs show latest --details
    """
    from volcli.api.runs import show_run
    from volcli.views.runs import run_details, run_view

    result = show_run(run)
    output.show(result, lambda: (run_details if details else run_view)(result), result.regions)


def remove(
    runs: Annotated[list[str], argument("RUN...", "Each run's name, or the start or the end of it.")],
    output: PlainOutput,
) -> None:
    """Delete runs.

    \b
    volcli runs remove latest
    """
    from volcli.api.runs import remove_runs
    from volcli.views.parts import line

    removed = remove_runs(runs)
    output.show({"removed": removed}, lambda: line(f"Removed {', '.join(removed)}."))


def stop(
    name: Annotated[str, argument("RUN|JOB", "Its name, as `volcli runs` lists it.")], output: PlainOutput
) -> None:
    """Stop a detached job, or the process that is training a run.

    \b
    volcli runs stop latest
    """
    from volcli.api import runs
    from volcli.views.parts import line

    runs.stop(name)
    output.show({"stopping": name}, lambda: line(f"Asked {name} to stop."))


def export(
    run: RunName, path: Annotated[Path, argument("FILE", "The .zip file to write.")], output: PlainOutput
) -> None:
    """Write a run as one .zip file, for another machine.

    \b
    volcli runs export latest network.zip
    """
    from volcli.api.runs import export_run
    from volcli.views.parts import line

    export_run(run, path)
    output.show({"exported": path}, lambda: line(f"Wrote {path}."))


def import_(
    path: Annotated[Path, argument("FILE", "A .zip file from `volcli runs export`.")], output: PlainOutput
) -> None:
    """Add an exported run to this store.

    \b
    volcli runs import network.zip
    """
    from volcli.api.runs import import_run
    from volcli.views.parts import line

    result = import_run(path)
    output.show(result, lambda: line(f"Added run {result.run}, trained on {result.dataset}."))


COMMANDS: dict[str, Callable[..., None]] = {
    "list": list_,
    "show": show,
    "stop": stop,
    "remove": remove,
    "export": export,
    "import": import_,
}
