"""`sweep`: a grid of runs, compared across seeds."""

from dataclasses import dataclass

import polars as pl

from volcli.api.data import open_dataset
from volcli.api.result import FromData, origin
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.filters import FilterOptions
from volcli.models.mlp.recipe import TrainSpec
from volcli.store.series import history_of
from volcli.training.sweeps import Grid, across_seeds, train_grid


@dataclass(frozen=True)
class Sweep(FromData):
    """The runs of a sweep, and its cells."""

    recipe: str | None
    """The recipe of its runs."""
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
    data: str | None = None,
    symbol: str | None = None,
    filters: FilterOptions | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Sweep:
    """Trains every run of the grid that is not stored yet. `base` gives the settings that they share."""
    specs, threads = (grid or Grid()).specs(base or TrainSpec()), thread_count(threads)
    dataset = open_dataset(data, watch, symbol=symbol, filters=filters)
    table, resumed = train_grid(history_of(dataset), specs, scheduler, threads, watch)
    recipes = " and ".join(dict.fromkeys(str(spec.recipe) for spec in specs))
    return Sweep(**origin(dataset), recipe=recipes, resumed=resumed, runs=table, cells=across_seeds(table))
