"""The screen's ranking: which quotes are listed, what their gaps are worth, and in what order they come.

A ranking is as a rule of a few hundred rows, for which one polars expression costs as much as all of this in NumPy.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.core.checks import one_of, within
from volcli.core.errors import DataError, UsageError
from volcli.core.units import Flags, Floats, Ints

FEE_IN_CENTS = 0.65
"""The default fee for each unit of the underlying, which is $0.65 for a contract of 100 shares."""
ASSUMED_HALF_SPREAD = (2.5, 0.02)
"""Half the spread of a quote with only a mid: a number of the venue's cents, plus a share of the price."""
SIZE_BANDS = (0.25, 0.5, 1, 2)
"""The edges of the bands into which gaps are sorted, in multiples of their usual size."""
_WING_DELTA, _WING_CENTS = 0.05, 10
_ROWS_FOR_A_STORY = 2
_QUOTE_COLUMNS = [
    "expiry", "strike", "right", "side", "root", "bid", "ask", "mid", "fair_price", "price_low", "price_high",
    "iv", "fair_iv", "fair_low", "fair_high", "edge", "edge_money", "error", "score",
    "gap", "day_move", "usual_bias", "left", "delta", "vega", "volume", "open_interest", "multiplier", "symbol",
    "is_pick", "cost", "event", "currency",
]  # fmt: skip


@dataclass(frozen=True)
class PickFilters:
    """Limits on the picks that are listed. Deltas are absolute, and `min_edge` is in vol points."""

    min_days: int | None = None
    """The fewest days to expiry."""
    max_days: int | None = None
    """The most days to expiry."""
    min_delta: float | None = None
    """The lowest absolute delta."""
    max_delta: float | None = None
    """The highest absolute delta."""
    min_volume: int | None = None
    """The fewest contracts traded that day."""
    min_open_interest: int | None = None
    """The least open interest."""
    max_spread: float | None = None
    """The widest spread, as ask minus bid over the mid."""
    min_edge: float | None = None
    """The least edge, in vol points."""
    side: str | None = None
    """`buy` or `sell`."""
    root: str | None = None
    """The option root, such as SPXW."""
    symbols: str | Sequence[str] | None = None
    """The underlyings to list, as a sequence or with commas between them."""
    events: str | None = None
    """`with` or `without` a scheduled event of the underlying's own, such as its earnings, before the expiry."""

    def checked(self) -> "PickFilters":
        for name, value in vars(self).items():
            if isinstance(value, int | float):
                within(name, value, 0, 1 if "delta" in name else 10**9)
        for name, low, high in (("days", self.min_days, self.max_days), ("delta", self.min_delta, self.max_delta)):
            if low is not None and high is not None and low > high:
                raise UsageError(f"`min_{name}={low:g}` is above `max_{name}={high:g}`.", "Swap the two.")
        symbols = self.symbols.split(",") if isinstance(self.symbols, str) else self.symbols or ()
        return replace(
            self,
            side=self.side and one_of("side", self.side, ("buy", "sell")),
            symbols=tuple(symbol.strip().upper() for symbol in symbols) or None,
            events=self.events and one_of("events", self.events, ("with", "without")),
        )

    def apply(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows within the limits."""
        if self == PickFilters():
            return rows
        for column, limit in (
            ("volume", self.min_volume),
            ("open_interest", self.min_open_interest),
            ("ask", self.max_spread),
            ("symbol", self.symbols),
            ("event", self.events),
        ):
            if limit and len(rows) and not (column in rows and rows[column].count()):
                raise DataError(
                    f"These quotes have no {column.replace('_', ' ')} to filter by.", "Leave that filter out."
                )
        days, delta = (pl.col("expiry") - pl.col("date")).dt.total_days(), pl.col("delta").abs()
        lower = [
            (days, self.min_days),
            (delta, self.min_delta),
            (pl.col("volume"), self.min_volume),
            (pl.col("open_interest"), self.min_open_interest),
        ]
        spread = (pl.col("ask") - pl.col("bid")) / pl.col("mid")
        upper = [(days, self.max_days), (delta, self.max_delta), (spread, self.max_spread)]
        tests = [value >= limit for value, limit in lower if limit]
        tests += [value <= limit for value, limit in upper if limit is not None]
        if self.min_edge is not None:
            tests.append(pl.col("edge") >= self.min_edge)
        if self.side:
            tests.append(pl.col("side") == self.side)
        if self.root:
            tests.append(pl.col("root").cast(pl.String) == self.root.upper())
        if self.symbols:
            tests.append(pl.col("symbol").cast(pl.String).is_in(self.symbols))
        if self.events:
            tests.append((pl.col("event") <= pl.col("expiry")).fill_null(False) == (self.events == "with"))
        return rows.filter(tests) if tests else rows


@dataclass(frozen=True)
class Ranking:
    """One moment's quotes that have a gap, best first."""

    rows: pl.DataFrame
    turns: Floats
    """Which pair of its story and side each row is in. It is infinite for one that is not worth a place in a list: a
    penny wing, or the weaker of a run of strikes that are out of line together."""
    sells: Flags

    @classmethod
    def of(cls, judged: pl.DataFrame, evidence: pl.DataFrame, story: str) -> "Ranking":
        """The picks by score, and then the others by `worth`, two at a time from each value of the column `story`."""
        at = np.flatnonzero(np.isfinite(judged["left"].to_numpy() + judged["fair_price"].to_numpy()))
        left, error, cost, score, is_pick, mid, fair, cent, vega = (
            judged[name].to_numpy()[at]
            for name in ("left", "error", "cost", "score", "is_pick", "mid", "fair_price", "cent", "vega")
        )
        sells, multiplier = left > 0, np.nan_to_num(judged["multiplier"].to_numpy()[at], nan=1)
        gains = gains_of(left, error, cost, evidence, "strike")
        closed_at = (mid - gains["earns"] * (mid - fair)) / cent
        limit = np.where(sells, np.ceil(closed_at + FEE_IN_CENTS), np.floor(closed_at - FEE_IN_CENTS))
        added = {
            "gap_money": multiplier * (mid - fair),
            "size": np.abs(left) / error,
            "cost_money": multiplier * cost * vega,
            **gains,
            "limit": (cent * limit.clip(0)).round(10),
        }
        are_wings = is_wing(judged)[at] & ~is_pick
        by_merit = np.lexsort((-gains["worth"], are_wings, np.where(is_pick, -score, np.inf)))
        keys = {name: judged[name].rle_id().to_numpy()[at].astype(np.int64) for name in ("symbol", "expiry", "root")}
        run = sum(keys.values()) + np.diff(sells, prepend=sells[:1]).cumsum()
        has_only_wings = np.where(sells, are_wings[sells].all(), are_wings[~sells].all())
        listed = by_merit[(places_in(run[by_merit]) == 0) & (~are_wings | has_only_wings)[by_merit]]
        turns = np.full(len(at), np.inf)
        turns[listed] = places_in((2 * keys[story] + sells)[listed]) // _ROWS_FOR_A_STORY
        order = by_merit[np.argsort(np.where(is_pick, -1, turns)[by_merit], kind="stable")]
        quotes = judged[_QUOTE_COLUMNS][at[order]]
        columns = [pl.Series(name, values[order]) for name, values in added.items()]
        return cls(quotes.hstack(columns).with_row_index("number", 1), turns[order], sells[order])

    def picks(self, top: int) -> pl.DataFrame:
        """The best picks."""
        return self.rows.head(min(top, int(self.rows["is_pick"].sum())))

    def best(self, top: int, *, sells: bool) -> pl.DataFrame:
        """The list of one side, in order of `number`."""
        own = np.flatnonzero((self.sells == sells) & np.isfinite(self.turns))
        return self.rows[np.sort(own[np.argsort(self.turns[own], kind="stable")][:top])]


def best_of_each_side(rows: pl.DataFrame, top: int) -> pl.DataFrame:
    """The first rows of each `side`, each with its `number` among them all."""
    sells = rows["side"].to_numpy() == "sell"
    return rows.with_row_index("number", 1)[np.flatnonzero(places_in(sells) < top)]


def best_first(judged: pl.DataFrame) -> pl.DataFrame:
    """Each day's picks, by score."""
    return judged.filter("is_pick").sort("date", "score", descending=[False, True], maintain_order=True)


def gains_of(gap: Floats, usual: Floats, cost: Floats, evidence: pl.DataFrame, kind: str) -> dict[str, Floats]:
    """For gaps of a kind, the share of such a gap that `closes`, and that a trade `earns`.

    The gain that follows is `expected` less the cost, in vol points. `worth` sets it against the cost and the
    error of the fair value together, so that neither a wide spread nor a ragged smile leads a list.
    """
    # A kind's first row is that of all bands together.
    rows = evidence["kind"].to_list().index(kind) + 1 + band_of(np.abs(gap) / usual)
    closes, earns = (evidence[name].to_numpy()[rows] for name in ("closes", "earns"))
    gain = earns * np.abs(gap)
    return {"closes": closes, "earns": earns, "expected": gain - cost, "worth": gain / (cost + usual)}


def band_of(size: Floats) -> Ints:
    """The number of the band that holds a gap of each size."""
    return np.searchsorted(SIZE_BANDS, size, "right")


def is_wing(judged: pl.DataFrame) -> Flags:
    """Whether each quote is so far out of the money, or so cheap, that its vol is mostly the rounding of its price."""
    delta, mid, cent = (judged[name].to_numpy() for name in ("delta", "mid", "cent"))
    return np.asarray((np.abs(delta) < _WING_DELTA) | (mid < _WING_CENTS * cent))


def places_in(groups: Ints | Flags) -> Ints:
    """Each element's place among those of its group, from 0."""
    order = np.argsort(groups, kind="stable")
    places = np.empty(len(groups), np.int64)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places
