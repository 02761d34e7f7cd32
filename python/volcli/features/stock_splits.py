"""Stock splits, which are told from real moves by what happens to the strikes."""

import datetime as dt
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from volcli.core.notes import Note
from volcli.core.units import ONE_DAY, Floats
from volcli.features.source import Source
from volcli.market.quotes import SPOT_MONEYNESS

_SUDDEN = dt.timedelta(days=10)
"""The longest gap between days with quotes over which a large move is worth a note."""
_LEAST_JUMP = 0.03
"""The least log move that is looked into. A split that hides in a smaller one passes for an ordinary day."""
_LARGE_JUMP = np.log(1.2)
_BEYOND_NEWS = np.log(1.4)
"""A move that news does not make without moving the vol too."""
_STEADY_VOL = 1.3
STRIKE_ROUNDING = 0.51
"""How far an adjusted strike may lie from the exact one, in the venue's `strike_tick`."""
_LEAST_RELISTED = 0.7
_MOST_NOTES = 3


class Jump(NamedTuple):
    """A move of the spot between two neighbouring days with quotes that is large, or that the strikes take part in."""

    before: dt.date
    after: dt.date
    ratio: float
    strikes_follow: bool
    vol_is_steady: bool
    strike_ratio: float | None
    """The new strikes over the old, where each old one can be found again."""

    @property
    def is_split(self) -> bool:
        """Whether it is a split. A crash leaves the old strikes listed, and a split takes them along with the spot.

        So does a file that holds only strikes near the money, but there a crash still shows in the vol.
        """
        return self.strikes_follow and self.vol_is_steady

    def note(self, symbol: str | None) -> Note:
        words = f"{symbol or 'The spot'} moves by {self.ratio - 1:+.0%} from {self.before} to {self.after}. "
        if self.is_split:
            words += "The strikes move with it, so it is taken for a split, and is no return."
        elif self.strikes_follow:
            words += "It is taken for a real move and not a split, as the vol moves too, though the strikes follow it."
        else:
            words += "It is taken for a real move and not a split, as the strikes stay."
        return Note(words, f"jump on {self.after}", date=str(self.after), ratio=self.ratio, is_split=self.is_split)


def jumps(source: Source, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> list[Jump]:
    """The jumps that end in a range. Futures have none: a vol index often jumps, and never splits."""
    if source.venue.on_futures:
        return []
    date = pl.col("date")
    moves = (
        source.counts()
        .join(source.closes, on="date", maintain_order="left")
        .select(earlier=date.shift(2), before=date.shift(), after=date, move=pl.col("spot").log().diff())
        .filter(pl.col("move").abs() > _LEAST_JUMP, pl.col("after").is_between(first, last))
    )
    if moves.is_empty():
        return []
    days = pl.concat([moves[name] for name in ("earlier", "before", "after")]).drop_nulls().unique().sort()
    quotes = source.read(days[0], days[-1], columns=["date", "strike"], only=days)
    listed = quotes.group_by("date").agg(pl.col("strike").unique().sort())
    strikes = {day: own.to_numpy() for day, own in zip(*listed, strict=True)}
    found, tick = [], source.venue.strike_tick
    for earlier, before, after, move in moves.rows():
        # In a grid by moneyness the strikes follow the spot every day, and show nothing.
        are_listed = earlier is not None and _share_among(strikes[earlier], strikes[before], tick) >= 0.5
        adjusted_by = _strike_ratio(strikes[before], strikes[after], move, tick) if are_listed else None
        if adjusted_by or abs(move) > _LARGE_JUMP:
            follow, steady = _chain_changes(source, before, after, move)
            if follow and are_listed and abs(move) < _BEYOND_NEWS:
                # A file of strikes near the money follows any move, but only a split lists the old ones again.
                follow = relisting_ratio(strikes[before], strikes[after], move, tick) is not None
            found.append(Jump(before, after, float(np.exp(move)), bool(adjusted_by) or follow, steady, adjusted_by))
    return found


class KnownSplits:
    """The splits of one underlying, of which each day is looked into once."""

    def __init__(self, source: Source) -> None:
        self._source, self._lock = source, threading.Lock()
        self._span: tuple[dt.date, dt.date] | None = None
        self._found: list[Jump] = []

    def between(self, first: dt.date, last: dt.date) -> list[Jump]:
        """The splits that end in a range."""
        with self._lock:
            start, end = self._span or (first, last)
            unseen = [] if self._span else [(first, last)]
            if first < start:
                unseen.append((first, start - ONE_DAY))
            if last > end:
                unseen.append((end + ONE_DAY, last))
            self._found += [jump for span in unseen for jump in jumps(self._source, *span) if jump.is_split]
            self._span = min(first, start), max(last, end)
            return sorted(jump for jump in self._found if first <= jump.after <= last)


def suspects(closes: pl.DataFrame, read_strikes: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
    """Of many underlyings' days, the few on which `jumps` may find a split.

    `closes` has `symbol`, `date`, the day `before` it and the log `move` since then. `read_strikes` gives the `symbol`,
    `date` and `strike` of the quotes of some days.
    """
    moves, day = closes.filter(pl.col("move").abs() > _LEAST_JUMP), ["symbol", "date"]
    if moves.is_empty():
        return moves
    both = pl.concat([moves.select(day), moves.select("symbol", date="before")]).unique()
    strikes = read_strikes(both).with_columns(pl.col("strike").round(2)).unique()
    spans = strikes.group_by(day).agg(low=pl.min("strike"), high=pl.max("strike"))
    old = moves.join(strikes.rename({"date": "before"}), on=["symbol", "before"]).join(spans, on=day)
    old = old.filter(pl.col("strike").is_between("low", "high"))
    old = old.join(strikes.with_columns(stays=True), on=[*day, "strike"], how="left")
    steady = old.group_by(day).agg(pl.col("stays").fill_null(False).mean(), pl.first("move"))
    return moves.join(steady.filter(pl.col("stays") >= 0.5, pl.col("move").abs() <= _LARGE_JUMP), on=day, how="anti")


def split_notes(source: Source, first: dt.date, last: dt.date) -> list[Note]:
    """Notes on the largest jumps in a range, and on what each was taken for."""
    found = [jump for jump in jumps(source, first, last) if jump.is_split or jump.after - jump.before <= _SUDDEN]
    largest = sorted(found, key=lambda jump: -abs(np.log(jump.ratio)))[:_MOST_NOTES]
    notes = [jump.note(source.symbol) for jump in sorted(largest)]
    if others := len(found) - len(largest):
        notes.append(Note(f"There are {others:,} smaller jumps.", "more jumps", count=others))
    return notes


def _share_among(strikes: Floats, listed: Floats, tick: float) -> float:
    """The share of the strikes that are among the sorted `listed` ones, once rounded to the tick."""
    nearest = np.searchsorted(listed, strikes - STRIKE_ROUNDING * tick).clip(max=len(listed) - 1)
    return float(np.mean(np.abs(listed[nearest] - strikes) <= STRIKE_ROUNDING * tick))


def _strike_ratio(old: Floats, new: Floats, move: float, tick: float) -> float | None:
    """The ratio, near the spot's, at which the old strikes are listed again, if they are gone from where they were."""
    # Only where both days have strikes, since a file may hold just those near the money.
    shared = old[(old >= new[0]) & (old <= new[-1])]
    if len(old) < 3 or (len(shared) and _share_among(shared, new, tick) >= 0.5):
        return None
    return relisting_ratio(old, new, move, tick)


def relisting_ratio(old: Floats, new: Floats, move: float, tick: float) -> float | None:
    """The ratio, near the spot's log move, at which most of the sorted old strikes are found among the new."""
    middle = old[len(old) // 2]
    images = new[np.abs(np.log(new / middle) - move) < _LARGE_JUMP]
    # A ratio is known only as well as the strike that shows it was rounded.
    ratios = ((images[:, None] + np.linspace(-1, 1, 9) * STRIKE_ROUNDING * tick) / middle).ravel()
    shares = np.array([_share_among(old * ratio, new, tick) for ratio in ratios])
    if not len(shares) or shares.max() < _LEAST_RELISTED:
        return None
    best = ratios[shares == shares.max()]
    return float(best[np.argmin(np.abs(np.log(best) - move))])


def _chain_changes(source: Source, before: dt.date, after: dt.date, move: float) -> tuple[bool, bool]:
    """Whether the far strikes follow the spot, and whether the vol at the money is steady."""
    far_strike = pl.max("strike") if move < 0 else pl.min("strike")
    central_vol = pl.col("iv").sort_by(SPOT_MONEYNESS.abs()).drop_nulls().first()
    columns, both = ["date", "expiry", "strike", "spot", "iv"], pl.Series([before, after])
    quotes = source.read_all(before, after, columns=columns, only=both)
    quotes = quotes.with_columns(iv=pl.when(status="kept").then("iv"))
    expiries = quotes.group_by("date", "expiry").agg(far_strike, central_vol).sort("expiry")
    # The expiries of a grid of constant terms move on with the day.
    pairs = expiries.filter(date=after).join_asof(
        expiries.filter(date=before), on="expiry", strategy="nearest", tolerance="7d", suffix="_before"
    )
    strikes, vol = ((pl.col(name) / pl.col(f"{name}_before")).log().median() for name in ("strike", "iv"))
    follow, steady = pairs.select(strikes / move > 0.5, vol.abs() < np.log(_STEADY_VOL)).row(0)
    return bool(follow), bool(steady)
