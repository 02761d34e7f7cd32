"""`volcli chain`."""

from typing import Annotated

from volcli.cli.groups import ChartOutput, Days, ForModels
from volcli.cli.options import Data, Day, ModelName, Symbol, Threads, option
from volcli.core import defaults
from volcli.core.checks import within

_ROWS = 15


def command(
    *,
    date: Day,
    expiry: Annotated[
        str, option("--expiry", f"A date, or the nearest to a term (default {defaults.CHAIN_EXPIRY}).", "DATE|TERM")
    ] = defaults.CHAIN_EXPIRY,
    root: Annotated[
        str | None, option("--root", "Where two share the expiry (default: the underlying's own, as SPX).", "ROOT")
    ] = None,
    rows: Annotated[int, option("--rows", f"Strikes to show (default {_ROWS}). -o writes all.", "N")] = _ROWS,
    model: ModelName = defaults.MODEL,
    options: ForModels,
    data: Data = None,
    symbol: Symbol = None,
    days: Days,
    threads: Threads = None,
    output: ChartOutput,
) -> None:
    """Show one expiry's quotes beside their fair values and Greeks.

    \b
    volcli chain 2021-06-30 --expiry 2021-09-17
    volcli chain latest --expiry 30d --rows 40
    """
    from volcli.api.chain import chain
    from volcli.views.chain import chain_charts, chain_view

    within("rows", rows, 1, 10**6)
    with output.watching() as watch:
        result = chain(
            date,
            expiry=expiry,
            root=root,
            model=model,
            options=options,
            data=data,
            symbol=symbol,
            min_days=days.min_days,
            max_days=days.max_days,
            threads=threads,
            watch=watch,
        )
    output.show(result, lambda: chain_view(result, rows), result.table, lambda: chain_charts(result))
