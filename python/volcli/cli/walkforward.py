"""`volcli walkforward`."""

from typing import TYPE_CHECKING, Annotated

from volcli.cli import groups as g
from volcli.cli import options as o
from volcli.cli.options import option
from volcli.core import defaults

if TYPE_CHECKING:
    from volcli.models.mlp.spec import TrainSpec


def walkforward(
    *,
    every: Annotated[
        str, option("--every", f"Retrain each year or month (default {defaults.WALK_EVERY}).", "PERIOD")
    ] = defaults.WALK_EVERY,
    window: Annotated[int | None, option("--window", "Train on only this many years (default: all).", "YEARS")] = None,
    first: o.First = None,
    last: o.Last = None,
    spec: Annotated["TrainSpec", g.TRAINING.without("split", "until")],
    data: o.Data = None,
    threads: o.Threads = None,
    measures: g.Measures,
    output: g.ChartOutput,
) -> None:
    """Retrain as time passes, and score each period against naive forecasts.

    \b
    volcli walkforward
    volcli walkforward --every month --from 2023-01-01 --window 3
    """
    from volcli.api.walkforward import walk_forward
    from volcli.views.walkforward import walk_view

    with output.watching() as watch:
        result = walk_forward(
            spec, every=every, window=window, first=first, last=last, data=data, threads=threads, watch=watch
        )
    output.show(result, lambda: walk_view(result, measures), result.table)
