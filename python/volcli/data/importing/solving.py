"""Forwards and vols for a batch, by the core."""

import datetime as dt
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import polars as pl

from volcli import _core
from volcli.data.dataset import Settings
from volcli.domain.machine import simd_level
from volcli.domain.pricing import Dividends
from volcli.domain.units import DAYS_PER_YEAR

FORWARD_SOURCE = pl.Enum(["parity", "neighbours", "spot"])

YEARS = pl.col("date").cast(pl.Int32) / DAYS_PER_YEAR
"""A date on the clock that dividends are timed by."""


@dataclass(frozen=True)
class Solved:
    expiries: pl.DataFrame
    """With `forward`, `forward_source`, and the `rate` used."""
    carries: pl.DataFrame
    """For each day, the spot that its forwards imply, and the dividends ahead."""
    vols: pl.DataFrame
    """`iv_bid`, `iv`, `iv_ask` and `failure` for each quote; empty with vendor vols."""


def schedule(dividends: pl.DataFrame | None, after: dt.date = dt.date.min) -> Dividends:
    return [] if dividends is None else dividends.filter(pl.col("date") > after).select(YEARS, "amount").rows()


def solve(
    quotes: pl.DataFrame, expiries: pl.DataFrame, dividends: pl.DataFrame | None, settings: Settings, threads: int
) -> Solved:
    """`quotes` has `sound`, for prices that may count toward a forward, and `wanted`, for those that need a vol."""
    days = expiries.group_by("date", maintain_order=True).agg(pl.len(), pl.first("spot"))
    prices = quotes.select(
        pl.when("sound").then(pl.col(side).fill_null(pl.col("mid"))).otherwise(np.nan) for side in ("bid", "ask")
    )
    chains = SimpleNamespace(
        strikes=quotes["strike"].to_numpy(),
        is_call=quotes["is_call"].to_numpy(),
        bids=prices["bid"].to_numpy(),
        asks=prices["ask"].to_numpy(),
        wanted=quotes["wanted"].to_numpy(),
        slice_sizes=expiries["size"].to_list(),
        taus=expiries["tau"].to_numpy(),
        rates=expiries["rate"].to_numpy(),
        day_sizes=days["len"].to_list(),
        spots=days["spot"].to_numpy(),
        day_times=days.select(YEARS).to_series().to_numpy(),
        dividends=schedule(dividends),
    )
    found = _core.solve_chains(
        chains,
        american=settings.exercise == "american",
        vols=settings.iv == "recomputed",
        out_of_the_money_only=settings.filters.preset != "classic",
        simd=simd_level(),
        threads=threads,
    )
    schema = {
        "implied_spot": pl.Float64(),
        "dividend_times": pl.List(pl.Float64),
        "dividend_amounts": pl.List(pl.Float64),
    }
    return Solved(
        expiries.with_columns(
            forward=found["forward"],
            rate=found["rate"],
            forward_source=pl.Series(FORWARD_SOURCE.categories, dtype=FORWARD_SOURCE).gather(found["source"]),
        ),
        pl.DataFrame(found["carries"], schema, orient="row").with_columns(days["date"]),
        pl.DataFrame({name: found[name] for name in ("iv_bid", "iv", "iv_ask", "failure")}),
    )
