"""`volcli sweep`."""

from dataclasses import replace
from typing import Annotated, Any

from volcli.cli.detach import run_detached
from volcli.cli.filter_options import Filtering
from volcli.cli.model_options import LEARNING
from volcli.cli.options import ClassicFirst, Data, Detach, Symbol, Threads, Tui, listed, numbers, option
from volcli.cli.output import TableOutput
from volcli.core import defaults

_GRID = "Grid"


def command(
    *,
    arch: Annotated[
        list[str] | None, option("--arch", "The shapes to try (default 4x4,16x16x16,128x128).", "LIST", _GRID)
    ] = None,
    act: Annotated[
        list[str] | None, option("--act", "The activations to try (default relu,tanh,softplus).", "LIST", _GRID)
    ] = None,
    features: Annotated[
        list[str] | None, option("--features", "The sets of inputs to try (default state).", "LIST", _GRID)
    ] = None,
    split: Annotated[
        list[str] | None, option("--split", "The splits to try (default random,time).", "LIST", _GRID)
    ] = None,
    factors: Annotated[
        str | None, option("--factors", "The numbers of factors to try, of nowcast or pca.", "LIST", _GRID)
    ] = None,
    seeds: Annotated[
        int, option("--seeds", f"The seeds to train each with (default {defaults.SWEEP_SEEDS}).", "N", _GRID)
    ] = defaults.SWEEP_SEEDS,
    recipe: ClassicFirst = None,
    learning: Annotated[dict[str, Any], LEARNING.without("arch", "act", "recipe", "features", "split", "factors")],
    scheduler: Annotated[str | None, option("--scheduler", "Train on this Dask cluster.", "ADDRESS")] = None,
    detach: Detach = False,
    tui: Tui = False,
    data: Data = None,
    symbol: Symbol = None,
    filters: Filtering,
    threads: Threads = None,
    output: TableOutput,
) -> None:
    """Train a grid of models and compare them.

    \b
    volcli sweep
    volcli sweep --arch 8x8,32x32 --act tanh --features geometry,state
    volcli sweep --recipe anchored --split time --scheduler tcp://host:8786
    volcli sweep --model pca --factors 3:12:3

    Run it again to resume.
    """
    from volcli.api.sweep import grid_models, sweep
    from volcli.api.train import days_allowed
    from volcli.training.sweep_grid import Grid
    from volcli.views.sweep import sweep_view

    axes = {"archs": arch, "acts": act, "features": features, "splits": split}
    others = {"factors": list(map(round, numbers("factors", factors) or ()))} if factors else {}
    grid = Grid(
        **{name: listed(",".join(values)) for name, values in axes.items() if values}, seeds=seeds, options=others
    )
    learning["options"] = replace(learning["options"], recipe=recipe)
    if detach or tui:
        # A mistake shows here, and not in the job's log.
        grid_models(grid, None, learning["model"], learning["options"])
        days_allowed(None, learning["since"], learning["until"])
        run_detached(output, data, symbol, view="Runs" if tui else None)
        return
    with output.watching() as watch:
        result = sweep(
            grid,
            **learning,
            data=data,
            symbol=symbol,
            filters=filters,
            scheduler=scheduler,
            threads=threads,
            watch=watch,
        )
    output.show(result, lambda: sweep_view(result), result.runs)
