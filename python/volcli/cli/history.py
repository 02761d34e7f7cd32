"""`volcli history`."""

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
    """Give each day's vols, skew, realized vol and rank.

    \b
    volcli history --from 2023-01-01
    volcli history --data demo-stocks -o history.csv
    """
    from volcli.api.history import history
    from volcli.views.history import history_view

    with output.watching() as watch:
        result = history(first=first, last=last, data=data, symbol=symbol, threads=threads, watch=watch)
    output.show(result, lambda: history_view(result), result.table)
