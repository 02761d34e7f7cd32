"""`volcli evaluate`."""

from typing import Annotated

from volcli.cli import groups as g
from volcli.cli import options as o
from volcli.cli.options import option


def evaluate(
    *,
    run: o.RunName,
    first: o.First = None,
    last: o.Last = None,
    data: Annotated[str | None, option("--data", "Data set (default: the run's own).", "NAME")] = None,
    fine: Annotated[bool, option("--fine", "Map errors on the finer grid.")] = False,
    measures: g.Measures,
    threads: o.Threads = None,
    output: g.ChartOutput,
) -> None:
    """Score a run on its test part, or on a range of days.

    \b
    volcli evaluate latest
    volcli evaluate latest --from 2023-01-01 -o vols.parquet
    """
    from volcli.api import evaluate as evaluation
    from volcli.views.evaluate import evaluation_view

    with output.watching() as watch:
        result = evaluation.evaluate(run, first=first, last=last, data=data, fine=fine, threads=threads, watch=watch)
    output.show(result, lambda: evaluation_view(result, measures), result.table)
