"""Earlier days' chains, handed to the core, and what they say of later days without those days' own quotes.

The core rolls their vols forward on the clock of sessions and events, and makes a network's inputs from them.
"""

import datetime as dt
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli import _core
from volcli.core.machine import simd_level
from volcli.core.units import DAYS_PER_YEAR, Floats, Floats32, Ints
from volcli.features.events import STEP_MEMORY, events_ahead
from volcli.features.history import LONGEST_MEMORY, History
from volcli.market.clock import session_years
from volcli.market.pricing import cent_of
from volcli.market.venue import Dates, Venue

Table = dict[str, np.ndarray]
"""Columns by name, as the core takes them."""
_REACH = LONGEST_MEMORY + dt.timedelta(days=_core.Chains.LONGEST_GAP) + STEP_MEMORY
"""How far before a day the chains must start, for its inputs to be the same whatever else is read."""
_MINUTES_A_YEAR = DAYS_PER_YEAR * 1440
_KEY_STEP = 2**32


@dataclass(frozen=True)
class Contracts:
    """Points as runs of strikes that share a day and a term."""

    starts: npt.NDArray[np.uint32]
    """Where each run starts, and where the last one ends."""
    strikes: Floats
    day: Ints
    """Each run's place among the days. In a pool, each underlying has its own."""
    spots: Floats
    taus: Floats

    @classmethod
    def of(cls, points: pl.DataFrame) -> "Contracts":
        """The runs of points in order of date, with `strike`, `spot` and `tau`, and in a pool `symbol`."""
        is_new_day, taus = _day_starts(points), points["tau"].to_numpy()
        starts = np.flatnonzero(is_new_day | _changes(taus))
        edges, day = np.append(starts, len(points)).astype(np.uint32), np.cumsum(is_new_day[starts]) - 1
        return cls(edges, points["strike"].to_numpy(), day, points["spot"].to_numpy()[starts], taus[starts])

    @property
    def runs(self) -> tuple[npt.NDArray[np.uint32], Floats, Floats]:
        """The strikes as the core takes them."""
        return self.starts, self.strikes, self.spots

    def between(self, start: int, end: int) -> "Contracts":
        """The points from the start of one run to that of another, whose days keep their numbers."""
        first, last = np.searchsorted(self.starts, [start, end])
        starts, runs = self.starts[first : last + 1] - np.uint32(start), slice(first, last)
        return Contracts(starts, self.strikes[start:end], self.day[runs], self.spots[runs], self.taus[runs])

    def moneyness(self) -> Floats:
        """The log of each strike over its spot."""
        return np.asarray(np.log(self.strikes / self.for_each(self.spots)))

    def for_each(self, by_run: np.ndarray) -> np.ndarray:
        """A value for each point, from one for each run."""
        return np.repeat(by_run, np.diff(self.starts), axis=0)


def days_of(points: pl.DataFrame) -> pl.DataFrame:
    """The first row of each day of sorted points. In a pool, each underlying has its own days."""
    return points[np.flatnonzero(_day_starts(points))]


class Chains:
    """The closing chains of a span of days, in order of symbol and date."""

    def __init__(self, history: History, first: dt.date, last: dt.date, threads: int) -> None:
        self.venue, self._calendar = history.venue, history.events
        packed = history.packed(first, last, ["iv", "iv_bid", "iv_ask"])
        smiles, quotes = packed.expiries.filter(pl.col("size") > 0), packed.quotes
        smiles = smiles.select("date", "expiry", "tau", "spot", "size", "forward", symbol=_symbol_in(history))
        self.quoted = smiles.with_columns(carry=(pl.col("forward") / pl.col("spot")).log())
        """A row for each smile, in order of date."""
        starts = np.append(0, smiles["size"].cum_sum().to_numpy()).astype(np.uint32)
        spreads = np.full(len(quotes), np.nan)
        if "iv_ask" in quotes and "iv_bid" in quotes:
            spreads = (quotes["iv_ask"] - quotes["iv_bid"]).cast(pl.Float64).to_numpy()
        runs = starts, quotes["strike"].to_numpy(), smiles["spot"].to_numpy()
        self.smiles = _core.Smiles(runs, quotes["iv"].to_numpy(), spreads, threads)
        self._codes = {symbol: code for code, symbol in enumerate(sorted(smiles["symbol"].unique()))}
        self._venues = {symbol: history.venue_of(symbol) for symbol in self._codes}
        # Twins share a number. The last is that of an underlying without chains, which has no peers anyway.
        markets = [venue.vol_index or f"of {symbol}" for symbol, venue in self._venues.items()]
        self._markets = np.unique([*markets, ""], return_inverse=True)[1].astype(np.int64)
        days = days_of(smiles)
        keys = self._keys(days)
        order = np.argsort(keys)
        self._days, self._day_keys = days[order], keys[order]
        self._spots, self._closes = self._days["spot"].to_numpy(), _closes(self.venue, self._days["date"].to_numpy())
        self._split_keys = np.sort(self._keys(history.splits(first, last)))

    @classmethod
    def before(cls, history: History, first: dt.date, last: dt.date, threads: int) -> "Chains":
        """The chains that bear on the days of a range. They may reach further, so each day reads only its own past."""
        return history.covering("chains", first - _REACH, last, partial(cls, threads=threads))

    @cached_property
    def core(self) -> _core.Chains:
        """The chains with their term structures and events."""
        atm, is_sure = self.smiles.at_the_money({name: self.quoted[name].to_numpy() for name in ("carry", "tau")})
        day = np.searchsorted(self._day_keys, self._keys(self.quoted))
        term = self.quoted.with_row_index("smile").with_columns(day=day, atm=atm, is_sure=is_sure)
        term = term.sort("day", "tau", maintain_order=True).unique(["day", "tau"], keep="first", maintain_order=True)
        day = term["day"].to_numpy()
        expiries = _terms(self.venue, self._closes, day, term["tau"].to_numpy())
        expiries |= {name: term[name].to_numpy() for name in ("carry", "atm")}
        expiries |= {name: term[name].cast(pl.Int64).to_numpy() for name in ("smile", "is_sure")}
        found = events_ahead(
            term.with_columns(close=self._closes[day]), self._calendar, self._venues or {"": self.venue}
        )
        events = {name: found[name].cast(pl.Int64).to_numpy() for name in ("day", "is_own", "after", "by")}
        events["variance"], closes = found["variance"].to_numpy(), self._closes[events["day"]]
        for name in ("after", "by"):
            events[f"years_to_{name}"] = _years_between(self.venue, closes, np.maximum(events[name], closes))
        chains, numbers = self.days(self._days, dt.date.max, dt.date.max), np.arange(len(self._days) + 1)
        for name, owners in (("expiry", day), ("event", events["day"])):
            edges = np.searchsorted(owners, numbers)
            chains |= {f"first_{name}": edges[:-1], f"end_{name}": edges[1:]}
        return _core.Chains(self.smiles, chains, expiries, events, 1 / self.venue.sessions_a_year)

    def days(self, rows: pl.DataFrame, last_quoted: dt.date, last_closed: dt.date) -> Table:
        """Days with a `symbol`, `date` and `spot`, as the core takes them.

        They read no earlier chain after `last_quoted`, and other underlyings' of the same day up to `last_closed`.
        """
        keys, dates = self._keys(rows), rows["date"].to_numpy()
        numbers, closes = dates.astype(np.int64), _closes(self.venue, dates)
        hidden_days = np.maximum(numbers - np.datetime64(last_quoted).astype(np.int64), 1)
        previous = np.searchsorted(self._day_keys, keys - hidden_days, "right") - 1
        previous_keys = np.append(self._day_keys, -_KEY_STEP)[previous]
        previous = np.where(keys - previous_keys <= LONGEST_MEMORY.days, previous, -1)
        is_known = previous >= 0
        splits = np.searchsorted(self._split_keys, [previous_keys, keys], "right")
        log_return = np.log(rows["spot"].to_numpy() / np.append(self._spots, np.nan)[previous])
        elapsed = _years_between(self.venue, np.where(is_known, np.append(self._closes, 0)[previous], closes), closes)
        return {
            "date": numbers,
            "close": closes,
            "market": self._markets[keys // _KEY_STEP],
            "previous": previous,
            "previous_date": np.where(is_known, dates - (keys - previous_keys), np.datetime64("NaT")),
            "with_peers": (dates <= np.datetime64(last_closed)).astype(np.int64),
            "elapsed": np.where(is_known, elapsed, np.nan),
            "log_return": np.where(is_known & (splits[1] > splits[0]), 0, log_return),
        }

    def _keys(self, rows: pl.DataFrame) -> Ints:
        """One number that sorts by symbol, and then by date."""
        runs = rows["symbol"].rle().struct
        codes = [self._codes.get(symbol, len(self._codes)) for symbol in runs.field("value").to_list()]
        by_row = np.repeat(np.array(codes, np.int64), runs.field("len").to_numpy())
        return by_row * _KEY_STEP + _KEY_STEP // 2 + rows["date"].to_physical().to_numpy()


@dataclass(frozen=True)
class Lookback:
    """Some days, each with the chains before it."""

    chains: Chains
    days: Table

    @classmethod
    def of(cls, history: History, days: pl.DataFrame, *, pooled: bool = False, threads: int = 1) -> "Lookback":
        """The chains before sorted days with a `date` and a `spot`, and in a pool a `symbol`."""
        rows = days.select("date", "spot", symbol=_symbol_in(history))
        source = history.pooled() if pooled else history
        chains = Chains.before(source, days["date"][0], days["date"][-1], threads)
        return cls(chains, chains.days(rows, history.last, history.last_closed))

    def inputs(self) -> tuple[dict[str, Floats32], dict[str, Floats32]]:
        """The inputs that are one for a whole day, with NaN where unknown: its own, and the other underlyings'."""
        own, peers = _core.Chains.DAY_INPUTS
        columns = self.chains.core.day_inputs(self.days).reshape(-1, len(own) + len(peers)).T
        return dict(zip(own, columns, strict=False)), dict(zip(peers, columns[len(own) :], strict=True))

    def encode(
        self,
        contracts: Contracts,
        anchor: tuple[Floats32, _core.Residuals] | None,
        daily: Floats32,
        wanted: list[int],
        threads: int,
    ) -> tuple[Floats32, Floats32, Floats32]:
        """The contracts' inputs, their rolled vols, and the other underlyings' change in log vol at their terms.

        `wanted` gives each input's place among the core's `CONTRACT_INPUTS` and then the columns of `daily`.
        """
        inputs = np.empty((len(contracts.strikes), len(wanted)), np.float32)
        asked = self.days, self._terms(contracts), contracts.runs, cent_of(self.chains.venue)
        found = self.chains.core.encode(asked, anchor, (daily[contracts.day], wanted), inputs, (simd_level(), threads))
        return inputs, found[::2], found[1::2]

    def yesterday(self, contracts: Contracts) -> Floats:
        """The previous day's vols at the same strike over spot and term, as `Slices` reads them."""
        return self.chains.core.yesterday(self.days, self._terms(contracts), contracts.runs, simd_level())

    def event_changes(self, contracts: Contracts) -> Floats:
        """The variance of the dated events in each contract's term, less that in the same term on the day before."""
        return contracts.for_each(self.chains.core.event_changes(self.days, self._terms(contracts)))

    def _terms(self, contracts: Contracts) -> Table:
        return _terms(self.chains.venue, self.days["close"], contracts.day, contracts.taus)


def naive_vols(history: History, points: pl.DataFrame) -> pl.DataFrame:
    """The forecasts that a model has to beat, for points in order of date, which in a pool have their `symbol`.

    `yesterday` is the previous day's vol at the same strike over spot and term, and `yesterday_vix` is that scaled by
    VIX's change.
    """
    points = points if history.is_pool else points.drop("symbol", strict=False)
    return pl.concat(_naive_vols(history, block) for block in history.in_blocks(points))


def _naive_vols(history: History, points: pl.DataFrame) -> pl.DataFrame:
    days, contracts = days_of(points), Contracts.of(points)
    lookback = Lookback.of(history, days)
    now, before = (
        history.market.on("vix", dates) for dates in (days["date"].to_numpy(), lookback.days["previous_date"])
    )
    vols = lookback.yesterday(contracts)
    scaled = vols * contracts.for_each((now / before)[contracts.day])
    return pl.DataFrame({"yesterday": vols, "yesterday_vix": scaled}, nan_to_null=True)


def _symbol_in(history: History) -> pl.Expr:
    """The symbol of each of a history's rows, which only a pool's have as a column."""
    return pl.col("symbol").cast(pl.String) if history.is_pool else pl.lit(history.symbol or "")


def _changes(values: np.ndarray) -> np.ndarray:
    """Whether each value differs from the one before it."""
    differs = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=differs[1:])
    return differs


def _day_starts(points: pl.DataFrame) -> np.ndarray:
    """Whether each point is the first of its date and symbol."""
    is_first = _changes(points["date"].to_physical().to_numpy())
    if "symbol" not in points:
        return is_first
    symbols = points["symbol"]
    return is_first | _changes((symbols.rle_id() if symbols.dtype == pl.String else symbols.to_physical()).to_numpy())


def _closes(venue: Venue, dates: Dates) -> Ints:
    """The minute of each day's close."""
    return venue.close_of(dates).astype("datetime64[m]").astype(np.int64)


def _years_between(venue: Venue, starts: Ints, ends: Ints) -> Floats:
    """The session time between minutes."""
    return session_years(venue, starts.astype("datetime64[m]"), ends.astype("datetime64[m]"))


def _terms(venue: Venue, closes: Ints, day: Ints, taus: Floats) -> Table:
    """Terms from the closes of some days, with the minute at which each ends and the session time until then."""
    ends = closes[day] + np.rint(taus * _MINUTES_A_YEAR).astype(np.int64)
    return {"day": day, "end": ends, "tau": taus, "years": _years_between(venue, closes[day], ends).clip(1e-5)}
