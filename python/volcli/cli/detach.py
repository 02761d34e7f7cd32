"""`--detach` and `--tui`: the same command again, as a job of its own."""

import sys

import typer

from volcli.cli.output import Output
from volcli.cli.terminal import require_terminal


def in_the_foreground(arguments: list[str]) -> list[str]:
    """A job's arguments without the flags by which it would only start another."""
    return [argument for argument in arguments if argument not in ("--detach", "--tui")]


def run_detached(output: Output, data: str | None, symbol: str | None, view: str | None) -> None:
    """Starts this command as a job, and watches it in a `view` of the dashboard if one is named."""
    from volcli.api.data import require_dataset
    from volcli.api.runs import start_job
    from volcli.cli.tui import open_dashboard
    from volcli.store.jobs import DetachedJob
    from volcli.views.parts import line

    if view:
        require_terminal()
    require_dataset(data, symbol)
    job = start_job(in_the_foreground(sys.argv[1:]))
    code, words = 0, f"Started {job.job}."
    if view:
        code = open_dashboard(data, symbol, view, job.job)
        if not (detached := DetachedJob(job.job)).exists:
            raise typer.Exit(code)
        job = detached.status()
        words = f"{job.job}: {job.status}."
    if job.status == "running":
        words += f"\nWatch it with `volcli tui`, or stop it with `volcli runs stop {job.job}`."
    Output(output.as_json).show(job, lambda: line(f"{words}\nIts output goes to {job.log}."))
    if code:
        raise typer.Exit(code)
