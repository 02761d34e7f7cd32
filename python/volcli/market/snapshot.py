"""A snapshot: one underlying's options at one instant."""

import datetime as dt
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from volcli.core.brief import Brief
from volcli.core.units import DAYS_PER_YEAR, POINTS, Flags, Floats
from volcli.market.carry import Carry
from volcli.market.greeks import with_greeks
from volcli.market.quotes import ALL_COLUMNS, FORWARD_MONEYNESS
from volcli.market.venue import Venue, since_midnight

CHAIN_COLUMNS = [*ALL_COLUMNS, "symbol", "time", "forward_error"]
"""The columns of a snapshot's `chain`, beside its `status`."""
_AS_GOOD_AS_THE_CLOSE = dt.timedelta(minutes=15)
"""How long before the close a snapshot may be taken, and still be read with that day's closing indices."""
_ROUNDING = 1e-9
_LEAST_NOISE = 1e-4
_NOISE_WITHOUT_SPREADS = 1e-3
_PRICE_NOISE_WITHOUT_SPREADS = 2e-5
"""The error of a price that has no spread, as a share of the spot: about half a tick of SPY's or SPX's."""


@dataclass(frozen=True)
class Snapshot(Brief):
    """One underlying at one instant, as models see it."""

    symbol: str | None
    """The underlying, or None where nothing names it."""
    venue: Venue
    """The terms of its options."""
    date: dt.date
    """The trading day."""
    instant: dt.datetime
    """The moment of the quotes, in the venue's zone."""
    spot: float
    """The underlying's price."""
    carry: Carry
    """The rates, dividends and forwards."""
    expiries: pl.DataFrame
    """`expiry`, `root`, `tau`, `rate`, `forward` and `multiplier`, in order of `tau`."""
    quotes: pl.DataFrame
    """The quotes to fit, in order of `tau` and `k`, with `noise`, about half the spread in vol."""
    chain: pl.DataFrame
    """Every quote, with its `status`: `kept`, or the reason why it is not among `quotes`."""
    stated_spot: float | None = None
    """The price that the file or the user gave, by which options settle. `spot` differs if the quotes show another."""

    @property
    def is_intraday(self) -> bool:
        """Whether it is from so long before the close that the day's closing series were not yet known."""
        time = np.array([self.instant.replace(tzinfo=None)], "datetime64[ms]")
        return bool(is_before_the_close(self.venue, np.array([self.date], "datetime64[D]"), time)[0])

    def showing(self, visible: Flags) -> "Snapshot":
        """The snapshot with only some of its `quotes`. The carry stays, and nothing else tells of the hidden ones."""
        if visible.all():
            return self
        return replace(self, quotes=self.quotes.filter(visible), chain=self.chain.clear())

    def column(self, name: str) -> Floats:
        """A column of `quotes`, as the core reads it."""
        return np.ascontiguousarray(self.quotes[name].to_numpy())

    def quoted_expiries(self) -> pl.DataFrame:
        """`expiry` and `tau` of each smile among the quotes, in order."""
        return self.quotes.select("expiry", "tau").unique("tau", keep="first", maintain_order=True)

    def smiles(self) -> SimpleNamespace:
        """The quotes in the form that the core's fits read."""
        return SimpleNamespace(
            tau=self.column("tau"), k=self.column("k"), vols=self.column("iv"), noise=self.column("noise")
        )


def is_before_the_close(venue: Venue, dates: np.ndarray, times: np.ndarray) -> Flags:
    """Whether each moment is so long before its day's close that the closing series were not yet known."""
    times = times + np.timedelta64(_AS_GOOD_AS_THE_CLOSE)
    is_early = np.asarray(times < dates + since_midnight(venue.closes))
    # A half day only closes sooner, so quotes of the usual close need no calendar, which is slow to load.
    return np.asarray(times < venue.close_of(dates)) if is_early.any() else is_early


def with_noise(quotes: pl.DataFrame, on_futures: bool) -> pl.DataFrame:
    """The quotes with `k`, `delta`, `vega` and `noise`. Vendors' vols get a band from the spread."""
    per_vol = POINTS * pl.col("vega").clip(1e-12)
    half_spread = (pl.col("ask") - pl.col("bid")) / 2 / per_vol
    guess = _NOISE_WITHOUT_SPREADS + _PRICE_NOISE_WITHOUT_SPREADS * pl.col("spot") / per_vol
    if quotes["ask"].count() == 0 and quotes["mid"].count():
        guess = pl.max_horizontal(guess, _price_scatter(quotes.columns) / per_vol)
    return with_greeks(quotes, "iv", on_futures).with_columns(
        k=FORWARD_MONEYNESS,
        noise=half_spread.fill_null(guess).clip(_LEAST_NOISE, pl.col("iv") / 5),
        iv_bid=pl.col("iv_bid").fill_null((pl.col("iv") - half_spread).clip(0)),
        iv_ask=pl.col("iv_ask").fill_null(pl.col("iv") + half_spread.clip(upper_bound=pl.col("iv"))),
    )


def _price_scatter(columns: list[str]) -> pl.Expr:
    """The noise of prices without a spread, as the arbitrage in the butterflies around each one shows it.

    Two of them at least are passed over, so that one bad price, which breaks no more, stays an outlier.
    """
    strike, price = pl.col("strike"), pl.col("mid")
    share = (strike - strike.shift()) / (strike.shift(-1) - strike.shift())
    excess = price - (1 - share) * price.shift() - share * price.shift(-1)
    scatter = excess.fill_null(0).rolling_quantile(0.85, "lower", 21, min_samples=9, center=True).fill_null(0)
    side = [name for name in ("snapshot", "symbol", "time", "tau", "root", "right") if name in columns]
    return scatter.over(side, order_by="strike")


def carry_of(row: Mapping[str, Any], listed: pl.DataFrame, venue: Venue, dividends: pl.DataFrame | None) -> Carry:
    """A snapshot's carry, from its row, its expiries in order of `tau`, and any dividends that were given."""
    taus, rates, forwards, errors = (listed[name].to_numpy() for name in ("tau", "rate", "forward", "forward_error"))
    ahead = list(zip(row["dividend_times"], row["dividend_amounts"], strict=True))
    given = () if dividends is None else zip(dividends["date"], dividends["amount"], strict=True)
    later = (((day - row["date"]).days / DAYS_PER_YEAR, amount) for day, amount in given)
    ahead += [dividend for dividend in later if dividend[0] > taus[-1] + _ROUNDING]
    spot = row["spot"] if venue.on_futures else row["implied_spot"]
    european = (
        listed.filter(pl.col("root").is_in(venue.european_roots))["tau"].to_list() if venue.european_roots else []
    )
    return Carry(spot, taus, rates, forwards, errors, ahead, venue.is_american, venue.on_futures, european)


def snapshots_of(
    index: pl.DataFrame, expiries: pl.DataFrame, chains: pl.DataFrame, venue: Venue, dividends: pl.DataFrame | None
) -> Iterator[Snapshot]:
    """One underlying's snapshots, but for any without a kept quote.

    `index` has a row for each, `chains` has all their quotes, and `dividends` those given, by `date` and `amount`.
    """
    key = ["date", "time"]
    kept = with_noise(chains.filter(status="kept").drop("status"), venue.on_futures)
    kept_of = kept.sort(*key, "tau", "k", maintain_order=True).partition_by(key, as_dict=True)
    listed_of = expiries.sort(*key, "tau", maintain_order=True).partition_by(key, as_dict=True)
    chain_of = chains.partition_by(key, as_dict=True)
    for row in index.iter_rows(named=True):
        date, time = row["date"], row["time"]
        if (date, time) not in kept_of:
            continue
        listed = listed_of[date, time]
        yield Snapshot(
            symbol=row["symbol"] or None,
            venue=venue,
            date=date,
            instant=time.replace(tzinfo=ZoneInfo(venue.zone)),
            spot=row["spot"],
            carry=carry_of(row, listed, venue, dividends),
            expiries=listed.select(
                "expiry", pl.col("root").cast(pl.Categorical), "tau", "rate", "forward", "multiplier"
            ),
            quotes=kept_of[date, time],
            chain=chain_of[date, time],
            stated_spot=row.get("stated_spot"),
        )
