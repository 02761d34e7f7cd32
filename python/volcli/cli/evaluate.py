"""`volcli evaluate`."""

from typing import Annotated

from volcli.cli.filter_options import Filtering
from volcli.cli.options import Last, Measures, RunName, Symbol, Threads, option
from volcli.cli.output import ChartOutput


def command(
    *,
    run: RunName,
    first: Annotated[str | None, option("--from", "The first day (default: the test part).", "DATE")] = None,
    last: Last = None,
    data: Annotated[str | None, option("--data", "The data set (default: the run's own).", "NAME")] = None,
    symbol: Symbol = None,
    filters: Filtering,
    fine: Annotated[bool, option("--fine", "Map the errors on a finer grid.")] = False,
    measures: Measures,
    threads: Threads = None,
    output: ChartOutput,
) -> None:
    """Score a run on its test part, or on a range of days.

    \b
    volcli evaluate latest
    volcli evaluate latest --from 2023-01-01 -o vols.parquet
    """
    from volcli.api.evaluate import evaluate
    from volcli.views.evaluate import evaluation_view

    with output.watching() as watch:
        result = evaluate(
            run,
            first=first,
            last=last,
            data=data,
            symbol=symbol,
            filters=filters,
            fine=fine,
            threads=threads,
            watch=watch,
        )
    output.show(result, lambda: evaluation_view(result, measures), result.table)
