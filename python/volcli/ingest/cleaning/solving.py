"""Forwards, statuses and vols for a batch, by the core."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.machine import simd_level
from volcli.ingest.underlying import YEARS, schedule
from volcli.market.filters import Settings

_UNTRADED = _core.VERDICTS.index("untraded")
_CARRY = {"implied_spot": pl.Float64(), "dividend_times": pl.List(pl.Float64), "dividend_amounts": pl.List(pl.Float64)}


@dataclass(frozen=True)
class Solved:
    """A batch as the core leaves it."""

    quotes: pl.DataFrame
    """With `status`, and with `iv`, `iv_bid` and `iv_ask` if they are computed."""
    expiries: pl.DataFrame
    """With `forward` (null where there is none), its error and source, the `rate` used, and `digest_as_read`."""
    carries: pl.DataFrame
    """For each `snapshot`: the spot that its forwards imply, and the dividends ahead."""


def solve(
    quotes: pl.DataFrame, expiries: pl.DataFrame, dividends: pl.DataFrame | None, settings: Settings, threads: int
) -> Solved:
    """Solves each expiry that has no `reason` to be dropped. `dividends` has `symbol`, `date` and `amount`."""
    snapshots = expiries.group_by("snapshot", maintain_order=True).agg(
        pl.len(), pl.first("symbol", "date", "spot", "is_american", "on_futures")
    )
    paying = {} if dividends is None else dividends.partition_by("symbol", as_dict=True)
    numbers = {symbol: number for number, (symbol,) in enumerate(paying, 1)}
    sides = {"bid and ask": ("bid", "ask"), "mid": ("mid", "mid")}.get(settings.prices)
    prices = sides and tuple(quotes[side].to_numpy() for side in sides)
    untraded = quotes["untraded"].fill_null(False).to_numpy() if "untraded" in quotes else None
    if prices and untraded is not None:
        prices = tuple(np.where(untraded, np.nan, side) for side in prices)
    chains = SimpleNamespace(
        strikes=quotes["strike"].to_numpy(),
        is_call=quotes["is_call"].to_numpy(),
        prices=prices,
        vendor_vols=quotes["iv"].to_numpy() if settings.iv == "vendor" else None,
        is_grid=settings.is_grid,
        slice_sizes=expiries["size"].to_numpy(),
        taus=expiries["tau"].to_numpy(),
        rates=expiries["rate"].to_numpy(),
        stated_forwards=expiries["stated_forward"].to_numpy(),
        live=expiries["reason"].is_null().to_numpy(),
        chain_sizes=snapshots["len"].to_numpy(),
        spots=snapshots["spot"].to_numpy(),
        american=snapshots["is_american"].to_numpy(),
        on_futures=snapshots["on_futures"].to_numpy(),
        times=snapshots.select(YEARS).to_series().to_numpy(),
        schedule_numbers=np.array([numbers.get(symbol, 0) for symbol in snapshots["symbol"]], np.uint32),
        schedules=[[], *map(schedule, paying.values())],
    )
    found = _core.solve_chains(chains, simd_level(), threads)
    if untraded is not None:
        found["status"][untraded] = _UNTRADED
    computed = ("iv", "iv_bid", "iv_ask") if settings.iv == "recomputed" else ()
    return Solved(
        quotes.with_columns(pl.Series(name, found[name]) for name in ("status", *computed)),
        expiries.with_columns(
            *(pl.Series(name, found[name], nan_to_null=True) for name in ("forward", "forward_error", "rate")),
            digest_as_read=found["digest_as_read"],
            forward_source=pl.Series(_core.FORWARD_SOURCES).gather(found["source"]),
        ),
        pl.DataFrame({name: found[name] for name in _CARRY}, _CARRY).with_columns(snapshots["snapshot"]),
    )
