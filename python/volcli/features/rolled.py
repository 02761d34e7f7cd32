"""Earlier days' vols, rolled to a later day on the clock of sessions and events, and what else bears on that day.

Every input is free of level and currency, and of order one. None comes from a quote of its own underlying and day.
"""

import datetime as dt
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from volcli.core.units import DAYS_PER_YEAR, SESSIONS_PER_YEAR, Floats, Ints
from volcli.features.chains import STEP_MEMORY, Chains, Reading, Rolled, Smiles, at, minutes, settlements, years_between
from volcli.market.quotes import SPOT_MONEYNESS, values_of

Columns = dict[str, Floats]
LONGEST_MEMORY = dt.timedelta(days=35)
"""The age beyond which quotes say little about today."""
_LONGEST_GAP = dt.timedelta(days=7)
"""The most time between two chains over which the change in vols counts as one day's."""
REACH = LONGEST_MEMORY + _LONGEST_GAP + STEP_MEMORY
"""How far before a day the chains must start, for its inputs to be the same whatever else is read."""
SP500 = ("SPX", "SPY", "XSP", "ES", "VOO", "IVV", "SPLG")
SHORT_TERM = 22 / DAYS_PER_YEAR
"""The term around which expiries go from short to long."""
PEER_SCALES = {"short change": 0.04, "long change": 0.025, "shock": 0.5}
"""What is read of the other underlyings, with the unit that it is given in."""
_DAYS_RECALLED = 12
_LAGS = (2, 3, 5)
"""The earlier chains, beside the last, whose smiles are read."""
_WIDTH = 0.45
"""The width over which a smile is smoothed, in standard deviations."""
_MOST_PEERS = 64
_TWINS = 0.35
"""How close two underlyings' daily returns stay, as a share of their size, if they are one market."""


@dataclass(frozen=True)
class Days:
    """Days of underlyings, each with the chains before it."""

    chains: Chains
    rows: pl.DataFrame
    """`symbol`, `date` and `spot`."""
    splits: pl.DataFrame
    """The `symbol` and `date` of each first day after a stock split."""

    @cached_property
    def close(self) -> Ints:
        return minutes(self.chains.venue.close_of(self.rows["date"].to_numpy()))

    @cached_property
    def earlier(self) -> Ints:
        """For each lag from 1 (rows) and each day (columns), the number of that chain, or -1."""
        days = self.chains.days
        asked = self.rows.select("symbol", "date").with_row_index().sort("date")
        known = days.select("symbol", "date", "day").sort("date")
        found = asked.join_asof(known, on="date", by="symbol", allow_exact_matches=False, check_sortedness=False)
        last = found.sort("index")["day"].fill_null(-1).to_numpy()
        lagged = (last - np.arange(_DAYS_RECALLED)[:, None]).clip(-1)
        symbols = days["symbol"].rle_id().to_numpy()
        age = self.rows["date"].to_physical().to_numpy() - at(days["date"].to_physical().to_numpy(), lagged)
        return np.where((at(symbols, lagged) == at(symbols, last)) & (age <= LONGEST_MEMORY.days), lagged, -1)

    @cached_property
    def move(self) -> Floats:
        """The log return since the last chain. A split is none."""
        move = np.log(self.rows["spot"].to_numpy() / at(self.chains.days["spot"].to_numpy(), self.earlier[0]))
        marked = self.rows.join(
            self.splits.with_columns(is_split=True), ["symbol", "date"], "left", maintain_order="left"
        )
        return np.where(marked["is_split"].is_not_null().to_numpy(), 0 * move, move)

    def elapsed(self, lag: int) -> Floats:
        """The session time since an earlier chain, in years."""
        day = self.earlier[lag - 1]
        closes = np.where(day < 0, self.close, np.append(self.chains.days["close"].to_numpy(), 0)[day])
        return np.where(day < 0, np.nan, years_between(self.chains.venue, closes, self.close))


@dataclass(frozen=True)
class Recent:
    """The chains of a span of days, with what each showed against the one before it."""

    chains: Chains
    splits: pl.DataFrame

    @cached_property
    def _own(self) -> Days:
        return Days(self.chains, self.chains.days.select("symbol", "date", "spot"), self.splits)

    @cached_property
    def summaries(self) -> Columns:
        """For each chain: its `level` at a month, `slope`, `skew`, and where the one before is recent, its changes."""
        chains, own = self.chains, self._own
        numbers, still = np.arange(len(chains.days)), np.zeros(len(chains.days))
        short, month, long = (
            chains.rolled(numbers, own.close, own.close + days * 1440, still, still) for days in (10, 30, 75)
        )
        deviation = chains.column("atm", month.near) * np.sqrt(chains.column("tau", month.near))
        middle = chains.smiles.read(_smile(chains, month.near), chains.column("x0", month.near), deviation)
        day, elapsed = chains.term["day"].to_numpy(), own.elapsed(1)
        rolled = chains.rolled(
            own.earlier[0][day], own.close[day], chains.term["end"].to_numpy(), own.move[day], elapsed[day]
        )
        term = chains.term.with_columns(
            expected=rolled.ordinary * chains.term["years"].to_numpy() + rolled.ahead,
            passed=rolled.passed + rolled.doubt,
            is_listed=rolled.distance == 0,
        )
        change = (0.5 * (pl.col("atm") ** 2 * pl.col("tau") / pl.col("expected")).log()).clip(-0.4, 0.4)
        weight = (pl.col("is_sure").cast(pl.Float64) + 0.1) * (pl.col("is_listed").cast(pl.Float64) + 0.1)
        shortness = 1 / (1 + (pl.col("tau") / SHORT_TERM) ** 3)

        def mean(values: pl.Expr, weights: pl.Expr) -> Floats:
            total, mass = (
                np.bincount(day, values_of(term, part), len(numbers)) for part in (values * weights, weights)
            )
            return np.where(is_recent, total / mass, np.nan)

        gap = own.close - at(own.close, own.earlier[0])
        is_recent = gap <= _LONGEST_GAP.days * 1440
        usual = at(month.ordinary, own.earlier[0])
        return {
            "level": 0.5 * np.log(month.ordinary),
            "near slope": 0.5 * np.log(month.ordinary / short.ordinary),
            "slope": 0.5 * np.log(long.ordinary / month.ordinary),
            "skew": middle.slope * deviation,
            "move": own.move,
            "shock": np.where(is_recent, own.move / np.sqrt(usual * elapsed), np.nan),
            "short change": mean(change, weight * shortness),
            "long change": mean(change, weight * (1 - shortness)),
            "event": mean(pl.col("passed"), weight) / (usual / SESSIONS_PER_YEAR),
        }

    def on(self, rows: pl.DataFrame, unclosed: dt.date | None = None) -> "Outlook":
        """What is known on days with a `symbol`, `date` and `spot`. On the `unclosed` one, no close is."""
        days = Days(self.chains, rows, self.splits)
        return Outlook(self, days, self._state(days), self._peers(days, unclosed))

    def _state(self, days: Days) -> Columns:
        past = {name: at(values, days.earlier) for name, values in self.summaries.items()}
        level, elapsed = past["level"][0], days.elapsed(1)
        usual = np.exp(2 * level) * elapsed
        size, after, by = self.chains.next_own_event(days.earlier[0])
        has_come = np.where(by <= days.close, size, 0)
        shock = days.move / np.sqrt(usual + has_come)
        # An event's day says nothing of ordinary days' moves.
        shocks = np.where(past["event"] < 2, past["shock"], np.nan).clip(-5, 5)
        event_lags = np.where(past["event"] >= 2, np.arange(_DAYS_RECALLED)[:, None], np.inf).min(axis=0)
        wait = (np.maximum(after, days.close) + by) / 2 - days.close
        weekday = days.rows["date"].dt.weekday().to_numpy()
        return {
            "shock": 1.5 * np.arcsinh(shock / 1.5),
            "shock size": np.log1p(shock**2) - 0.5,
            "return": np.arcsinh(days.move / np.exp(level) * SESSIONS_PER_YEAR**0.5 / 2),
            "last shock": np.arcsinh(past["shock"][0]),
            "week's shock": _mean(shocks[:5]) * 2,
            "week's realized": np.log(_mean(shocks[:4] ** 2) + 0.2) / 1.5,
            "month's realized": np.log(_mean(shocks**2) + 0.2),
            "last short change": past["short change"][0] / 0.06,
            "last long change": past["long change"][0] / 0.04,
            "month's changes": np.log(_mean(np.abs(past["short change"])) / 0.03 + 0.1),
            "level over its mean": (level - _mean(past["level"])) / 0.1,
            "near slope": past["near slope"][0] / 0.1,
            "slope": past["slope"][0] / 0.08,
            "slope over its mean": (past["near slope"][0] - _mean(past["near slope"])) / 0.08,
            "smile's skew": past["skew"][0] / 0.15,
            "elapsed": np.log(elapsed * SESSIONS_PER_YEAR) * 2,
            "monday": (weekday == 1).astype(np.float64),
            "friday": (weekday == 5).astype(np.float64),
            "weekday": (weekday - 3) / 3,
            "event is near": np.where(by > days.close, 2 / (1 + wait / (3 * 1440)), 0),
            "event was near": 2 / (1 + event_lags),
            "event's surprise": np.where(has_come > 0, np.log1p(shock**2), 0),
            "event's change": np.log((size + 4 * usual) / (self.chains.next_own_event(days.earlier[2])[0] + 4 * usual))
            * 2,
            "level": level,
        }

    def _peers(self, days: Days, unclosed: dt.date | None) -> Columns:
        """How the other underlyings' vols and spots moved that day. Those that move alike count more, twins never."""
        names = PEER_SCALES
        found = np.full((len(names) + 1, len(days.rows)), np.nan)
        chains, known = self.chains, self.summaries
        if chains.days["symbol"].n_unique() > 1:
            own_shock = days.move / np.sqrt(np.exp(2 * at(known["level"], days.earlier[0])) * days.elapsed(1))
            ours = np.vstack([own_shock, at(known["shock"], days.earlier)]).clip(-3, 3)
            theirs = np.vstack([known["shock"], at(known["shock"], self._own.earlier)]).clip(-3, 3)
            changes = np.array([known[name].clip(-4 * scale, 4 * scale) / scale for name, scale in names.items()])
            market = pl.when(pl.col("symbol").is_in(SP500)).then(pl.lit(SP500[0])).otherwise("symbol")
            # The best quoted are chosen by the day before, so that no quote of the day decides who is read.
            sizes = at(values_of(chains.days, pl.col("last") - pl.col("first")), self._own.earlier[0])
            quoted = chains.days.with_columns(market=market, size=sizes).filter(~np.isnan(known["shock"]))
            peers = quoted.sort("size", "symbol", descending=[True, False]).partition_by("date", as_dict=True)
            for date, asked in days.rows.with_row_index().with_columns(market=market).group_by("date"):
                if date not in peers or date == (unclosed,):
                    continue
                others, rows = peers[date].head(_MOST_PEERS), asked["index"].to_numpy()
                numbers = others["day"].to_numpy()
                one, other = ours[:, rows, None], theirs[:, None, numbers]
                apart = _mean((one - other) ** 2) / (_mean((one**2 + other**2) / 2) + 0.3)
                is_other = asked["market"].to_numpy()[:, None] != others["market"].to_numpy()
                counts = is_other & (apart > _TWINS**2) & (known["event"][numbers] < 2)
                weights = np.where(counts, 1 / (0.5 + apart) ** 2, 0)
                # Summed in turn, to which a weight of zero makes no difference at all.
                sums = np.cumsum(weights * np.vstack([changes[:, numbers], np.ones(len(numbers))])[:, None], axis=2)[
                    ..., -1
                ]
                mass = np.where(sums[-1] > 0, sums[-1] + 0.1, np.nan)
                found[:, rows] = sums / mass
        return dict(zip([*names, "weight"], found, strict=True))


@dataclass(frozen=True)
class Outlook:
    """What is known of some days without their own quotes."""

    recent: Recent
    days: Days
    state: Columns
    """A value for each day, which is NaN where it is unknown. `level` is the log of its ordinary vol at a month."""
    peers: Columns
    """Likewise, what the other underlyings did on it."""

    @property
    def previous(self) -> pl.Series:
        """The date of each day's last chain, or null."""
        return self.recent.chains.days["date"].gather(pl.Series(self.days.earlier[0]).replace(-1, None))

    def at(self, points: pl.DataFrame, day: Ints, errors: Smiles | None = None) -> tuple[Floats, Columns]:
        """The rolled vol of points with `strike`, `spot` and `tau` on the days of these numbers, and their inputs.

        `errors` has another forecast's errors on the chains' quotes, which are then read too.
        """
        chains, days, tau = self.recent.chains, self.days, points["tau"].to_numpy()
        is_first = np.append(True, (np.diff(day) != 0) | (np.diff(tau) != 0))
        expiry, day, tau = np.cumsum(is_first) - 1, day[is_first], tau[is_first]
        x, now = values_of(points, SPOT_MONEYNESS), days.close[day]
        end = settlements(now, tau)
        years = years_between(chains.venue, now, end).clip(1e-5)
        moves = np.cumsum([days.move, *at(self.recent.summaries["move"], days.earlier[: max(_LAGS) - 1])], axis=0)

        def carried(lag: int) -> _Carried:
            rolled = chains.rolled(days.earlier[lag - 1][day], now, end, moves[lag - 1][day], days.elapsed(lag)[day])
            return _Carried(chains, rolled, rolled.ordinary * years + rolled.ahead, tau, expiry, x)

        last = carried(1)
        rolled, total = last.rolled, last.total
        same_wing, wing = last.read()
        same_strike, strike = last.read(moves[0][day])
        vol = (same_wing + same_strike) / 2
        before = total + rolled.passed
        by_expiry = {
            "term": np.log(tau) / 1.2 + 2,
            "shortness": 0.2 / np.sqrt(tau + 0.003) - 0.7,
            "session share": np.log(years / tau) / 0.08,
            "decay": np.log(1 + days.elapsed(1)[day] / years) / 0.1,
            "share ahead": 3 * rolled.ahead / total,
            "share passed": 3 * rolled.passed / before,
            "share in doubt": 6 * rolled.doubt / before,
            "over the level": (0.5 * np.log(rolled.ordinary) - self.state["level"][day]) / 0.1,
            "over the mean level": (
                0.5 * np.log(rolled.ordinary) - _mean(at(self.recent.summaries["level"], days.earlier))[day]
            )
            / 0.15,
            "new expiry": np.arcsinh(rolled.distance / 0.1),
            "is new": (rolled.distance != 0).astype(np.float64),
            "expiry's weekday": ((end // 1440 + 3) % 7 - 4) / 2,
            "is monthly": _is_third_week(end),
        }
        deviations = np.sqrt(total)[expiry]
        inputs = {name: values[expiry] for name, values in by_expiry.items()} | {
            "wing": np.arcsinh((x - last.forward[expiry]) / deviations),
            "over the money": (vol - 0.5 * np.log(total / tau)[expiry]) / 0.2,
            "sticky": np.arcsinh((same_strike - same_wing) / 0.03),
            "local slope": np.arcsinh(wing.slope * deviations / 0.15),
            "own strike": np.arcsinh((strike.quoted - strike.smooth) / 0.015),
            "support": np.log(strike.support + 0.02) / 1.5,
            "beyond": np.arcsinh(wing.beyond / deviations / 0.3),
            "strike beyond": np.arcsinh(np.abs(strike.beyond) / deviations / 0.3),
        }
        readers = {1: last}
        for lag in _LAGS:
            readers[lag] = carried(lag)
            inputs[f"{lag} days ago"] = np.arcsinh((readers[lag].read()[0] - same_wing) / 0.04)
        for lag in (1, 2, 3):
            if errors is None:
                break
            reading = readers[lag].reading(errors, readers[lag].rolled.near, None)
            inputs[f"error {lag} days ago"] = reading.smooth
            inputs[f"error {lag} days ago, beyond"] = np.arcsinh(np.abs(reading.beyond) / deviations / 0.3)
        return np.exp(vol), inputs


@dataclass(frozen=True)
class _Carried:
    """An earlier chain's smiles at later points. `expiry` is each point's place in `rolled`, `total` and `tau`."""

    chains: Chains
    rolled: Rolled
    total: Floats
    tau: Floats
    expiry: Ints
    x: Floats

    @cached_property
    def forward(self) -> Floats:
        """The log of each forward over the spot, at the earlier day's rate of carry."""
        near = self.rolled.near
        return self.chains.column("x0", near) * np.minimum(self.tau / self.chains.column("tau", near), 2)

    def read(self, move: Floats | None = None) -> tuple[Floats, Reading]:
        """The log vols at the same standard deviations, or given the spot's move, at the same strikes."""
        rolled, expiry = self.rolled, self.expiry

        def shape(rows: Ints) -> tuple[Floats, Reading]:
            reading, atm = self.reading(self.chains.smiles, rows, move), self.chains.column("atm", rows)
            reach = (atm * np.sqrt(self.chains.column("tau", rows)))[expiry]
            # Beyond the quotes a smile is followed for about a deviation, and only upward in full.
            further = reading.slope * reach * np.tanh(reading.beyond / reach)
            return reading.smooth + further.clip(-0.05, 0.3) - np.log(atm)[expiry], reading

        shapes, reading = shape(rolled.near)
        if (rolled.far >= 0).any():
            shapes = shapes + np.nan_to_num(rolled.far_share[expiry] * (shape(rolled.far)[0] - shapes))
        return shapes + 0.5 * np.log(self.total / self.tau)[expiry], reading

    def reading(self, smiles: Smiles, rows: Ints, move: Floats | None) -> Reading:
        """Some rows of the term structure, read where the points stood in them."""
        chains, expiry = self.chains, self.expiry
        deviation = chains.column("atm", rows) * np.sqrt(chains.column("tau", rows))
        if move is None:
            stretch = deviation / np.sqrt(self.total)
            shift = chains.column("x0", rows) - self.forward * stretch
        else:
            # Another expiry's strikes are comparable only in standard deviations.
            stretch = np.where(self.rolled.distance == 0, 1, deviation / np.sqrt(self.total + self.rolled.passed))
            shift = move * stretch
        x = self.x * stretch[expiry] + shift[expiry]
        return smiles.read(_smile(chains, rows)[expiry], x, _WIDTH * deviation[expiry])


def _smile(chains: Chains, rows: Ints) -> Ints:
    """The number among the smiles of some rows of the term structure."""
    return np.append(chains.term["smile"].to_numpy().astype(np.int64), -1)[rows]


def _mean(values: Floats) -> Floats:
    """The mean of the known values along the first axis, or NaN."""
    count = (~np.isnan(values)).sum(axis=0)
    return np.asarray(np.cumsum(np.nan_to_num(values), axis=0)[-1] / np.where(count > 0, count, np.nan))


def _is_third_week(ends: Ints) -> Floats:
    days = (ends // 1440).astype("datetime64[D]")
    return np.asarray((days - days.astype("datetime64[M]")).astype(np.int64) // 7 == 2, np.float64)
