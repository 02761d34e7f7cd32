"""The simulated market's days: spot, volatility, rates, dividends and state series.

Log vol is a fast and a slow factor around a regime that switches between calm and stress. Each
crash starts a stress. Nothing here is a model that volcli fits.
"""

import datetime as dt
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from volcli.core.units import SESSIONS_PER_YEAR, Floats
from volcli.market.series import TENORS, with_public_dates
from volcli.market.venue import Venue, third_fridays
from volcli.market.venue_files import shipped_exchange

FIRST_DAY, LAST_DAY = dt.date(2010, 1, 4), dt.date(2023, 12, 29)

_LEAD_IN_DAYS = 30
"""The series start before the quotes, as each is published with a lag."""
_SHORT_RATE = {
    2010.0: 0.001,
    2015.9: 0.001,
    2019.2: 0.024,
    2020.15: 0.015,
    2020.25: 0.0005,
    2022.1: 0.001,
    2023.5: 0.053,
    2024.0: 0.052,
}


@dataclass(frozen=True)
class Market:
    """The simulated index, with its dividends and its market series."""

    days: pl.DataFrame
    """Each day's `date`, `spot`, `short_vol`, `long_vol`, `skew`, `smile`, `short_rate` and `long_rate`."""
    dividends: pl.DataFrame
    series: pl.DataFrame


def simulated_venue() -> Venue:
    """The terms under which the simulated options trade."""
    return shipped_exchange("us").venue(None)


def atm_vol(tau: float | pl.Expr) -> pl.Expr:
    """A day's vol at the money for a term."""
    weight = 1 / (1 + (tau / 0.22) ** 0.9)
    return (pl.col("long_vol") ** 2 * (1 - weight) + pl.col("short_vol") ** 2 * weight).sqrt()


def rate(tau: float | pl.Expr) -> pl.Expr:
    """A day's continuous rate for a term."""
    return pl.col("short_rate") + (pl.col("long_rate") - pl.col("short_rate")) * tau / (tau + 6)


@lru_cache(maxsize=1)
def simulate_market(seed: int) -> Market:
    """The market that a seed gives."""
    generator = np.random.default_rng(seed)
    calendar = np.arange(np.datetime64(FIRST_DAY) - _LEAD_IN_DAYS, np.datetime64(LAST_DAY) + 1)
    dates = calendar[np.is_busday(calendar, busdaycal=simulated_venue().sessions(FIRST_DAY, LAST_DAY))]
    years = 1970 + dates.astype(np.float64) / 365.2425

    def autoregressive(half_life: float, shocks: Floats | None = None) -> Floats:
        """A mean-reverting series of unit variance."""
        keep = 0.5 ** (1 / half_life)
        shocks = generator.standard_normal(len(dates)) if shocks is None else shocks
        weights = keep ** np.arange(min(len(dates), int(12 * half_life)))
        return np.convolve(shocks, weights)[: len(dates)] * np.sqrt(1 - keep**2)

    moves = generator.standard_t(6, len(dates)) / np.sqrt(1.5)
    crashes = np.zeros(len(dates))
    crashes[generator.choice(np.arange(60, len(dates)), 7, replace=False)] = generator.uniform(0.5, 1.4, 7)
    switches = np.cumsum(generator.random(len(dates)) < 1 / 160)
    regime = autoregressive(15, np.where(switches % 3 == 2, 0.055, -0.012))
    stress = np.minimum(autoregressive(18, crashes) / 0.27, 1.5)
    slow = 0.13 * autoregressive(150) + regime
    fast = 0.2 * autoregressive(9, -0.75 * moves + 0.66 * generator.standard_normal(len(dates)))
    short_vol, long_vol = 0.125 * np.exp(slow + fast + stress), 0.175 * np.exp(0.6 * slow + 0.15 * fast + 0.25 * stress)

    returns = 0.88 * np.roll(short_vol, 1) * moves / np.sqrt(SESSIONS_PER_YEAR) - 0.075 * crashes
    # A slow pull toward a trend keeps every seed's prices, and so its strikes and ticks, in a familiar range.
    spot = 113 * np.exp(
        0.102 * (years - years[0]) + autoregressive(400, returns - returns.mean()) / np.sqrt(1 - 0.5 ** (2 / 400))
    )
    short_rate = np.interp(years, list(_SHORT_RATE), list(_SHORT_RATE.values())) * np.exp(0.03 * autoregressive(30))
    days = pl.DataFrame(
        {
            "date": dates,
            "spot": spot.round(2),
            "short_vol": short_vol,
            "long_vol": long_vol,
            "skew": 0.29 * np.exp(0.1 * autoregressive(40) + 0.04 * autoregressive(2) - 0.2 * stress),
            "smile": 0.13 * np.exp(0.25 * autoregressive(20) + 0.1 * autoregressive(2)),
            "short_rate": short_rate,
            "long_rate": 0.028 + 0.25 * short_rate + 0.005 * autoregressive(200),
        }
    )
    quarters = np.arange("2010-03", "2026-01", 3, dtype="datetime64[M]")
    ex_dates = third_fridays(quarters)
    dividends = pl.DataFrame({"date": ex_dates, "amount": (0.52 * np.exp(0.0215 * np.arange(len(quarters)))).round(3)})
    indices = {name: 0.7 * slow + 0.8 * stress + 0.25 * autoregressive(90) for name in ("credit", "funding", "nfci")}
    return Market(days, dividends, _series(days, indices | {"basis": 0.025 * autoregressive(4)}))


def _series(days: pl.DataFrame, factors: dict[str, Floats]) -> pl.DataFrame:
    index_markup = 100 * (1 + 0.55 * pl.col("skew") + pl.col("basis"))
    wide = days.with_columns(**factors).select(
        "date",
        pl.col("credit", "funding").round(3),
        pl.when(pl.col("date").dt.weekday() == 5).then(pl.col("nfci") - 0.5).round(3).alias("nfci"),
        (atm_vol(30 / 365) * index_markup).round(2).alias("vix"),
        (atm_vol(93 / 365) * index_markup * 1.02).round(2).alias("vix3m"),
        *((200 * ((rate(tenor) / 2).exp() - 1)).round(2).alias(name) for name, tenor in TENORS.items()),
    )
    return with_public_dates(wide.unpivot(index="date", variable_name="series").drop_nulls()).sort("series", "date")
