"""`surface`: a day's surface on a grid, with its carry, local vol and density."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.analysis.local_vol import Slopes, local_vols
from volcli.analysis.marks import is_extrapolated
from volcli.analysis.universe import each_underlying, skipped_notes
from volcli.api.data import open_whole
from volcli.api.fit import day_and_model
from volcli.api.result import FromData, origin, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike, within
from volcli.core.errors import DataError, UsageError
from volcli.core.notes import Note, counted, one_of_each_kind
from volcli.core.units import DAYS_PER_YEAR, Floats
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.contradictions import on_contradictions
from volcli.market.filters import FilterOptions
from volcli.market.pricing import Options, Sensitivities
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.protocol import ModelLike, ModelOptions
from volcli.store.datasets import Dataset

_TENORS = np.array([7.0, 14, 30, 60, 90, 180, 365, 730])
_DELTAS = (10, 25, 50)
_LONGEST_DAYS = 30 * DAYS_PER_YEAR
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
        if several and dataset.stale_notes(date):
            raise DataError(dataset.stale_notes(date)[0], "Give a date.")
        quiet = watch.quietly() if several else watch
        day, trained = day_and_model(dataset, date, model, options, threads, quiet, narrowed)
        fitted = trained.calibrate(day)
        table = _table(day, fitted, _usual_tenors(day) if days is None else days, axis, points)
        return SurfaceGrid(
            **origin(dataset, trained.run),
            symbol=day.symbol,
            date=day.date,
            time=day.instant.time(),
            model=trained.name,
            currency=day.venue.currency,
            spot=day.spot,
            axis=axis,
            table=table,
            notes=[
                *dataset.stale_notes(date),
                *day.carry.notes(),
                *on_contradictions(fitted.notes),
                *_notes(day, table),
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


def _usual_tenors(day: Snapshot) -> Floats:
    """The round tenors among the quoted expiries, or where there is none, the expiries' own."""
    quoted = np.unique(np.maximum((day.quoted_expiries()["tau"].to_numpy() * DAYS_PER_YEAR).round(), 1))
    among = _TENORS[(quoted[0] <= _TENORS) & (quoted[-1] >= _TENORS)]
    return among if len(among) else quoted


def _table(day: Snapshot, fitted: Surface, tenors: Floats, axis: str, points: Floats) -> pl.DataFrame:
    days, across = np.repeat(tenors, len(points)), np.tile(points, len(tenors))
    tau = days / DAYS_PER_YEAR
    forward, rate = fitted.carry.forward(tau), fitted.carry.rate(tau)
    if axis == "delta":
        strike = fitted.strike_at_delta(across, tau)
    else:
        strike = across * forward if axis == "moneyness" else across
    k = np.log(strike / forward)
    vols, slopes = fitted.iv(k, tau), Slopes.at(fitted, k, tau)
    outside = Sensitivities(Options(strike, k >= 0, tau, forward), vols, forward, on_futures=True)
    table = pl.DataFrame(
        {
            "days": days.astype(np.int64) if (tenors % 1 == 0).all() else days,
            "tau": tau,
            "forward": forward,
            "rate": rate,
            "strike": strike,
            "delta": across if axis == "delta" else outside.delta(),
            "iv": vols,
            "local_vol": local_vols(fitted, k.reshape(len(tenors), -1), tenors).ravel(),
            "density": slopes.density() / strike,
            "probability_below": slopes.probability_below(),
            "moneyness": across if axis == "moneyness" else strike / forward,
            "call": Options(strike, True, tau, forward, rate).prices(vols),
            "put": Options(strike, False, tau, forward, rate).prices(vols),
            "extrapolated": is_extrapolated(day, k, tau),
        }
    )
    return table.fill_nan(None).with_columns(spot=day.spot, date=day.date, symbol=pl.lit(day.symbol, pl.String))


def _notes(day: Snapshot, table: pl.DataFrame) -> list[Note]:
    notes = []
    if beyond := int(table["extrapolated"].sum()):
        words = f"Extrapolated beyond the quoted strikes or expiries, and printed with a *: {counted(beyond, 'point')}."
        notes.append(Note(words, "extrapolated", points=beyond))
    if count := table["local_vol"].null_count():
        words = f"Without a local vol, as the surface has an arbitrage there: {counted(count, 'point')}."
        notes.append(Note(words, "no local vol", points=count))
    if day.carry.on_futures:
        words = "Each expiry has its own future, and local vol treats them as one that rolls."
        notes.append(Note(words, "local vol on futures"))
    return notes
