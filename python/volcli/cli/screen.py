"""`volcli screen`."""

from typing import Annotated

from volcli.cli import options as o
from volcli.cli.options import option
from volcli.cli.output import Output


def screen(
    date: o.Day,
    raw: Annotated[bool, option("--raw", "The classic ranking, by market less model vol.")] = False,
    run: Annotated[str | None, option("--run", "Use this run.", "RUN")] = None,
    top: Annotated[int, option("--top", "Picks to show (default 12).", "N")] = 12,
    data: o.Data = None,
    threads: o.Threads = None,
    table: o.Table = None,
    json: o.Json = False,
) -> None:
    """List a day's cheap and rich options."""
    output = Output(json, table, threads=threads)
    from volcli.api.raw_screening import screen_raw
    from volcli.views.raw_screen import raw_view

    with output.watching() as watch:
        result = screen_raw(date, top=top, run=run, data=data, threads=threads, watch=watch)
    output.show(result, lambda: raw_view(result), result.table)
