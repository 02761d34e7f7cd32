"""Whether a snapshot's prices can be those of options on its spot.

These are the faults that the chain's implied spot cannot be relied on to show, as prices in coin still fit some spot.
"""

import numpy as np
import polars as pl

from volcli.core.errors import DataError
from volcli.core.rows import rows_between
from volcli.ingest.cleaning.reasons import TELL_UNDERLYINGS_APART
from volcli.market.filters import Settings

_LEAST_EVIDENCE = 4
_TWO_SPOTS = 0.1
"""The gap, in logs, between the spots beside an expiry's first and last strikes that shows two underlyings."""
_FAULTS = {
    "mixed": ("the quotes have very different spots, as if of several underlyings", TELL_UNDERLYINGS_APART),
    "beyond": (
        "the spot is {spot:g}, but the strikes run from {lowest:g} to {highest:g}",
        "Give `spot` this underlying's closes as they were quoted, not adjusted for later splits.",
    ),
    "units": (
        "the strikes end at {highest:g}, so they look like dollars, where the exchange quotes cents",
        "Give strikes and prices as the exchange quotes them, or a `mapping={'multiplier': COLUMN}` that suits them.",
    ),
    "swapped": (
        "calls rise with the strike or puts fall, so the rights look swapped",
        "Correct the rights, or name the sides with `mapping={'call_bid': COLUMN}` and so on.",
    ),
    "above_maximum": (
        "many options cost more than both their strike and the spot of {spot:g}",
        "Give prices per share, not per contract or in cents.",
    ),
    "below_intrinsic": (
        "options in the money cost under half of what exercise would pay at a spot of {spot:g}",
        "Give prices in the strike's currency, not in coin or as a share of the spot, and check the spot.",
    ),
}


def find_faults(quotes: pl.DataFrame, expiries: pl.DataFrame, settings: Settings) -> dict[int, DataError]:
    """The errors of the snapshots that make no sense, by their numbers. `expiries` are solved."""
    live = expiries.with_columns(start=pl.col("size").cum_sum() - pl.col("size")).filter(pl.col("reason").is_null())
    spot = pl.first("spot")
    snapshots = live.group_by("snapshot").agg(
        pl.first("date", "spot"),
        pl.min("lowest"),
        pl.max("highest"),
        mixed=(pl.col("spot_gap") > _TWO_SPOTS).mean() >= 0.5,
        beyond=~spot.is_between(pl.min("lowest") / 2, pl.max("highest") * 2) & (pl.sum("size") > 10),
        units=pl.max("highest") < pl.max("least_strike"),
    )
    if settings.prices != "none" and not settings.is_grid:
        prices = _judge_prices(quotes, live, "mid" if settings.prices == "mid" else "ask")
        snapshots = snapshots.join(prices, on="snapshot")
    tests = [name for name in _FAULTS if name in snapshots]
    faults: dict[int, DataError] = {}
    for row in snapshots.filter(pl.any_horizontal(tests)).sort("snapshot").iter_rows(named=True):
        cause, step = next(_FAULTS[name] for name in tests if row[name])
        faults[row["snapshot"]] = DataError(f"On {row['date']} {cause.format(**row)}.", step)
    return faults


def _judge_prices(quotes: pl.DataFrame, live: pl.DataFrame, column: str) -> pl.DataFrame:
    """The faults that touch every expiry, for which each snapshot's largest is evidence enough."""
    chosen = live.filter(pl.col("size") == pl.col("size").max().over("snapshot")).unique("snapshot", keep="last")
    starts, sizes = (chosen[name].to_numpy().astype(np.int64) for name in ("start", "size"))
    group, rows = np.repeat(np.arange(len(chosen)), sizes), rows_between(starts, starts + sizes)
    strike, is_call, price = (quotes[name].gather(rows).to_numpy() for name in ("strike", "is_call", column))
    least = quotes["bid" if column == "ask" else column].gather(rows).to_numpy()
    spot, forward = (chosen[name].to_numpy()[group] for name in ("spot", "forward"))
    sign, priced = np.where(is_call, 1, -1), price > 0
    step = np.zeros(len(group))
    for side in (np.flatnonzero(priced & is_call), np.flatnonzero(priced & ~is_call)):
        step[side[1:]] = np.diff(price[side]) * sign[side[1:]] * (np.diff(group[side]) == 0)
    payoff = sign * (forward - strike)

    def prevails(wrong: np.ndarray, among: np.ndarray, share: float) -> pl.Series:
        count, total = (np.bincount(group[mask], minlength=len(chosen)) for mask in (wrong & among, among))
        return pl.Series((count >= _LEAST_EVIDENCE) & (count > share * total))

    return chosen.select("snapshot").with_columns(
        swapped=prevails(step > 0, step != 0, 0.75),
        above_maximum=prevails(least > np.maximum(spot, strike), priced, 0.25),
        below_intrinsic=prevails(price < payoff / 2, priced & (payoff > 0), 0.75),
    )
