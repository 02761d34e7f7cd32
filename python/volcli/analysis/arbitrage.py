"""Static arbitrage in a surface, and in the market's own quotes.

Prices here are undiscounted, European and over the forward, so that rates and dividends drop out.
Where each expiry has its own future, no calendar spread is an arbitrage.
"""

import datetime as dt
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from volcli.core.units import Flags, Floats
from volcli.market.pricing import Options
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface

_STRIKES = 161
_BEYOND = 1.2
"""The grid reaches this far past the quotes, in log-moneyness and in time."""
_TOLERANCE = 1e-9
"""Of the forward: far below a tick, and above rounding."""


@dataclass(frozen=True)
class Violations:
    """Points of the grid, or sets of quotes, that allow an arbitrage."""

    calendar: int
    butterfly: int
    checked: int


@dataclass(frozen=True)
class MarketArbitrage:
    mid: Violations
    tradable: Violations | None
    """Buying at the ask and selling at the bid. None without spreads."""
    calendar_pairs: list[tuple[dt.date, dt.date]]
    """Expiries of which the later is cheaper at the money."""


def calls(k: Floats, tau: Floats | float, vols: Floats) -> Floats:
    return Options(np.exp(k), True, tau, 1.0).prices(vols)


def butterflies(k: Floats, wings: Floats, bodies: Floats) -> Flags:
    """For each inner strike along the last axis: whether its call costs more than a mix of its neighbours, or
    than the one below.
    """
    strikes = np.exp(k)
    share = (strikes[1:-1] - strikes[:-2]) / np.maximum(strikes[2:] - strikes[:-2], 1e-300)
    ceiling = np.minimum((1 - share) * wings[..., :-2] + share * wings[..., 2:], wings[..., :-2])
    return np.asarray(~(bodies[..., 1:-1] <= ceiling + _TOLERANCE))


def check_surface(surface: Surface, day: Snapshot) -> Violations:
    """On a dense grid at, between and beyond the expiries. A point without a vol counts as a violation."""
    quoted, expiries = day.column("k"), np.unique(day.column("tau"))
    width = float(day.column("iv").min() * np.sqrt(expiries[0]))
    ends = np.arcsinh(_BEYOND * np.array([min(quoted.min(), -width), max(quoted.max(), width)]) / width)
    k = width * np.sinh(np.linspace(ends[0], ends[1], _STRIKES))
    tau = np.sort([expiries[0] / 2, *expiries, *(expiries[1:] + expiries[:-1]) / 2, _BEYOND * expiries[-1]])
    across, down = (axis.ravel() for axis in np.meshgrid(k, tau))
    prices = calls(across, down, surface.iv(across, down)).reshape(len(tau), len(k))
    calendar = 0 if day.carry.on_futures else int(np.sum(~(np.diff(prices, axis=0) >= -_TOLERANCE)))
    return Violations(calendar, int(butterflies(k, prices, prices).sum()), prices.size)


def check_market(day: Snapshot) -> MarketArbitrage:
    k, tau, dates = day.column("k"), day.column("tau"), day.quotes["expiry"]
    slices = [slice(start, end) for start, end in pairwise([*np.unique(tau, return_index=True)[1], len(tau)])]
    spreads = [] if day.carry.on_futures else list(pairwise(slices))

    def count(buy: Floats, sell: Floats) -> Violations:
        calendar = 0
        for near, far in spreads:
            # By convexity the later call is worth no more than the line between its quoted neighbours.
            ceiling = np.interp(np.exp(k[near]), np.exp(k[far]), buy[far], left=np.inf, right=np.inf)
            calendar += int(np.sum(sell[near] > ceiling + _TOLERANCE))
        return Violations(
            calendar, sum(int(butterflies(k[rows], buy[rows], sell[rows]).sum()) for rows in slices), len(k)
        )

    mid, bid, ask = (calls(k, tau, day.column(name)) for name in ("iv", "iv_bid", "iv_ask"))
    variances = [
        np.interp(0, k[rows], day.column("iv")[rows] ** 2 * tau[rows])
        if k[rows][0] <= 0 <= k[rows][-1] or abs(k[rows]).min() < 0.01
        else np.nan
        for rows in slices
    ]
    pairs = [
        (dates[int(near.start)], dates[int(far.start)])
        for (near, far), change in zip(spreads, np.diff(variances), strict=False)
        if change < 0
    ]
    return MarketArbitrage(count(mid, mid), count(ask, bid) if day.quotes["ask"].count() else None, pairs)
