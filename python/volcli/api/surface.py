"""`surface`: a day's surface on a grid, with its carry, local vol and density."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.analysis.grids import grid_notes, grid_table, usual_tenors
from volcli.analysis.marks import LONGEST_YEARS
from volcli.analysis.universe import each_underlying, skipped_notes
from volcli.api.data import open_whole
from volcli.api.result import FromData, snapshot_fields, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike, within
from volcli.core.errors import DataError, UsageError
from volcli.core.notes import Note, one_of_each_kind
from volcli.core.units import DAYS_PER_YEAR, Floats
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.contradictions import on_contradictions
from volcli.market.filters import FilterOptions
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.protocol import ModelLike, ModelOptions
from volcli.store.datasets import Dataset
from volcli.training.retraining import day_and_model
from volcli.training.trained import missing_input_notes

_DELTAS = (10, 25, 50)
_LONGEST_DAYS = LONGEST_YEARS * DAYS_PER_YEAR
_MOST_POINTS = 2_000_000
_LEAST_PERCENT = 10
"""The moneyness from which a whole list is read as percentages."""


@dataclass(frozen=True)
class SurfaceGrid(FromData):
    """A surface by tenor and by delta, moneyness or strike."""

    symbol: str | None
    """The underlying. It is None where the grid covers several, as are `time`, `currency`, `spot` and `surface`."""
    date: dt.date
    """The trading day."""
    time: dt.time | None
    """The snapshot's time of day, on its venue's clock."""
    instant: dt.datetime | None
    """The date and time on that clock. An evening session starts the day before its trading day."""
    model: str
    """The model's name."""
    currency: str | None
    """The currency of prices."""
    spot: float | None
    """The underlying's price."""
    axis: str
    """`delta`, `moneyness` or `strike`."""
    table: pl.DataFrame
    """A row for each point, in order of `symbol`, `days` and `strike`.

    - `tau`, `forward`, `rate`: the days over 365, and the forward and the continuous rate to then.
    - `moneyness`, `delta`: the strike over the forward, and Black's forward delta. That is negative for a put, and of
      the option out of the money unless deltas were asked for.
    - `iv`, `call`, `put`: the implied vol, and the European prices at it.
    - `density`, `probability_below`: the underlying's distribution at that tenor, for one unit of its price.
    - `local_vol`: Dupire's, with dividends as a yield, averaged over the point's surroundings. It is at most four times
      `iv`, equals `iv` where there is next to no probability, and is null where the model has an arbitrage.
    - `extrapolated`: whether the point lies beyond the quoted strikes or expiries.
    """
    notes: list[Note]
    """What was assumed, and what the reader should know."""
    surface: Surface | None = unlisted()
    """The surface, which gives the vols, prices and Greeks of any contracts."""
    day: Snapshot | None = unlisted()
    """The snapshot that was fitted."""


def surface(
    date: DateLike,
    model: ModelLike = defaults.MODEL,
    options: ModelOptions | None = None,
    *,
    tenors: Sequence[float] | None = None,
    deltas: Sequence[float] | None = None,
    moneyness: Sequence[float] | None = None,
    strikes: Sequence[float] | None = None,
    data: str | None = None,
    symbol: str | None = None,
    min_days: int | None = None,
    max_days: int | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> SurfaceGrid:
    """Vols, forwards, rates, local vols and densities on a grid. Without a `symbol`, it covers every underlying.

    `tenors` are calendar days. Each of `deltas`, such as 25, gives a put and a call. `moneyness` is the strike over
    the forward.
    """
    axis, points = _axis(deltas, moneyness, strikes)
    days = None if tenors is None else _checked("tenors", tenors, 1 / 24, _LONGEST_DAYS)
    if days is not None and len(days) * len(points) > _MOST_POINTS:
        raise UsageError(f"The grid would have {len(days) * len(points):,} points.", "Take larger steps.")
    catalogue, narrowed = open_whole(data, watch), FilterOptions(min_days=min_days, max_days=max_days)
    several = catalogue.covers_several(symbol)

    def grid_of(dataset: Dataset) -> SurfaceGrid:
        stale = dataset.stale_notes(date)
        if several and stale:
            raise DataError(stale[0], "Give a date.")
        quiet = watch.quietly() if several else watch
        day, trained = day_and_model(dataset, date, model, options, threads, quiet, narrowed)
        fitted = trained.calibrate(day)
        table = grid_table(day, fitted, usual_tenors(day) if days is None else days, axis, points)
        return SurfaceGrid(
            **snapshot_fields(dataset, day, trained),
            currency=day.venue.currency,
            spot=day.spot,
            axis=axis,
            table=table,
            notes=[
                *stale,
                *day.carry.notes(),
                *on_contradictions(fitted.notes),
                *missing_input_notes(fitted),
                *grid_notes(day, table),
            ],
            surface=fitted,
            day=day,
        )

    if not several:
        return grid_of(Dataset(catalogue, symbol))
    if axis == "strike":
        raise UsageError("`strikes` are those of one underlying.", "Give its `symbol` too.")
    found, skipped = each_underlying(catalogue, None, grid_of, "Fitting surfaces", watch)
    grids = list(found.values())
    return replace(
        max(grids, key=lambda grid: grid.date),
        symbol=None,
        time=None,
        instant=None,
        currency=None,
        spot=None,
        surface=None,
        day=None,
        table=pl.concat(grid.table for grid in grids),
        notes=[*one_of_each_kind(note for grid in grids for note in grid.notes), *skipped_notes(skipped)],
    )


def _checked(name: str, values: Sequence[float], low: float, high: float) -> Floats:
    """The distinct values, in order."""
    distinct = np.unique(np.asarray(values, np.float64))
    if not len(distinct):
        raise UsageError(f"`{name}` is empty.", "Give at least one.")
    for end in distinct[[0, -1]]:
        within(name, end, low, high)
    return distinct


def _axis(
    deltas: Sequence[float] | None, moneyness: Sequence[float] | None, strikes: Sequence[float] | None
) -> tuple[str, Floats]:
    """What runs across the grid, and its points in order of strike."""
    if sum(given is not None for given in (deltas, moneyness, strikes)) > 1:
        raise UsageError("Only one of `deltas`, `moneyness` and `strikes` can be given.", "Leave out the others.")
    if strikes is not None:
        return "strike", _checked("strikes", strikes, 1e-9, 1e12)
    if moneyness is not None:
        ratios = _checked("moneyness", moneyness, 0.001, 1000)
        return "moneyness", ratios / 100 if ratios[0] >= _LEAST_PERCENT else ratios
    sizes = _checked("deltas", np.abs(_DELTAS if deltas is None else deltas).tolist(), 0.001, 99.9)
    sizes = sizes if sizes[-1] < 1 else sizes / 100
    # A 75-delta call has the strike of the 25-delta put.
    sizes = np.unique(np.minimum(sizes, 1 - sizes).round(12))
    return "delta", np.concatenate([-sizes[sizes < 0.5], sizes[::-1]])
