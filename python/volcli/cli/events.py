"""`volcli events`."""

from typing import Annotated

from volcli.cli.options import Data, Day, Symbol, Threads, option
from volcli.cli.output import TableOutput


def command(
    *,
    date: Day = "latest",
    past: Annotated[bool, option("--past", "Show and write the events that have passed.")] = False,
    data: Data = None,
    symbol: Symbol = None,
    threads: Threads = None,
    output: TableOutput,
) -> None:
    """Give the move that is priced for each coming event.

    \b
    volcli events --data demo-stocks
    volcli events 2023-10-20 --data demo-stocks --symbol SIM.A
    volcli events --data demo-stocks --past -o past.csv

    `volcli data events FILE` loads their dates.
    """
    from volcli.api.events import events
    from volcli.views.events import events_view

    with output.watching() as watch:
        result = events(date, data=data, symbol=symbol, threads=threads, watch=watch)
    output.show(result, lambda: events_view(result, only_past=past), result.past if past else result.events)
