"""`volcli walkforward`."""

from typing import Annotated, Any

from volcli.cli.expansion import Group
from volcli.cli.groups import MODEL_OPTIONS, TRAINING, ChartOutput, Filtering, Measures
from volcli.cli.options import Data, First, Last, OtherModel, Symbol, Threads, option
from volcli.core import defaults
from volcli.core.errors import UsageError

_NETWORK = TRAINING.without("split", "until")
_GIVEN = Group(dict, {**_NETWORK.options, **MODEL_OPTIONS.options, **_NETWORK.only("arch", "act").options})


def command(
    *,
    every: Annotated[
        str, option("--every", f"Retrain each year or month (default {defaults.WALK_EVERY}).", "PERIOD")
    ] = defaults.WALK_EVERY,
    window: Annotated[int | None, option("--window", "Train on only this many years (default: all).", "YEARS")] = None,
    first: First = None,
    last: Last = None,
    model: OtherModel = None,
    given: Annotated[dict[str, Any], _GIVEN],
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
    from volcli.models.mlp.recipe import TrainSpec
    from volcli.models.protocol import ModelOptions
    from volcli.views.walkforward import walk_view

    is_network = (model or "mlp").lower() == "mlp"
    if unread := sorted(given.keys() - (_NETWORK if is_network else MODEL_OPTIONS).options.keys()):
        raise UsageError(
            f"`{unread[0]}` has no effect on {model or 'mlp'}.", "Leave it out, or choose another --model."
        )
    chosen: dict[str, Any] = (
        {"spec": TrainSpec(**given)} if is_network else {"model": model, "options": ModelOptions(**given)}
    )
    with output.watching() as watch:
        result = walk_forward(
            **chosen,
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
