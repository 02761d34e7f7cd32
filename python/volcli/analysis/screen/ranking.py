"""The screen's ranking: which quotes are listed, what their gaps are worth, and in what order they come.

A ranking is as a rule of a few hundred rows, for which one polars expression costs as much as all of this in NumPy.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli.core.units import Flags, Floats, Ints

SHARES, TRAITS = ("closes", "earns"), ("small", "long", "outer")
"""The shares of a gap that are predicted, and the traits of a gap by which they differ."""
COEFFICIENTS = {share: [share, *(f"{share}_if_{trait}" for trait in TRAITS)] for share in SHARES}
"""For each share, the columns of the evidence that have it for a typical gap, and its slope in each trait."""
_TYPICAL_TRAITS = (0.3, 0.12, 0.35)
_OUTER_STRIKES = 5
_LEAST_EARNED = 0.01
"""The share that a ranking takes any gap to earn, so that gaps that never paid still come in order of size."""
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

        def values(*names: str) -> list[np.ndarray]:
            return [judged[name].to_numpy()[at] for name in names]

        left, error, cost, score, is_pick, vega = values("left", "error", "cost", "score", "is_pick", "vega")
        mid, fair, cent, fee = values("mid", "fair_price", "cent", "unit_fee")
        sells, multiplier = left > 0, np.nan_to_num(judged["multiplier"].to_numpy()[at], nan=1)
        size = np.abs(left) / error
        gains = gains_of(left, error, cost, traits_of(size, *values("tau", "inset")), evidence, "strike")
        closed_at = mid - gains["earns"] * (mid - fair)
        limit = np.where(sells, np.ceil((closed_at + fee) / cent), np.floor((closed_at - fee) / cent))
        added = {
            "gap_money": multiplier * (mid - fair),
            "size": size,
            "cost_money": multiplier * cost * vega,
            **gains,
            "limit": (cent * limit.clip(0)).round(10),
        }
        are_wings = is_wing(judged)[at] & ~is_pick
        by_merit = np.lexsort((-gains["worth"], are_wings, np.where(is_pick, -score, np.inf)))
        runs = judged.select_seq(pl.col("symbol", "expiry", "root").rle_id())
        keys = {column.name: column.to_numpy()[at].astype(np.int64) for column in runs}
        run = sum(keys.values()) + np.diff(sells, prepend=sells[:1]).cumsum()
        has_only_wings = np.where(sells, are_wings[sells].all(), are_wings[~sells].all())
        listed = by_merit[(places_in(run[by_merit]) == 0) & (~are_wings | has_only_wings)[by_merit]]
        turns = np.full(len(at), np.inf)
        turns[listed] = places_in((2 * keys[story] + sells)[listed]) // _ROWS_FOR_A_STORY
        order = by_merit[np.argsort(np.where(is_pick, -1, turns)[by_merit], kind="stable")]
        quotes = judged[_QUOTE_COLUMNS][at[order]]
        columns = [pl.Series(name, column[order]) for name, column in added.items()]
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


def gains_of(
    gap: Floats, usual: Floats, cost: Floats, traits: Floats, evidence: pl.DataFrame, kind: str
) -> dict[str, Floats]:
    """For gaps of a kind, the share of each that `closes` by the next snapshot, and that a trade `earns`.

    The gain that follows is `expected` less the cost, in vol points. `worth` sets it against the cost and the
    error of the fair value together, so that neither a wide spread nor a ragged smile leads a list.
    """
    row = evidence.row(evidence["kind"].to_list().index(kind), named=True)
    closes, earns = (
        np.minimum((traits * [row[name] for name in COEFFICIENTS[share]]).sum(axis=1), 1) for share in SHARES
    )
    worth = np.maximum(earns, _LEAST_EARNED) * np.abs(gap) / (cost + usual)
    return {"closes": closes, "earns": earns, "expected": earns * np.abs(gap) - cost, "worth": worth}


def traits_of(size: Floats, tau: Floats | None = None, inset: Floats | None = None) -> Floats:
    """A row for each gap: one, and then its `TRAITS`, which run from 0 to 1, less those of a typical gap.

    A gap that is `small` beside its usual size is largely the error of the fair value, which no trade earns. So is one
    of an `outer` strike, with few quotes beyond it. Those of a `long` term are requoted less often, and last.
    """
    traits = np.zeros((len(size), 1 + len(TRAITS)))
    small, long, outer = _TYPICAL_TRAITS
    traits[:, 0], traits[:, 1] = 1, 1 / (1 + 2 * size) - small
    if tau is not None:
        traits[:, 2] = tau / (1 + tau) - long
    if inset is not None:
        traits[:, 3] = _OUTER_STRIKES / (_OUTER_STRIKES + inset) - outer
    return traits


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
