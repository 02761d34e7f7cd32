"""`volcli correlate`."""

from typing import Annotated

from volcli.cli.options import Data, Day, First, Symbol, Threads, option
from volcli.cli.output import ChartOutput
from volcli.core import defaults


def command(
    *,
    date: Day = "latest",
    monthly: Annotated[bool, option("--monthly", "Draw a map for each month, and not only the last.")] = False,
    first: First = None,
    window: Annotated[
        int, option("--window", f"The days that each map covers (default {defaults.CORRELATION_WINDOW}).", "N")
    ] = defaults.CORRELATION_WINDOW,
    data: Data = None,
    symbol: Symbol = None,
    threads: Threads = None,
    output: ChartOutput,
) -> None:
    """Map the rolling correlations of eight daily features.

    \b
    volcli correlate 2020-03-31
    volcli correlate 2020-06-30 --monthly --from 2020-01-01
    """
    from volcli.api.correlate import correlate
    from volcli.views.correlate import correlation_view

    with output.watching() as watch:
        result = correlate(date, window=window, first=first, data=data, symbol=symbol, threads=threads, watch=watch)
    output.show(result, lambda: correlation_view(result, monthly=monthly), result.table)
