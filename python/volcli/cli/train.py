"""`volcli train`."""

from typing import TYPE_CHECKING, Annotated

from volcli.cli.detach import run_detached
from volcli.cli.groups import TRAINING, ChartOutput, Filtering
from volcli.cli.options import Data, Detach, Details, Symbol, Threads, Tui

if TYPE_CHECKING:
    from volcli.models.mlp.recipe import TrainSpec


def command(
    *,
    spec: Annotated["TrainSpec", TRAINING],
    details: Details = False,
    detach: Detach = False,
    tui: Tui = False,
    data: Data = None,
    symbol: Symbol = None,
    filters: Filtering,
    threads: Threads = None,
    output: ChartOutput,
) -> None:
    """Train a network, and show how good it is.

    \b
    volcli train --arch 16x16x16 --act tanh
    volcli train --recipe classic --split random
    volcli train --until 2016-12-31 --tail-weight 0.5
    """
    from volcli.api.train import train
    from volcli.views.runs import run_details, run_view

    if detach or tui:
        spec.completed()  # A mistake shows here, and not in the job's log.
        run_detached(output, data, symbol, view="Training" if tui else None)
        return
    with output.watching() as watch:
        result = train(spec, data=data, symbol=symbol, filters=filters, threads=threads, watch=watch)
    output.show(result, lambda: (run_details if details else run_view)(result), result.regions)
