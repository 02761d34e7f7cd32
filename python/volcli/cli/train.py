"""`volcli train`."""

from typing import Annotated

from volcli.cli import options as o
from volcli.cli.detach import run_detached
from volcli.cli.options import option
from volcli.cli.output import Output


def train(
    arch: o.Arch = "16x16x16",
    act: o.Act = "tanh",
    recipe: o.Recipe = None,
    features: o.Features = None,
    split: Annotated[str, option("--split", "time (default), days or random.", "NAME", "Model")] = "time",
    since: o.Since = None,
    until: o.Until = None,
    epochs: o.Epochs = None,
    batch: o.Batch = None,
    lr: o.Rate = None,
    members: o.Members = None,
    tail_weight: o.TailWeight = 0.0,
    anchor: o.Anchor = "auto",
    seed: o.Seed = 0,
    detach: o.Detach = False,
    tui: o.Tui = False,
    data: o.Data = None,
    threads: o.Threads = None,
    table: o.Table = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """Train a network, and show how good it is.

    \b
    volcli train --arch 16x16x16 --act tanh
    volcli train --recipe classic --split random
    volcli train --until 2016-12-31 --tail-weight 0.5
    """
    output = Output(json, table, plot, threads)
    from volcli.api import training
    from volcli.models.mlp.spec import TrainSpec
    from volcli.views.runs import run_view

    spec = TrainSpec(
        arch=arch,
        act=act,
        recipe=recipe,
        features=features,
        split=split,
        since=since,
        until=until,
        epochs=epochs,
        batch=batch,
        lr=lr,
        members=members,
        tail_weight=tail_weight,
        anchor=anchor,
        seed=seed,
    )
    if detach or tui:
        spec.completed()
        run_detached(output, data, view=2 if tui else None)
        return
    with output.watching() as watch:
        result = training.train(spec, data=data, threads=threads, watch=watch)
    output.show(result, lambda: run_view(result), result.regions)
