"""`volcli train`."""

from typing import Annotated, Any

from volcli.cli.detach import run_detached
from volcli.cli.filter_options import Filtering
from volcli.cli.model_options import LEARNING
from volcli.cli.options import Data, Detach, Details, Symbol, Threads, Tui
from volcli.cli.output import ChartOutput


def command(
    *,
    learning: Annotated[dict[str, Any], LEARNING],
    details: Details = False,
    detach: Detach = False,
    tui: Tui = False,
    data: Data = None,
    symbol: Symbol = None,
    filters: Filtering,
    threads: Threads = None,
    output: ChartOutput,
) -> None:
    """Train a model, and show how good it is.

    \b
    volcli train --arch 16x16x16 --act tanh
    volcli train --recipe classic --split random
    volcli train --until 2016-12-31 --tail-weight 0.5
    volcli train --model nowcast --factors 10
    """
    from volcli.api.train import days_allowed, train, trainable
    from volcli.views.runs import run_details, run_view

    if detach or tui:
        # A mistake shows here, and not in the job's log.
        trainable(None, learning["model"], learning["options"])
        days_allowed(None, learning["since"], learning["until"])
        run_detached(output, data, symbol, view="Training" if tui else None)
        return
    with output.watching() as watch:
        result = train(**learning, data=data, symbol=symbol, filters=filters, threads=threads, watch=watch)
    output.show(result, lambda: (run_details if details else run_view)(result), result.regions)
