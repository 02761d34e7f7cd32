"""Forwards, statuses and vols for a batch, by the core."""

import datetime as dt
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.machine import simd_level
from volcli.ingest.underlying import YEARS, schedule
from volcli.market.filters import Settings

_UNTRADED = _core.VERDICTS.index("untraded")
_DIVIDENDS = ("dividend_times", "dividend_amounts")
_FINDINGS = (
    "implied_spot", "spot_error", "borrow", "borrow_error", "rate_error", "rate_effect", "refutes_dividends",
    "found_dividend_time", "found_dividend_amount", "shows_dividend",
)  # fmt: skip
SIGHTING_COLUMNS = {
    "symbol": pl.String(),
    "date": pl.Date(),
    "seen_dividend_time": pl.Float64(),
    "seen_dividend": pl.Float64(),
}
SIGHTINGS_LAST = dt.timedelta(days=365)
"""A time beyond which the core has forgotten a dividend that it saw."""
_KNOWN_RATE = 0.01
"""The largest standard error at which a rate counts as implied."""


class ImpliedDividends:
    """The dividends that days' own quotes showed, as one batch hands them to the next."""

    def __init__(self) -> None:
        self._table = Future[pl.DataFrame]()

    @classmethod
    def among(cls, snapshots: pl.DataFrame | None) -> "ImpliedDividends":
        """The sightings of stored snapshots."""
        sightings = cls()
        sightings.settle(_seen(snapshots))
        return sightings

    def settle(self, table: pl.DataFrame) -> None:
        self._table.set_result(table)

    def table(self) -> pl.DataFrame:
        """`symbol`, `date`, and the years to each ex-date and its amount. It waits for the batch before."""
        return self._table.result()

    @contextmanager
    def following(self, earlier: "ImpliedDividends") -> Iterator[None]:
        """A batch's work, after which the next batch never waits, even if this one was empty or failed."""
        try:
            yield
        finally:
            if not self._table.done():
                earlier._table.add_done_callback(lambda done: self.settle(done.result()))


@dataclass(frozen=True)
class Solved:
    """A batch as the core leaves it."""

    quotes: pl.DataFrame
    """The quotes with `status`, and with `iv`, `iv_bid` and `iv_ask` if they are computed."""
    expiries: pl.DataFrame
    """The expiries with `forward` (null if none), its error and source, the `rate` used, and `digest_as_read`."""
    carries: pl.DataFrame
    """A row to store for each snapshot: the spot that it implies, the dividends ahead, and any that it shows."""
    findings: pl.DataFrame
    """The core's whole estimate for each `snapshot`, with its `symbol`, `date`, `spot` and `implied_spot`."""


def solve(
    quotes: pl.DataFrame,
    expiries: pl.DataFrame,
    dividends: pl.DataFrame | None,
    settings: Settings,
    threads: int,
    relay: tuple[ImpliedDividends, ImpliedDividends] | None = None,
) -> Solved:
    """Solves each expiry that has no `reason` to be dropped. `dividends` has `symbol`, `date` and `amount`.

    `relay` has the sightings of the days before, and those that the days after wait for.
    """
    snapshots = expiries.group_by("snapshot", maintain_order=True).agg(
        pl.len(), pl.first("symbol", "date", "spot", "is_american", "on_futures")
    )
    numbers = {symbol: number for number, symbol in enumerate(snapshots["symbol"].unique(maintain_order=True))}
    paying = {} if dividends is None else dividends.partition_by("symbol", as_dict=True)
    # Only American vols depend on when dividends fall, so no other batch waits for the one before.
    if settings.iv != "recomputed" or not snapshots["is_american"].any():
        relay = None
    earlier = recent = _seen(None)
    if relay:
        # A stored day that is imported again speaks for itself.
        earlier = relay[0].table().join(snapshots.cast({"symbol": pl.String}), on=["symbol", "date"], how="anti")
        is_recent = pl.col("date") > pl.lit(snapshots["date"].min()) - SIGHTINGS_LAST
        recent = earlier.filter(is_recent, pl.col("symbol").is_in(list(numbers))).with_columns(YEARS)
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
        european=expiries["is_european_root"].to_numpy(),
        chain_sizes=snapshots["len"].to_numpy(),
        spots=snapshots["spot"].to_numpy(),
        american=snapshots["is_american"].to_numpy(),
        on_futures=snapshots["on_futures"].to_numpy(),
        times=snapshots.select(YEARS).to_series().to_numpy(),
        underlyings=np.array([numbers[symbol] for symbol in snapshots["symbol"]], np.uint32),
        schedules={numbers[symbol]: schedule(paid) for (symbol,), paid in paying.items() if symbol in numbers},
        sightings=[(numbers[symbol], *sighting) for symbol, *sighting in recent.iter_rows()],
    )
    found = _core.solve_chains(chains, simd_level(), threads)
    if untraded is not None:
        found["status"][untraded] = _UNTRADED
    paid = pl.DataFrame({"snapshot": found["dividend_chain"], **{name: found[name] for name in _DIVIDENDS}})
    findings = snapshots.hstack(pl.DataFrame({name: found[name] for name in _FINDINGS}))
    shown = pl.when("shows_dividend")
    carries = findings.join(paid.group_by("snapshot").all(), on="snapshot", how="left", maintain_order="left")
    carries = carries.with_columns(
        pl.col(_DIVIDENDS).fill_null([]),
        seen_dividend_time=shown.then("found_dividend_time"),
        seen_dividend=shown.then("found_dividend_amount"),
    )
    if relay:
        relay[1].settle(pl.concat([earlier, _seen(carries)]))
    is_unknown = pl.Series(np.repeat(found["rate_error"] > _KNOWN_RATE, chains.chain_sizes))
    computed = ("iv", "iv_bid", "iv_ask") if settings.iv == "recomputed" else ()
    return Solved(
        quotes.with_columns(pl.Series(name, found[name]) for name in ("status", *computed)),
        expiries.with_columns(
            *(pl.Series(name, found[name], nan_to_null=True) for name in ("forward", "forward_error", "rate")),
            digest_as_read=found["digest_as_read"],
            forward_source=pl.Series(_core.FORWARD_SOURCES).gather(found["source"]),
            rate_source=pl.when(is_unknown).then(pl.lit("unknown")).otherwise("rate_source"),
        ),
        carries[["implied_spot", *_DIVIDENDS, "seen_dividend_time", "seen_dividend"]],
        findings,
    )


def _seen(snapshots: pl.DataFrame | None) -> pl.DataFrame:
    """The sightings among some snapshots. Those that an earlier release stored have none."""
    if snapshots is None or "seen_dividend" not in snapshots:
        return pl.DataFrame(schema=SIGHTING_COLUMNS)
    return snapshots.select(pl.col(name).cast(kind) for name, kind in SIGHTING_COLUMNS.items()).drop_nulls()
