"""An underlying's returns and realized vol, without its stock splits and the rolls of its futures."""

import datetime as dt
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli.core.units import Floats, Ints
from volcli.features.stock_splits import Jump
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.market.venue import Dates, Venue

_REALIZED_DAYS, _LEAST_REALIZED_DAYS = 20, 5


def realized_vol(returns: Floats, spans: Floats, sessions_a_year: int) -> Floats:
    """The sample deviation of each row of returns, as a yearly vol.

    Each return counts for the sessions that it `spans`, and one that is left out has zero in both.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        covered = spans.sum(axis=1)
        misses = returns - spans * (returns.sum(axis=1) / covered)[:, None]
        variance = (misses**2).sum(axis=1) / (covered - (spans**2).sum(axis=1) / covered)
        return np.asarray(np.sqrt(sessions_a_year * variance))


def futures_rolls(expiries: pl.DataFrame, closes: pl.DataFrame) -> pl.DataFrame:
    """Each snapshot's key with its `roll`: how much of the spot's log move since the close before was no future's.

    The future is that of the nearest expiry that both list. `closes` has the keys of the closing snapshots.
    """
    basis = (pl.col("forward") / pl.col("spot")).log()
    bases = expiries.group_by(*SNAPSHOT_KEY, "expiry").agg(basis=basis.max()).sort("symbol", "date", "expiry")
    earlier = bases.join(closes, on=SNAPSHOT_KEY, how="semi").select("symbol", "expiry", before="date", earlier="basis")
    days = earlier.select("symbol", "before").unique().sort("before")
    pairs = bases.join_asof(
        days, left_on="date", right_on="before", by="symbol", allow_exact_matches=False, check_sortedness=False
    ).join(earlier, on=["symbol", "before", "expiry"], maintain_order="left")
    return pairs.group_by(SNAPSHOT_KEY).agg(roll=(pl.col("earlier") - pl.col("basis")).first().fill_null(0))


@dataclass(frozen=True)
class Spots:
    """An underlying's closes on its venue's sessions, in order."""

    dates: Dates
    spots: Floats
    sessions: Ints
    """The sessions since the close before."""
    sessions_a_year: int

    @classmethod
    def of(cls, closes: pl.DataFrame, venue: Venue) -> "Spots":
        """The closes among some with a `date`, a `spot` and a `roll`, which is taken out from its day on."""
        dates = closes["date"].to_numpy()
        spots = closes["spot"].to_numpy() / np.exp(closes["roll"].fill_null(0).to_numpy().cumsum())
        if not len(dates):
            return cls(dates, spots, np.ones(0, np.int64), venue.sessions_a_year)
        calendar = venue.sessions(dates[0].item(), dates[-1].item())
        is_open = np.is_busday(dates, busdaycal=calendar)
        dates = dates[is_open]
        sessions = np.busday_count(np.roll(dates, 1), dates, busdaycal=calendar).clip(1)
        return cls(dates, spots[is_open], sessions, venue.sessions_a_year)

    def day_of(self, jump: Jump) -> dt.date:
        """The day of the greatest move across a jump."""
        start, end = np.searchsorted(self.dates, np.array([jump.before, jump.after], "datetime64[D]"), "right")
        moves = np.abs(self._moves(())[start:end])
        day: dt.date = self.dates[start + np.nan_to_num(moves).argmax()].item() if len(moves) else jump.after
        return day

    def window_start(self, date: dt.date) -> dt.date:
        """The first day that the date's realized vol reads."""
        row = np.searchsorted(self.dates, np.datetime64(date)) - _REALIZED_DAYS
        start: dt.date = self.dates[row].item() if row >= 0 else dt.date.min
        return start

    def returns(self, splits: Mapping[dt.date, float | None]) -> pl.DataFrame:
        """Each `date` with its `daily_return` and its spot `unsplit`, given the strikes' ratio at each split."""
        moves, ratios = self._moves(()), np.ones(len(self.dates))
        for day, ratio in splits.items():
            ratios[self.dates == np.datetime64(day)] = ratio or np.nan
        taken_out = np.nancumsum(np.where(np.isnan(self._moves(splits)), moves, 0))
        daily = (moves - np.log(ratios)) / np.sqrt(self.sessions)
        columns = {"date": self.dates, "daily_return": daily, "unsplit": self.spots / np.exp(taken_out)}
        return pl.DataFrame(columns, nan_to_null=True)

    def realized(self, dates: Dates, splits: Collection[dt.date]) -> Floats:
        """The vol of the 20 closes up to each date, and early on of as few as five. Splits' days are passed over.

        Stored networks rest on this window. That of the figures has 20 sessions, and differs where closes are missing.
        """
        daily = np.append(self._moves(splits) / np.sqrt(self.sessions), np.nan)
        windows = daily[(self._rows(dates)[:, None] - np.arange(_REALIZED_DAYS)).clip(-1)]
        is_known = ~np.isnan(windows)
        vols = realized_vol(np.where(is_known, windows, 0), is_known.astype(np.float64), self.sessions_a_year)
        return np.where(is_known.sum(axis=1) >= _LEAST_REALIZED_DAYS, vols, np.nan)

    def log_returns(self, starts: Dates, ends: Dates, splits: Collection[dt.date]) -> Floats:
        """The log return between closes, without the moves on the days of splits."""
        spots = np.append(self.spots, np.nan)
        returns = np.log(spots[self._rows(ends)] / spots[self._rows(starts)])
        for day in np.array(list(splits), "datetime64[D]"):
            returns[(starts < day) & (day <= ends)] -= np.nansum(self._moves(())[self.dates == day])
        return np.asarray(returns)

    def _moves(self, splits: Collection[dt.date]) -> Floats:
        """Each close's log return, or NaN on the day of a split."""
        moves = np.diff(np.log(self.spots), prepend=np.nan)
        moves[np.isin(self.dates, np.array(list(splits), "datetime64[D]"))] = np.nan
        return moves

    def _rows(self, dates: Dates) -> Ints:
        """Each date's place among the closes, or -1."""
        rows = np.searchsorted(self.dates, dates)
        return np.where(np.append(self.dates, np.datetime64("NaT"))[rows] == dates, rows, -1)
