"""`volcli timing`."""

from volcli.cli.options import Data, First, Last, Symbol, Threads
from volcli.cli.output import ChartOutput


def command(
    *,
    first: First = None,
    last: Last = None,
    data: Data = None,
    symbol: Symbol = None,
    threads: Threads = None,
    output: ChartOutput,
) -> None:
    """Illustrate going long vol below the model and short above it.

    \b
    volcli timing --from 2020-01-01
    """
    from volcli.api.timing import timing
    from volcli.views.timing import timing_view

    with output.watching() as watch:
        result = timing(first=first, last=last, data=data, symbol=symbol, threads=threads, watch=watch)
    output.show(result, lambda: timing_view(result), result.table)
