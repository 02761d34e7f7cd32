"""The screen's ranking: which quotes are listed, what their gaps are worth, and in what order they come.

A ranking is as a rule of a few hundred rows, for which one polars expression costs as much as all of this in NumPy.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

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
