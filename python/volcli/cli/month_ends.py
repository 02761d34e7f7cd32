"""`volcli month-ends`."""

from typing import Annotated

from volcli.cli import options as o
from volcli.cli.options import option
from volcli.cli.output import Output


def month_ends(
    until: Annotated[str, option("--until", "Train up to this day (default 2016-12-31).", "DATE")] = "2016-12-31",
    last: o.Last = None,
    top: Annotated[int, option("--top", "Picks on each side, each month (default 5).", "N")] = 5,
    arch: o.Arch = "16x16x16",
    act: o.Act = "tanh",
    recipe: Annotated[str, option("--recipe", "classic (default) or anchored.", "NAME", "Model")] = "classic",
    since: o.Since = None,
    seed: o.Seed = 0,
    data: o.Data = None,
    threads: o.Threads = None,
    table: o.Table = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """The published screen: train up to 2016, then rank each later month-end.

    \b
    volcli month-ends -o picks.csv
    volcli month-ends --until 2021-12-31
    """
    output = Output(json, table, plot, threads)
    from volcli.api.month_ends import screen_month_ends
    from volcli.models.mlp.spec import TrainSpec
    from volcli.views.raw_screen import month_ends_view

    spec = TrainSpec(arch, act, recipe, since=since, seed=seed)
    with output.watching() as watch:
        result = screen_month_ends(spec, train_until=until, last=last, top=top, data=data, threads=threads, watch=watch)
    output.show(result, lambda: month_ends_view(result), result.picks)
