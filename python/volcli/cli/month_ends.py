"""`volcli month-ends`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from volcli.cli.model_options import TRAINING
from volcli.cli.options import ClassicFirst, Data, Last, Symbol, Threads, option
from volcli.cli.output import ChartOutput
from volcli.core import defaults

if TYPE_CHECKING:
    from volcli.models.mlp.recipe import TrainSpec


def command(
    *,
    until: Annotated[
        str, option("--until", f"Train up to this day (default {defaults.MONTH_ENDS_UNTIL}).", "DATE")
    ] = defaults.MONTH_ENDS_UNTIL,
    last: Last = None,
    top: Annotated[
        int, option("--top", f"Picks on each side, each month (default {defaults.MONTH_ENDS_TOP}).", "N")
    ] = defaults.MONTH_ENDS_TOP,
    recipe: ClassicFirst = None,
    spec: Annotated["TrainSpec", TRAINING.only("arch", "act", "since", "seed")],
    data: Data = None,
    symbol: Symbol = None,
    threads: Threads = None,
    output: ChartOutput,
) -> None:
    """Train up to 2016, and screen each later month-end.

    \b
    volcli month-ends -o picks.csv
    volcli month-ends --until 2021-12-31
    """
    from volcli.api.month_ends import screen_month_ends
    from volcli.views.month_ends import month_ends_view

    spec = replace(spec, recipe=recipe)
    with output.watching() as watch:
        result = screen_month_ends(
            spec, train_until=until, last=last, top=top, data=data, symbol=symbol, threads=threads, watch=watch
        )
    output.show(result, lambda: month_ends_view(result), result.picks)
