"""`volcli walkforward`."""

from typing import Annotated

from volcli.cli import options as o
from volcli.cli.options import option
from volcli.cli.output import Output


def walkforward(
    every: Annotated[str, option("--every", "Retrain each year (default) or month.", "PERIOD")] = "year",
    window: Annotated[int | None, option("--window", "Train on only this many years (default: all).", "YEARS")] = None,
    first: o.First = None,
    last: o.Last = None,
    arch: o.Arch = "16x16x16",
    act: o.Act = "tanh",
    recipe: o.Recipe = None,
    features: o.Features = None,
    since: o.Since = None,
    epochs: o.Epochs = None,
    batch: o.Batch = None,
    lr: o.Rate = None,
    members: o.Members = None,
    tail_weight: o.TailWeight = 0.0,
    anchor: o.Anchor = "auto",
    seed: o.Seed = 0,
    data: o.Data = None,
    threads: o.Threads = None,
    maps: o.Maps = "rmse,bias",
    table: o.Table = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """Retrain as time passes, and score each period against naive forecasts.

    \b
    volcli walkforward
    volcli walkforward --every month --from 2023-01-01 --window 3
    """
    output, measures = Output(json, table, plot, threads), o.chosen_maps(maps)
    from volcli.api.walking import walk_forward
    from volcli.models.mlp.spec import TrainSpec
    from volcli.views.experiments import walk_view

    spec = TrainSpec(
        arch, act, recipe, features, "time", since, None, epochs, batch, lr, members, tail_weight, anchor, seed
    )
    with output.watching() as watch:
        result = walk_forward(
            spec, every=every, window=window, first=first, last=last, data=data, threads=threads, watch=watch
        )
    output.show(result, lambda: walk_view(result, measures), result.table)
