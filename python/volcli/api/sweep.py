"""`sweep`: a grid of runs, compared across seeds."""

from dataclasses import dataclass

import polars as pl

from volcli.api.data import open_dataset
from volcli.api.result import FromData, origin
from volcli.api.train import days_allowed, trainable
from volcli.core.checks import DateLike
from volcli.core.errors import UsageError
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.filters import FilterOptions
from volcli.models.mlp.recipe import TrainSpec
from volcli.models.protocol import Model, ModelLike, ModelOptions
from volcli.store.histories import history_of
from volcli.training.sweep_grid import Grid
from volcli.training.sweeps import across_seeds, train_grid


@dataclass(frozen=True)
class Sweep(FromData):
    """The runs of a sweep, and its cells."""

    model: str
    """The model's name."""
    recipe: str | None
    """The recipe of its runs, if they are of the network."""
    resumed: int
    """The number of runs that were there from an earlier, interrupted or identical sweep."""
    runs: pl.DataFrame
    """A row for each run."""
    cells: pl.DataFrame
    """Validation RMSE across seeds: `mean` and `spread` (the standard deviation).

    `tied` marks those within noise of the best.
    """


def sweep(
    grid: Grid | None = None,
    base: TrainSpec | None = None,
    *,
    model: ModelLike | None = None,
    options: ModelOptions | None = None,
    since: DateLike | None = None,
    until: DateLike | None = None,
    data: str | None = None,
    symbol: str | None = None,
    filters: FilterOptions | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Sweep:
    """Trains every run of the grid that is not stored yet, of the network or of a `model`'s name or class.

    `base`, or else `options`, gives the settings that they share.
    """
    threads, span = thread_count(threads), days_allowed(base, since, until)
    models = grid_models(grid or Grid(), base, model, options, watch)
    if scheduler and not models[0].trains_on_a_cluster:
        raise UsageError(f"`scheduler` has no effect on {models[0].name}, which trains here.", "Leave it out.")
    dataset = open_dataset(data, watch, symbol=symbol, filters=filters)
    table, resumed = train_grid(history_of(dataset), models, span, scheduler, threads, watch)
    recipes = " and ".join(table["recipe"].drop_nulls().unique(maintain_order=True)) or None
    return Sweep(
        **origin(dataset), model=models[0].name, recipe=recipes, resumed=resumed, runs=table, cells=across_seeds(table)
    )


def grid_models(
    grid: Grid, base: TrainSpec | None, model: ModelLike | None, options: ModelOptions | None, watch: Watch = UNWATCHED
) -> list[Model]:
    """The model of each run of a sweep."""
    return list(grid.models(trainable(base, model, options, 1, watch), model, options or ModelOptions(), watch))
