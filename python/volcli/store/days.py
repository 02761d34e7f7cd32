"""Stored quotes as `Snapshot`s."""

import datetime as dt
from collections.abc import Iterator
from zoneinfo import ZoneInfo

import polars as pl

from volcli.core.units import DAYS_PER_YEAR, POINTS
from volcli.features.history import Past
from volcli.market.carry import Carry
from volcli.market.pricing import with_greeks
from volcli.market.quotes import FORWARD_MONEYNESS
from volcli.market.snapshot import Snapshot
from volcli.store.datasets import Dataset

_ROUNDING = 1e-9
_LEAST_NOISE = 1e-4
_NOISE_WITHOUT_SPREADS = 1e-3
_PRICE_NOISE_WITHOUT_SPREADS = 2e-5
"""As a share of the spot: about half a tick of SPY's or SPX's."""


def load_day(dataset: Dataset, date: dt.date) -> Snapshot:
    return next(_as_days(dataset, dataset.day(date)))


def each_day(dataset: Dataset, first: dt.date, last: dt.date) -> Iterator[Snapshot]:
    for block in Past(dataset).blocks(first, last):
        yield from _as_days(dataset, dataset.read(*block))


def with_noise(quotes: pl.DataFrame, on_futures: bool, threads: int = 1) -> pl.DataFrame:
    """Adds `k`, `delta`, `vega` and `noise`, and gives vendors' vols a band from the spread."""
    per_vol = POINTS * pl.col("vega").clip(1e-12)
    half_spread = (pl.col("ask") - pl.col("bid")) / 2 / per_vol
    guess = _NOISE_WITHOUT_SPREADS + _PRICE_NOISE_WITHOUT_SPREADS * pl.col("spot") / per_vol
    return with_greeks(quotes, "iv", on_futures, threads).with_columns(
        k=FORWARD_MONEYNESS,
        noise=half_spread.fill_null(guess).clip(_LEAST_NOISE, pl.col("iv") / 5),
        iv_bid=pl.col("iv_bid").fill_null((pl.col("iv") - half_spread).clip(0)),
        iv_ask=pl.col("iv_ask").fill_null(pl.col("iv") + half_spread.clip(upper_bound=pl.col("iv"))),
    )


def _as_days(dataset: Dataset, quotes: pl.DataFrame) -> Iterator[Snapshot]:
    first, last = quotes["date"][0], quotes["date"][-1]
    expiries = dataset.expiries(first, last).sort("date", "tau", maintain_order=True).partition_by("date", as_dict=True)
    carries = dataset.days.filter(pl.col("date").is_between(first, last)).rows_by_key("date", named=True, unique=True)
    given = [] if (table := dataset.table("dividends")) is None else table.select("date", "amount").rows()
    on_futures = dataset.settings.on_futures
    for chain in with_noise(quotes, on_futures).sort("date", "tau", "k", maintain_order=True).partition_by("date"):
        date = chain["date"][0]
        carry, listed = carries[date], expiries[date,]
        dividends = list(zip(carry["dividend_times"], carry["dividend_amounts"], strict=True))
        horizon = listed["tau"][-1] + _ROUNDING
        dividends += [(time, amount) for day, amount in given if (time := (day - date).days / DAYS_PER_YEAR) > horizon]
        taus, rates, forwards = (listed[name].to_numpy() for name in ("tau", "rate", "forward"))
        venue = dataset.venue
        curve = Carry(carry["implied_spot"], taus, rates, forwards, 0 * taus, dividends, venue.is_american, on_futures)
        instant = dt.datetime.combine(date, venue.closes, ZoneInfo(venue.zone))
        rest = dataset.read(date, date, kind="rest").with_columns(status=pl.lit("in the money"))
        every = pl.concat([chain.select(rest.columns[:-1]).with_columns(status=pl.lit("kept")), rest])
        listed = listed.with_columns(multiplier=100.0)
        yield Snapshot(dataset.settings.symbol, venue, date, instant, chain["spot"][0], curve, listed, chain, every)
