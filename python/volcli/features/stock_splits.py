"""Stock splits, told from crashes by what happens to the chain."""

import datetime as dt
from typing import NamedTuple

import numpy as np
import polars as pl

from volcli.market.quotes import SPOT_MONEYNESS
from volcli.store.datasets import Dataset

_LEAST_LEAP = np.log(1.2)
"""Five for four, less a day's move."""
_STEADY_VOL = 1.3
SUDDEN = dt.timedelta(days=10)
"""Over a longer gap between days with quotes, a large move is nothing to remark on."""
_MOST_NOTES = 3


class Leap(NamedTuple):
    """Between two neighbouring days with quotes."""

    before: dt.date
    after: dt.date
    ratio: float
    strikes_follow: bool
    vol_is_steady: bool

    @property
    def is_split(self) -> bool:
        """A crash leaves the old strikes listed, and a split takes them along with the spot.

        So does a file that holds only strikes near the money, but there a crash still shows in the vol.
        """
        return self.strikes_follow and self.vol_is_steady

    def described(self) -> str:
        start = f"The spot moves by {self.ratio - 1:+.0%} from {self.before} to {self.after}"
        if self.is_split:
            return f"{start}. The strikes move with it, so it is taken for a split, and is no return."
        reason = "the vol moves too, though the strikes follow it" if self.strikes_follow else "the strikes stay"
        return f"{start}. It is taken for a real move and not a split, as {reason}."


def leaps(dataset: Dataset, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> list[Leap]:
    """Those that end in the range. A vol index often leaps, and never splits."""
    if dataset.venue.on_futures:
        return []
    moves = dataset.days.filter(pl.col("kept") > 0).select(
        before=pl.col("date").shift(), after="date", move=pl.col("spot").log().diff()
    )
    large = moves.filter(pl.col("move").abs() > _LEAST_LEAP, pl.col("after").is_between(first, last))
    return [_judged(dataset, *row) for row in large.rows()]


def leap_notes(dataset: Dataset, first: dt.date, last: dt.date) -> list[str]:
    found = [leap for leap in leaps(dataset, first, last) if leap.is_split or leap.after - leap.before <= SUDDEN]
    largest = sorted(found, key=lambda leap: -abs(np.log(leap.ratio)))[:_MOST_NOTES]
    more = [f"There are {len(found) - _MOST_NOTES:,} smaller leaps."] * (len(found) > _MOST_NOTES)
    return [leap.described() for leap in sorted(largest)] + more


def split_days(dataset: Dataset, closes: pl.DataFrame) -> pl.Series:
    """Whether each of the closes is the first after a split: the greatest leap since the last day with quotes."""
    large = closes.with_columns(move=pl.col("spot").log().diff().abs()).filter(pl.col("move") > _LEAST_LEAP)
    found: list[dt.date] = []
    for leap in filter(lambda leap: leap.is_split, leaps(dataset)):
        since = large.filter(pl.col("date").is_between(leap.before, leap.after, "right"))
        found.extend(since.top_k(1, by="move")["date"])
    return closes["date"].is_in(found)


def _judged(dataset: Dataset, before: dt.date, after: dt.date, move: float) -> Leap:
    far_strike = pl.max("strike") if move < 0 else pl.min("strike")
    central_vol = pl.col("iv").sort_by(SPOT_MONEYNESS.abs()).drop_nulls().first()
    columns, both = ["date", "expiry", "strike", "spot", "iv"], pl.Series([before, after])
    quotes = dataset.read_all(before, after, columns=columns, only=both).with_columns(
        iv=pl.when(status="kept").then("iv")
    )
    expiries = quotes.group_by("date", "expiry").agg(far_strike, central_vol).sort("expiry")
    # The expiries of a grid of constant terms move on with the day.
    pairs = expiries.filter(date=after).join_asof(
        expiries.filter(date=before), on="expiry", strategy="nearest", tolerance="7d", suffix="_before"
    )
    strikes, vol = ((pl.col(name) / pl.col(f"{name}_before")).log().median() for name in ("strike", "iv"))
    follow, steady = pairs.select(strikes / move > 0.5, vol.abs() < np.log(_STEADY_VOL)).row(0)
    return Leap(before, after, float(np.exp(move)), bool(follow), bool(steady))
