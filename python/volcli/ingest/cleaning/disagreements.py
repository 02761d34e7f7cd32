"""Where the spot or the dividends given disagree with the chain. `expiries` are solved."""

import datetime as dt

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.errors import DataError
from volcli.ingest.underlying import YEARS, schedule
from volcli.market.pricing import escrowed_forward
from volcli.store.datasets import Settings

_GAP, _GAP_A_YEAR = 0.005, 0.02
"""As shares of the spot: a close taken some minutes from the quotes, and a rate that is not quite the market's."""

_SPOT, _IMPLIED, _PAID = pl.col("spot"), pl.col("implied"), pl.col("paid")
_ROOM = _SPOT * (_GAP + _GAP_A_YEAR * pl.col("tau"))


def implied_spots(expiries: pl.DataFrame, dividends: pl.DataFrame | None) -> pl.DataFrame:
    """Expiries with pairs. `paid` is what the dividends given are worth, and `implied` adds the discounted forward."""
    paired = expiries.filter("live", forward_source="parity")
    if dividends is not None:
        dividends = dividends.filter(pl.col("date").is_between(expiries["date"].min(), expiries["expiry"].max()))
    tau, rate, forward, today = (column.to_numpy() for column in paired.select("tau", "rate", "forward", YEARS))
    discount = np.exp(-rate * tau)
    paid = -discount * escrowed_forward(0.0, tau, rate, schedule(dividends), today)
    return paired.select("date", "expiry", "spot", "tau", "rate_source", paid=paid, implied=discount * forward + paid)


def judge_given_spot(
    quotes: pl.DataFrame, expiries: pl.DataFrame, paired: pl.DataFrame, settings: Settings
) -> tuple[dict[dt.date, str], dict[dt.date, DataError]]:
    """A line for each day on which it is in doubt, and an error too where the vols would be wrong with it."""
    own = pl.lit(None, pl.Float64)
    if "stated_spot" in quotes:
        own = pl.lit(quotes["stated_spot"].gather(expiries["size"].cum_sum() - expiries["size"]).fill_nan(None))
    days = (
        expiries.with_columns(own=own)
        .filter("live")
        .group_by("date")
        .agg(_SPOT.first(), pl.col("own").filter(pl.col("own") > 0).median(), pl.col("is_stated").any())
    )
    # The rate of a lone American expiry is its forward's growth from the spot, and only a near one corrects that.
    lone = (pl.len() == 1) & (pl.first("rate_source") == "chain")
    nearest = paired.group_by("date").agg(
        pl.first("tau", "paid", "implied"), unchecked=lone | (pl.first("tau") >= _core.SPOT_NOISE_HORIZON)
    )
    days = days.join(nearest, on="date", how="left").with_columns(
        against_own=(_SPOT / pl.col("own") - 1).abs() > _GAP,
        against_parity=(_IMPLIED - _SPOT).abs() > _ROOM,
        matters=(pl.col("unchecked") & (settings.exercise == "american")).fill_null(False)
        | (_IMPLIED.is_null() & ~pl.col("is_stated")),
    )
    lines, faults = {}, {}
    for day in days.filter(pl.col("against_own") | pl.col("against_parity")).sort("date").iter_rows(named=True):
        if day["against_own"]:
            other, step = (
                f"the file's own is {day['own']:g}",
                "Leave out --spot, or delete the file's if that is wrong.",
            )
        else:
            other = f"put-call parity implies about {day['implied']:.5g}"
            step = "Give --spot as it was quoted, not adjusted for dividends, and check --dividends and the rate."
        cause = f"On {day['date']} the spot given is {day['spot']:g}, but {other}"
        matters = day["matters"] and settings.iv == "recomputed"
        cause += ", and the vols rest on it." if matters else "; the one given is used."
        lines[day["date"]] = f"{cause} {step}"
        # Forwards that fall short of the spot may hold a dividend or a borrow fee. Nothing lifts them above it.
        if matters and (day["against_own"] or day["implied"] > day["spot"]):
            faults[day["date"]] = DataError(cause, step)
    return lines, faults


def judge_dividends(paired: pl.DataFrame, dividends: pl.DataFrame) -> dict[dt.date, str]:
    """A line for each day whose forwards contradict them."""
    # From the nearest expiry on, so that a wrong spot does not count against them, unless they are paid before it.
    start = pl.when(_PAID.first() > 0).then(_SPOT.first()).otherwise(_IMPLIED.first()).over("date")
    excess = pl.col("excess")
    wrong = paired.with_columns(excess=_IMPLIED - start).filter(
        _PAID > 0,
        # Too high a forward can be blamed on them only up to their value.
        excess.clip(upper_bound=_PAID).abs() > pl.max_horizontal(_ROOM, _PAID / 3),
        # Beyond the file's last date, the forwards hold dividends that it does not list.
        (excess > 0) | (pl.col("expiry") <= dividends["date"].max()),
    )
    return {
        date: f"On {date} the forwards leave room for dividends of {max(paid - over, 0):.2f} by {expiry}, but those "
        f"given are worth {paid:.2f}, so vols may be wrong. Check that they are not in cents or adjusted for splits, "
        "and check the spot and the rate."
        for date, expiry, paid, over in wrong.unique("date", keep="last", maintain_order=True)
        .select("date", "expiry", "paid", "excess")
        .rows()
    }
