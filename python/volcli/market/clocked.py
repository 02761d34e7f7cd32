"""A surface between its quoted expiries, where variance comes with sessions and events and not with the calendar.

The model's shape is read at another time within the same span. Time still runs forward, so no arbitrage is added.
"""

import datetime as dt
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from volcli.core.units import DAYS_PER_YEAR, SECONDS_PER_YEAR, Floats
from volcli.market.clock import session_years
from volcli.market.events import EVENT_SCHEMA
from volcli.market.implied_events import STEP, implied_events
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Shape, Surface
from volcli.market.venue import Times, Venue

_MILLISECONDS_A_YEAR = 1000 * SECONDS_PER_YEAR
_HOUR = 1 / 24 / DAYS_PER_YEAR
_LONGEST_CLOSURE = 5
"""The days that an event may take to reach the prices."""
_ORDINARY_SHARE = 0.05
"""The least share of a span's variance that is left to its ordinary days."""


def on_the_clock(surface: Surface, snapshot: Snapshot, calendar: pl.DataFrame) -> Surface:
    """The surface with the same vols at the snapshot's quoted expiries, and the clock's between them."""
    symbol, taus = snapshot.symbol or "", np.unique(snapshot.column("tau"))
    # A shape that is made of smiles may have more of them than are quoted.
    taus = np.union1d(taus, np.intersect1d(getattr(surface.shape, "taus", taus), snapshot.expiries["tau"]))
    # Every fit comes here, so the calendar is only thinned, by date and by the symbol's initial, and queried later.
    days = (calendar["date"].to_numpy() - np.datetime64(snapshot.date)).astype(np.int64)
    near = np.flatnonzero((days >= -_LONGEST_CLOSURE) & (days <= 1 + taus.max(initial=0) * DAYS_PER_YEAR))
    ahead = [row for row in calendar[near].rows() if row[0] is None or row[0].startswith(symbol[:1])]
    now = snapshot.instant.replace(tzinfo=None)
    return replace(surface, shape=Clocked(surface.shape, taus, snapshot.venue, symbol, snapshot.date, now, ahead))


def off_the_clock(surface: Surface) -> Surface:
    """The surface as its model gave it, which has the same arbitrage and is quicker to read between expiries."""
    return replace(surface, shape=surface.shape.shape) if isinstance(surface.shape, Clocked) else surface


@dataclass(frozen=True)
class Clocked:
    """A shape whose variance between its expiries follows the clock. That is worked out when first asked for."""

    shape: Shape
    taus: Floats
    venue: Venue
    symbol: str
    date: dt.date
    now: dt.datetime
    calendar: list[tuple[object, ...]]
    """Rows of `EVENT_SCHEMA`."""

    def __call__(self, k: Floats, tau: Floats) -> Floats:
        if (is_its_own := np.isin(tau, self.taus) | (tau > self.taus.max(initial=0))).all():
            return self.shape(k, tau)
        read_at = np.where(is_its_own, tau, np.interp(tau, *self._times))
        return self.shape(k, read_at) * np.sqrt(read_at / tau)

    @cached_property
    def _times(self) -> tuple[Floats, Floats]:
        """Calendar times, and the times at which the shape has the variance that the clock gives them."""
        edges = np.append(0, self.taus)
        totals = np.append(0, self.shape(np.zeros(len(self.taus)), self.taus) ** 2 * self.taus)
        at, sizes = self._events(totals)
        days = np.datetime64(self.date) + np.arange(int(edges[-1] * DAYS_PER_YEAR) + 2)
        # An event's variance comes in the hour before it is in the prices.
        knots = np.unique(np.concatenate([edges, self._years_to(self.venue.close_of(days)), at, at - _HOUR]))
        knots = knots[(knots >= 0) & (knots <= edges[-1])]
        sessions = session_years(self.venue, np.full(len(knots), self._start), self._moments(knots))
        jumps = np.append(0, np.cumsum(sizes))[np.searchsorted(at, knots, "right")]
        is_edge = np.isin(knots, edges)
        weight = _weight_of_sessions(edges, sessions[is_edge], totals - jumps[is_edge])
        ordinary = knots + weight * (sessions - knots)
        span = np.searchsorted(edges, knots).clip(1) - 1

        def so_far(values: Floats) -> tuple[Floats, Floats]:
            """How much has come since the start of each knot's span, and how much comes in all of it."""
            return values - values[is_edge][span], np.diff(values[is_edge])[span]

        (time, whole_time), (jumped, whole_jump) = so_far(ordinary), so_far(jumps)
        by_events = (whole_jump / np.maximum(np.diff(totals)[span], 1e-12)).clip(0, 1 - _ORDINARY_SHARE)
        share = (1 - by_events) * time / whole_time + by_events * jumped / np.maximum(whole_jump, 1e-18)
        return knots, edges[span] + share * np.diff(edges)[span]

    def _events(self, totals: Floats) -> tuple[Floats, Floats]:
        """The time to each event whose moment is known, in order, and its variance."""
        term = pl.DataFrame({"tau": self.taus, "atm": np.sqrt(totals[1:] / self.taus)}).with_columns(
            symbol=pl.lit(self.symbol), date=self.date, time=pl.lit(self.now, pl.Datetime("ms"))
        )
        calendar = pl.DataFrame(self.calendar, EVENT_SCHEMA, orient="row")
        events = implied_events(term, calendar, {self.symbol: self.venue}).events.drop_nulls("variance")
        variance = pl.col("variance")
        # The whole market's events are small, and count as far as they stand out from their errors.
        size = pl.when("is_own").then(variance).otherwise((variance - pl.col("error") ** 2 / variance).clip(0))
        dated = events.filter(pl.col("name") != STEP, variance > 0).select("at", size=size).sort("at")
        return self._years_to(dated["at"].to_numpy()), dated["size"].to_numpy()

    @cached_property
    def _start(self) -> np.datetime64:
        return min(np.datetime64(self.now, "ms"), self.venue.end_of(np.array([self.date], "datetime64[D]"))[0])

    def _years_to(self, moments: Times) -> Floats:
        return (moments - self._start).astype("timedelta64[ms]").astype(np.int64) / _MILLISECONDS_A_YEAR

    def _moments(self, years: Floats) -> Times:
        return self._start + np.rint(years * _MILLISECONDS_A_YEAR).astype("timedelta64[ms]")


def _weight_of_sessions(taus: Floats, sessions: Floats, totals: Floats) -> float:
    """How far a term structure runs on session time (1) and not on the calendar's (0).

    Each expiry's variance is set against its two neighbours'. Expiries that all fall on one weekday cannot tell.
    """

    def shares(values: Floats) -> Floats:
        return ((values[2:-1] - values[1:-2]) / np.maximum(values[3:] - values[1:-2], 1e-12)).clip(0, 1)

    if len(taus) < 4:
        return 0.0
    effect, observed = shares(sessions) - shares(taus), shares(totals) - shares(taus)
    return float(np.clip(effect @ observed / (effect @ effect + 0.003), 0, 1))
