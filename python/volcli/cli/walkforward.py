"""`volcli walkforward`."""

from typing import TYPE_CHECKING, Annotated

from volcli.cli.allocators import keep_one_heap
from volcli.cli.filter_options import Filtering
from volcli.cli.model_options import LEARNING, MODEL_OPTIONS
from volcli.cli.options import Data, First, Group, Last, Measures, OtherModel, Symbol, Threads, option
from volcli.cli.output import ChartOutput
from volcli.core import defaults

if TYPE_CHECKING:
    from volcli.models.protocol import ModelOptions

_OPTIONS = Group(MODEL_OPTIONS.build, LEARNING.without("model", "split", "until").options)


def command(
    *,
    every: Annotated[
        str, option("--every", f"Retrain each year or month (default {defaults.WALK_EVERY}).", "PERIOD")
    ] = defaults.WALK_EVERY,
    window: Annotated[int | None, option("--window", "Train on only this many years (default: all).", "YEARS")] = None,
    first: First = None,
    last: Last = None,
    model: OtherModel = None,
    options: Annotated["ModelOptions", _OPTIONS],
    data: Data = None,
    symbol: Symbol = None,
    filters: Filtering,
    threads: Threads = None,
    measures: Measures,
    output: ChartOutput,
) -> None:
    """Retrain as time passes, and score against naive forecasts.

    \b
    volcli walkforward
    volcli walkforward --every month --from 2023-01-01 --window 3
    volcli walkforward --model pca
    """
    from volcli.api.walkforward import walk_forward
    from volcli.views.walkforward import walk_view

    if model in (None, defaults.LEARNER):
        keep_one_heap()
    with output.watching() as watch:
        result = walk_forward(
            model=model,
            options=options,
            every=every,
            window=window,
            first=first,
            last=last,
            data=data,
            symbol=symbol,
            filters=filters,
            with_table=output.table is not None,
            threads=threads,
            watch=watch,
        )
    output.show(result, lambda: walk_view(result, measures), result.table)
