"""Forwards, verdicts and vols for a batch, by the core."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.machine import simd_level
from volcli.ingest.cleaning.reasons import UNUSABLE
from volcli.ingest.underlying import YEARS, schedule
from volcli.store.datasets import Settings

FORWARD_SOURCE = pl.Enum(_core.FORWARD_SOURCES)

_CARRY = {"implied_spot": pl.Float64(), "dividend_times": pl.List(pl.Float64), "dividend_amounts": pl.List(pl.Float64)}


@dataclass(frozen=True)
class Solved:
    expiries: pl.DataFrame
    """With `live`, `forward`, `forward_source`, the `rate` used, two digests, and a count for each verdict."""
    carries: pl.DataFrame
    """For each day, the spot that its forwards imply, and the dividends ahead."""
    kept: pl.Series
    vols: list[pl.Series]
    """`iv_bid`, `iv` and `iv_ask` of the kept quotes, if they were computed."""


def solve(
    quotes: pl.DataFrame, expiries: pl.DataFrame, dividends: pl.DataFrame | None, settings: Settings, threads: int
) -> Solved:
    """Also adds `is_stated`: whether the forward is the file's, which is used on a day without parity pairs."""
    solved = _solve(quotes, expiries.with_columns(day="date", is_stated=False), dividends, settings, threads)
    # The classic filter needs the true spot, and the core takes only one.
    if "stated_forward" not in expiries or settings.filters.preset == "classic":
        return solved
    is_stated = (pl.col("live") & (pl.col("forward_source") == "spot") & (pl.col("stated_forward") > 0)).fill_null(
        False
    )
    if not solved.expiries.select(is_stated.any()).item():
        return solved
    # The core grows a forward from the spot, so each expiry goes in as a day whose spot grows to the stated one.
    shift = (pl.col("stated_forward") - pl.col("forward")) * (-pl.col("rate") * pl.col("tau")).exp()
    alone = is_stated.any().over("date") | (pl.col("date") != pl.col("date").shift()).fill_null(True)
    shifted = solved.expiries.with_columns(
        day=alone.cum_sum(),
        is_stated=is_stated,
        spot=pl.col("spot") + pl.when(is_stated).then(shift).otherwise(0),
        rate=pl.when(is_stated.any().over("date")).then("rate").otherwise(expiries["rate"]),
    )
    again = _solve(quotes, shifted, dividends, settings, threads)
    return replace(again, expiries=again.expiries.with_columns(expiries["spot"]), carries=solved.carries)


def _solve(
    quotes: pl.DataFrame, expiries: pl.DataFrame, dividends: pl.DataFrame | None, settings: Settings, threads: int
) -> Solved:
    too_far = pl.col("reason").eq_missing("expiry too far")
    # The first expiry beyond the filter still bounds the forwards of those before it.
    needed = ~too_far | (pl.col("tau") == pl.col("tau").filter(too_far).min().over("date"))
    expiries = expiries.with_columns(live=needed & ~pl.col("reason").is_in(UNUSABLE).fill_null(False))
    days = expiries.group_by("day", maintain_order=True).agg(pl.len(), pl.first("date", "spot"))
    sides = {"bid and ask": ("bid", "ask"), "mid": ("mid", "mid")}.get(settings.prices)
    chains = SimpleNamespace(
        strikes=quotes["strike"].to_numpy(),
        is_call=quotes["is_call"].to_numpy(),
        prices=sides and tuple(quotes[side].to_numpy() for side in sides),
        vendor_vols=quotes["iv"].to_numpy() if settings.iv == "vendor" else None,
        slice_sizes=expiries["size"].to_list(),
        taus=expiries["tau"].to_numpy(),
        rates=expiries["rate"].to_numpy(),
        live=expiries["live"].to_numpy(),
        wanted=expiries["reason"].is_null().to_numpy(),
        day_sizes=days["len"].to_list(),
        spots=days["spot"].to_numpy(),
        day_times=days.select(YEARS).to_series().to_numpy(),
        dividends=schedule(dividends),
    )
    rules = SimpleNamespace(
        **vars(settings.filters),
        american=settings.exercise == "american",
        is_grid=settings.is_grid,
        against_spot=settings.filters.preset == "classic",
    )
    found = _core.solve_chains(chains, rules, simd_level(), threads)
    bid, mid, ask = found["bands"].reshape(-1, 3).T
    vols = [
        pl.Series("iv_bid", bid.astype(np.float32)),
        pl.Series("iv", mid),
        pl.Series("iv_ask", ask.astype(np.float32)),
    ]
    return Solved(
        expiries.with_columns(
            *pl.from_numpy(found["counts"].reshape(len(expiries), -1), _core.VERDICTS, orient="row"),
            **{name: found[name] for name in ("forward", "rate", "digest", "digest_as_read")},
            forward_source=pl.Series(FORWARD_SOURCE.categories, dtype=FORWARD_SOURCE).gather(found["source"]),
        ),
        pl.DataFrame(found["carries"], _CARRY, orient="row").with_columns(days["date"]),
        pl.Series(found["kept"]),
        vols if settings.iv == "recomputed" else [],
    )
