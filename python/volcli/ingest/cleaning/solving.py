"""Forwards, verdicts and vols for a batch, by the core."""

from dataclasses import dataclass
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
    """Every live expiry's forward, and then the verdicts of the filters."""
    expiries = expiries.with_columns(live=~pl.col("reason").is_in(UNUSABLE).fill_null(False))
    days = expiries.group_by("date", maintain_order=True).agg(pl.len(), pl.first("spot"))
    sides = {"bid and ask": ("bid", "ask"), "mid": ("mid", "mid")}.get(settings.prices)
    chains = SimpleNamespace(
        strikes=quotes["strike"].to_numpy(),
        is_call=quotes["is_call"].to_numpy(),
        prices=sides and tuple(quotes[side].to_numpy() for side in sides),
        vendor_vols=quotes["iv"].to_numpy() if settings.iv == "vendor" else None,
        is_grid=settings.is_grid,
        slice_sizes=expiries["size"].to_numpy(),
        taus=expiries["tau"].to_numpy(),
        rates=expiries["rate"].to_numpy(),
        stated_forwards=expiries.get_column("stated_forward", default=expiries["tau"] * np.nan).to_numpy(),
        live=expiries["live"].to_numpy(),
        chain_sizes=days["len"].to_numpy(),
        spots=days["spot"].to_numpy(),
        american=np.full(len(days), settings.exercise == "american"),
        on_futures=np.full(len(days), settings.on_futures),
        times=days.select(YEARS).to_series().to_numpy(),
        schedule_numbers=np.zeros(len(days), np.uint32),
        schedules=[schedule(dividends)],
    )
    found = _core.solve_chains(chains, simd_level(), threads)
    judged = SimpleNamespace(
        strikes=chains.strikes,
        is_call=chains.is_call,
        spreads=chains.prices,
        vols=found["iv"] if chains.vendor_vols is None else chains.vendor_vols,
        statuses=found["status"],
        slice_sizes=chains.slice_sizes,
        days=(expiries["expiry"] - expiries["date"]).dt.total_days().cast(pl.Int32).to_numpy(),
        taus=chains.taus,
        spots=expiries["spot"].to_numpy(),
        forwards=found["forward"],
    )
    classic = settings.filters.preset == "classic"
    limits = SimpleNamespace(**vars(settings.filters), is_grid=settings.is_grid, against_spot=classic)
    verdicts, counts, digests = _core.sift_quotes(judged, limits, threads)
    wanted = expiries["reason"].is_null().to_numpy()
    kept = pl.Series((verdicts == 0) & np.repeat(wanted, chains.slice_sizes))
    source = pl.Series(FORWARD_SOURCE.categories, dtype=FORWARD_SOURCE).gather(found["source"])
    return Solved(
        expiries.with_columns(
            *pl.from_numpy(counts.reshape(len(expiries), -1) * wanted[:, None], _core.VERDICTS, orient="row"),
            **{name: found[name] for name in ("forward", "rate", "digest_as_read")},
            digest=digests * wanted,
            forward_source=source.scatter(np.flatnonzero(np.isnan(found["forward"])), "spot"),
            is_stated=source == "file",
        ),
        pl.DataFrame({name: found[name] for name in _CARRY}, _CARRY).with_columns(days["date"]),
        kept,
        [
            pl.Series(name, found[name]).filter(kept)
            for name in ("iv_bid", "iv", "iv_ask")
            if chains.vendor_vols is None
        ],
    )
