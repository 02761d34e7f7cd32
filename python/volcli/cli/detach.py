"""`--detach` and `--tui`: the same command again, as a job of its own."""

import sys

from volcli.cli.output import Output


def run_detached(output: Output, data: str | None, view: int | None) -> None:
    from volcli.api.runs import start_job
    from volcli.cli.tui import open_dashboard, require_terminal
    from volcli.views.parts import line

    if view:
        require_terminal()
    job = start_job([argument for argument in sys.argv[1:] if argument not in ("--detach", "--tui")])
    if view:
        open_dashboard(data, view, job.job)
    else:
        words = (
            f"Started {job.job}. Watch it with `volcli tui`, or stop it with `volcli runs stop "
            f"{job.job}`. Its output goes to {job.log}."
        )
        output.without_files().show(job, lambda: line(words))
