"""Earlier days' chains of many underlyings, as smiles and term structures that can be carried to a later day."""

import datetime as dt
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.units import DAYS_PER_YEAR, SESSIONS_PER_YEAR, Floats, Ints
from volcli.market.clock import STEP, implied_events, session_years
from volcli.market.quotes import SPOT_MONEYNESS, values_of
from volcli.market.venue import Dates, Times, Venue

CHAIN_COLUMNS = ("symbol", "date", "expiry", "strike", "tau", "spot", "forward", "iv", "iv_bid", "iv_ask")
STEP_MEMORY = dt.timedelta(days=12)
"""How long a step in the term structure is remembered, once no expiry before it is left to show it."""
_USUAL_SPREAD = 0.05
"""The spread, as a share of the vol, at which a quote counts half."""
_MINUTES_A_YEAR = DAYS_PER_YEAR * 1440
_SAME_EXPIRY = 180
"""The minutes within which two moments of settlement are one."""
_NEVER = 2**31


class Reading(NamedTuple):
    """Smiles at some points, with NaN where there is no smile. The core's `Reading` explains the fields."""

    smooth: Floats
    slope: Floats
    quoted: Floats
    support: Floats
    beyond: Floats


@dataclass(frozen=True)
class Smiles:
    """Values by the log of strike over spot, for each of many smiles."""

    starts: np.ndarray
    x: Floats
    y: Floats
    weights: Floats

    def read(self, smile: Ints, x: Floats, width: Floats) -> Reading:
        """The value at each point, in the smile of that number. A negative number stands for none."""
        quotes = self.starts, self.x, self.y, self.weights
        return Reading(*_core.read_smiles(quotes, smile, x, width).reshape(5, -1))


class Rolled(NamedTuple):
    """An earlier day's term structure, carried to some expiries on a later day. Variances are totals."""

    near: Ints
    """The smile of the nearest expiry, or -1 where there is no earlier day."""
    far: Ints
    """The smile on the expiry's other side, which has the weight `far_share`."""
    far_share: Floats
    distance: Floats
    """The log of the expiry's term over that of the nearest smile."""
    ordinary: Floats
    """The ordinary variance of a year of sessions."""
    ahead: Floats
    """The variance of the events that are still expected before the expiry."""
    passed: Floats
    """The variance of those that have come since the earlier day."""
    doubt: Floats
    """The standard deviation of `passed`, where an event's day is not known."""


def minutes(moments: Times) -> Ints:
    """Moments as whole minutes, rounded down."""
    return moments.astype("datetime64[m]").astype(np.int64)


def settlements(starts: Ints, tau: Floats) -> Ints:
    """The minute at which each term ends."""
    return starts + np.rint(tau * _MINUTES_A_YEAR).astype(np.int64)


def years_between(venue: Venue, starts: Ints, ends: Ints) -> Floats:
    """The session time between minutes."""
    return session_years(venue, starts.astype("datetime64[m]"), ends.astype("datetime64[m]"))


def at(values: np.ndarray, rows: Ints) -> Floats:
    """The values in some rows, with NaN for a row of -1."""
    return np.append(values, np.nan)[rows]


@dataclass(frozen=True)
class Chains:
    """The closing chains of underlyings that keep one venue's hours, in order of symbol, date and term."""

    venue: Venue
    days: pl.DataFrame
    """Each chain's `symbol`, `date`, `spot` and the minute of its `close`, and its `first` and `last` smile."""
    term: pl.DataFrame
    """Each smile's `day`, `tau`, `end`, session `years`, vol `atm` at the forward `x0`, and `ordinary` variance."""
    events: pl.DataFrame
    """The events ahead of each `day`, with their `variance`. Each falls after the minute `after`, and by `at`."""
    smiles: Smiles
    """The log vols."""
    quote_dates: Dates

    @classmethod
    def of(cls, quotes: pl.DataFrame, calendar: pl.DataFrame, venue: Venue) -> "Chains":
        """The chains of some `CHAIN_COLUMNS`, in which each smile's quotes lie together in order of strike."""
        keys = ["symbol", "date", "tau"]
        is_first = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in keys)
        starts = np.flatnonzero(values_of(quotes, is_first | (pl.col("strike").diff() < 0).fill_null(False)))
        spread = ((pl.col("iv_ask") - pl.col("iv_bid")) / pl.col("iv")).fill_null(_USUAL_SPREAD)
        x, y, weights = (
            values_of(quotes, column)
            for column in (SPOT_MONEYNESS, pl.col("iv").log(), 1 / (1 + (spread / _USUAL_SPREAD) ** 2))
        )
        smiles = Smiles(np.append(starts, len(quotes)).astype(np.uint32), x, y, weights)
        term = quotes[starts].with_row_index("smile").with_columns(pl.col("symbol").cast(pl.String))
        x0, root = values_of(term, (pl.col("forward") / pl.col("spot")).log()), np.sqrt(term["tau"].to_numpy())
        numbers = np.arange(len(term))
        rough = np.exp(smiles.read(numbers, x0, root).quoted)
        middle = smiles.read(numbers, x0, 0.5 * rough * root)
        term = term.select(*keys, "expiry", "spot", "smile", x0=x0, atm=np.exp(middle.smooth))
        term = term.with_columns(is_sure=np.abs(middle.beyond) < 0.5 * rough * root).sort(keys, maintain_order=True)
        term = term.unique(keys, keep="first", maintain_order=True).with_columns(
            day=pl.struct("symbol", "date").rle_id().cast(pl.Int64)
        )
        term = term.with_columns(close=minutes(venue.close_of(term["date"].to_numpy())))
        term = term.with_columns(end=settlements(term["close"].to_numpy(), term["tau"].to_numpy()))
        term = term.with_columns(years=years_between(venue, term["close"].to_numpy(), term["end"].to_numpy()))
        by_day = term.with_row_index().group_by("day", maintain_order=True)
        days = by_day.agg(pl.first("symbol", "date", "spot", "close"), first=pl.first("index"), last=pl.last("index"))
        chains = cls(
            venue,
            days.cast({pl.UInt32: pl.Int64}),
            term,
            _events(term, calendar, venue),
            smiles,
            quotes["date"].to_numpy(),
        )
        total = values_of(term, pl.col("atm") ** 2 * pl.col("tau"))
        events = chains._variance_by(term["day"].to_numpy(), term["end"].to_numpy())
        ordinary = np.maximum(total - events, 0.1 * total) / term["years"].to_numpy().clip(1e-5)
        return replace(chains, term=term.with_columns(ordinary=ordinary))

    def column(self, name: str, smiles: Ints) -> Floats:
        """A column of `term` for some of its rows."""
        return at(self.term[name].to_numpy(), smiles)

    def rolled(self, day: Ints, now: Ints, end: Ints, move: Floats, elapsed: Floats) -> Rolled:
        """Some days' term structures at the minutes `end`, seen at the minutes `now`.

        `move` is the log return since that day, and `elapsed` the session time. A day of -1 gives NaN.
        """
        is_known = day >= 0
        first, last = (np.append(self.days[name].to_numpy(), -1)[day] for name in ("first", "last"))
        keys = _keyed(self.term["day"].to_numpy(), self.term["end"].to_numpy())
        above = np.searchsorted(keys, _keyed(day, end - _SAME_EXPIRY)).clip(first, last)
        below, close = np.maximum(above - 1, first), at(self.days["close"].to_numpy(), day)
        low, high = (np.log((end - close) / (self.column("end", side) - close)) for side in (below, above))
        is_listed = np.abs(end - self.column("end", above)) <= _SAME_EXPIRY
        share = np.where(is_listed | (above == below), 1, (low / np.maximum(low - high, 1e-9)).clip(0, 1))
        is_above = share >= 0.5
        near, far = np.where(is_above, above, below), np.where(is_above, below, above)
        far_share = np.where(is_above, 1 - share, share)
        ordinary = (1 - far_share) * self.column("ordinary", near) + far_share * self.column("ordinary", far)
        before_end, gone = self._variance_by(day, end), self._variance_by(day, now, is_dated=True)
        size, chance = self._undated(day, now, move, ordinary * elapsed)
        passed = np.minimum(gone + size * chance, before_end)
        return Rolled(
            near,
            np.where(far_share > 0, far, -1),
            far_share,
            np.where(is_listed, 0, np.where(is_above, high, low)),
            ordinary,
            np.where(is_known, before_end - passed, np.nan),
            np.where(is_known, passed, np.nan),
            size * np.sqrt(chance * (1 - chance)),
        )

    def event_change(self, day: Ints, now: Ints, tau: Floats) -> Floats:
        """The variance of dated events in a term from `now`, less that in the same term from a day's close."""
        close = np.append(self.days["close"].to_numpy(), 0)[day]
        ahead, passed, before = (
            self._variance_by(day, moments, is_dated=True)
            for moments in (settlements(now, tau), now, settlements(close, tau))
        )
        return ahead - passed - before

    def next_own_event(self, day: Ints) -> tuple[Floats, Floats, Floats]:
        """The `variance`, `after` and `at` of the underlying's own next event on each day, or NaN."""
        own = self.events.filter("is_own").unique("day", keep="first", maintain_order=True)
        rows = np.full(len(self.days) + 1, -1)
        rows[own["day"].to_numpy()] = np.arange(len(own))
        variance, after, by = (at(own[name].to_numpy(), rows[day]) for name in ("variance", "after", "at"))
        return variance, after, by

    def _variance_by(self, day: Ints, moments: Ints, *, is_dated: bool = False) -> Floats:
        """The variance of each day's events up to a minute. `is_dated` leaves out its next own one if undated."""
        variance = pl.col("variance")
        if is_dated:
            is_next = pl.col("is_own") & (pl.col("is_own").cum_sum().over("day") == 1)
            variance = pl.when(is_next & (pl.col("after") < pl.col("at"))).then(0.0).otherwise(variance)
        days, so_far = self.events["day"].to_numpy(), values_of(self.events, variance.cum_sum().over("day"))
        last = np.searchsorted(_keyed(days, self.events["at"].to_numpy()), _keyed(day, moments), "right") - 1
        return np.where(at(days, last) == day, at(so_far, last), 0)

    def _undated(self, day: Ints, now: Ints, move: Floats, ordinary: Floats) -> tuple[Floats, Floats]:
        """The variance of each day's next own event if its day is unknown, and the chance that it has come by now.

        It is as likely in any session of its span. Bayes' rule then weighs the spot's move, with Student's t.
        """
        size, after, by = self.next_own_event(day)
        size, chance = np.where(after < by, size, 0), (now >= by).astype(np.float64)
        rows = np.flatnonzero((size > 0) & (after < now) & (now < by))
        opens = np.maximum(after[rows], self.days["close"].to_numpy()[day[rows]]).astype(np.int64)
        gone, whole = (years_between(self.venue, opens, ends[rows].astype(np.int64)) for ends in (now, by))

        def likelihood(variance: Floats) -> Floats:
            return np.asarray((1 + move[rows] ** 2 / (4 * variance)) ** -3.5 / np.sqrt(variance))

        usual = ordinary[rows] + 1e-8
        came, not_yet = gone * likelihood(usual + size[rows]), (whole - gone) * likelihood(usual)
        chance[rows] = came / (came + not_yet)
        return size, chance


def _keyed(day: Ints, moments: Ints) -> Ints:
    """One number that sorts by day, and then by minute."""
    return day * _NEVER + moments


def _events(term: pl.DataFrame, calendar: pl.DataFrame, venue: Venue) -> pl.DataFrame:
    """The events ahead of each day, which is taken at its close."""
    sure = term.filter("is_sure").with_columns(time=pl.from_epoch(60 * pl.col("close")).cast(pl.Datetime("ms")))
    venues = dict.fromkeys(term["symbol"].unique(), venue) or {"": venue}
    sure = sure.select("symbol", "date", "time", "expiry", "tau", "atm")

    def implied(rows: pl.DataFrame) -> pl.DataFrame:
        return implied_events(rows, calendar, venues).events.with_columns(after="earliest")

    found = implied(sure)
    # Once its span is the first, a step looks much like a steep term structure, so the days before vouch for it.
    steps = found.filter(pl.col("name") == STEP, pl.col("after") > pl.col("time"))
    days = sure.group_by("symbol", "date", "time").agg(pl.min("expiry"))
    awaited = days.join(steps.select("symbol", "after", "at", seen="date"), on="symbol").filter(
        (pl.col("date") - pl.col("seen")).is_between(dt.timedelta(days=1), STEP_MEMORY),
        pl.col("time") < pl.col("at"),
        pl.col("at").dt.date() <= pl.col("expiry"),
    )
    awaited = awaited.sort("seen").unique(["symbol", "date"], keep="last").select("symbol", "date", "after", "at")
    if len(awaited):
        again = sure.join(awaited.select("symbol", "date"), on=["symbol", "date"], how="semi")
        is_front = pl.col("tau") == pl.min("tau").over("symbol", "date")
        redone = implied(again.with_columns(has_step=is_front))
        redone = redone.join(awaited, on=["symbol", "date"], suffix="_seen")
        is_awaited = (pl.col("name") == STEP) & (pl.col("after") == pl.col("time"))
        redone = redone.with_columns(
            pl.when(is_awaited).then(f"{name}_seen").otherwise(name).alias(name) for name in ("after", "at")
        )
        found = pl.concat([found.join(awaited, on=["symbol", "date"], how="anti"), redone.select(found.columns)])
    sessions = term.group_by("symbol", "date").agg(
        pl.first("day"), session=(pl.col("atm") ** 2).min() / SESSIONS_PER_YEAR
    )
    # Most of what a noisy term structure makes of the whole market's events is its noise.
    trust = pl.when("is_own").then(1).otherwise(1 / (1 + (2 * pl.col("error") / pl.col("session")) ** 2))
    events = found.drop_nulls("variance").join(sessions, on=["symbol", "date"])
    return events.select("day", "is_own", pl.col("after", "at").dt.epoch("s") // 60, pl.col("variance") * trust).sort(
        "day", "at", "is_own", "variance"
    )
