"""Whether a day's prices can be those of options on its spot."""

import datetime as dt

import numpy as np
import polars as pl

from volcli.core.errors import DataError
from volcli.store.datasets import Settings

_MOST_FAULTY_SHARE = 0.05
"""A few bad days in a history are the vendor's slips. More mean that the files are misread."""
_FORWARD_GAP, _FORWARD_GAP_A_YEAR = 0.1, 0.3
"""In logs. Wide enough for a stale spot in a crash, and for a steep borrow fee."""
_LEAST_EVIDENCE = 4

_FAULTS = {
    "swapped": (
        "calls rise with the strike or puts fall, so the rights look swapped",
        "Correct the rights, or name the sides with --map call_bid=COLUMN and so on.",
    ),
    "dear": (
        "many options cost more than both their strike and the spot of {spot:g}",
        "Give prices per share, not per contract or in cents.",
    ),
    "cheap": (
        "options in the money cost under half of what exercise would pay at a spot of {spot:g}",
        "Give prices in the strike's currency, not in coin or as a share of the spot, and check the spot.",
    ),
    "astray": (
        "the spot is {spot:g}, but the chain's nearest forward is {forward:.5g}",
        "Give --spot this underlying's price as it was quoted, not adjusted. For VIX options, give --symbol VIX.",
    ),
}


def find_faults(quotes: pl.DataFrame, expiries: pl.DataFrame, settings: Settings) -> dict[dt.date, DataError]:
    """For each day that makes no sense, the error that says why. `expiries` are solved."""
    if settings.prices == "none" or settings.is_grid:
        return {}
    live = expiries.with_columns(start=pl.col("size").cum_sum() - pl.col("size")).filter("live")
    gap = (pl.col("forward") / pl.col("spot")).log().abs()
    astray = (gap > _FORWARD_GAP + _FORWARD_GAP_A_YEAR * pl.col("tau")) & pl.lit(not settings.on_futures)
    nearest = live.filter((pl.col("forward_source") == "parity") | pl.col("is_stated")).unique("date", keep="first")
    days = _judge_prices(quotes, live, "mid" if settings.prices == "mid" else "ask").join(
        nearest.select("date", "forward", astray=astray), on="date", how="left"
    )
    faults: dict[dt.date, DataError] = {}
    for day in days.filter(pl.any_horizontal(list(_FAULTS))).sort("date").iter_rows(named=True):
        cause, step = next(words for name, words in _FAULTS.items() if day[name])
        faults[day["date"]] = DataError(f"On {day['date']} {cause.format(**day)}.", step)
    return faults


def _judge_prices(quotes: pl.DataFrame, live: pl.DataFrame, column: str) -> pl.DataFrame:
    """These faults touch every expiry, so each day's largest is evidence enough, at a fraction of the cost."""
    chosen = live.filter(pl.col("size") == pl.col("size").max().over("date")).unique("date", keep="last")
    sizes = chosen["size"].to_numpy().astype(np.int64)
    day = np.repeat(np.arange(len(chosen)), sizes)
    rows = np.arange(len(day)) + (chosen["start"].to_numpy() - (sizes.cumsum() - sizes))[day]
    strike, is_call, price = (quotes[name].gather(rows).to_numpy() for name in ("strike", "is_call", column))
    spot, forward = (chosen[name].to_numpy()[day] for name in ("spot", "forward"))
    sign, priced = np.where(is_call, 1, -1), price > 0

    step = np.zeros(len(day))
    for side in (np.flatnonzero(priced & is_call), np.flatnonzero(priced & ~is_call)):
        step[side[1:]] = np.diff(price[side]) * sign[side[1:]] * (np.diff(day[side]) == 0)
    payoff = sign * (forward - strike)

    def prevails(wrong: np.ndarray, among: np.ndarray, share: float) -> pl.Series:
        count, total = (np.bincount(day[mask], minlength=len(chosen)) for mask in (wrong & among, among))
        return pl.Series((count >= _LEAST_EVIDENCE) & (count > share * total))

    return chosen.select("date", "spot").with_columns(
        swapped=prevails(step > 0, step != 0, 0.75),
        dear=prevails(price > np.maximum(spot, strike), priced, 0.25),
        cheap=prevails(price < payoff / 2, priced & (payoff > 0), 0.75),
    )


def check_few(faults: list[DataError], days: int) -> list[str]:
    """Refuses an import in which many days are faulty. Otherwise says why those days are left out."""
    if len(faults) > _MOST_FAULTY_SHARE * days:
        raise faults[0]
    return [f"Implausible days are left out: {len(faults):,} in all. {faults[0]}"] if faults else []
