"""`volcli month-ends`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from volcli.cli import groups as g
from volcli.cli import options as o
from volcli.cli.options import option
from volcli.core import defaults

if TYPE_CHECKING:
    from volcli.models.mlp.spec import TrainSpec


def month_ends(
    *,
    until: Annotated[
        str, option("--until", f"Train up to this day (default {defaults.MONTH_ENDS_UNTIL}).", "DATE")
    ] = defaults.MONTH_ENDS_UNTIL,
    last: o.Last = None,
    top: Annotated[
        int, option("--top", f"Picks on each side, each month (default {defaults.MONTH_ENDS_TOP}).", "N")
    ] = defaults.MONTH_ENDS_TOP,
    recipe: o.ClassicFirst = None,
    spec: Annotated["TrainSpec", g.TRAINING.only("arch", "act", "since", "seed")],
    data: o.Data = None,
    threads: o.Threads = None,
    output: g.ChartOutput,
) -> None:
    """The published screen: train up to 2016, then rank each later month-end.

    \b
    volcli month-ends -o picks.csv
    volcli month-ends --until 2021-12-31
    """
    from volcli.api.month_ends import screen_month_ends
    from volcli.views.month_ends import month_ends_view

    spec = replace(spec, recipe=recipe)
    with output.watching() as watch:
        result = screen_month_ends(spec, train_until=until, last=last, top=top, data=data, threads=threads, watch=watch)
    output.show(result, lambda: month_ends_view(result), result.picks)
