"""`volcli train`."""

from typing import TYPE_CHECKING, Annotated

from volcli.cli import groups as g
from volcli.cli import options as o
from volcli.cli.detach import run_detached

if TYPE_CHECKING:
    from volcli.models.mlp.spec import TrainSpec


def train(
    *,
    spec: Annotated["TrainSpec", g.TRAINING],
    detach: o.Detach = False,
    tui: o.Tui = False,
    data: o.Data = None,
    threads: o.Threads = None,
    output: g.ChartOutput,
) -> None:
    """Train a network, and show how good it is.

    \b
    volcli train --arch 16x16x16 --act tanh
    volcli train --recipe classic --split random
    volcli train --until 2016-12-31 --tail-weight 0.5
    """
    from volcli.api import training
    from volcli.views.runs import run_view

    if detach or tui:
        spec.completed()  # A mistake shows here, and not in the job's log.
        run_detached(output, data, view=2 if tui else None)
        return
    with output.watching() as watch:
        result = training.train(spec, data=data, threads=threads, watch=watch)
    output.show(result, lambda: run_view(result), result.regions)
