"""Static arbitrage in a surface, and in the market's own quotes.

Prices here are undiscounted, European and over the forward, so that rates and dividends drop out.
Where each expiry has its own future, no calendar spread is an arbitrage.
"""

import datetime as dt
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from volcli import _core
from volcli.core.units import Flags, Floats
from volcli.market.pricing import Options
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface


@dataclass(frozen=True)
class Violations:
    """Points of the grid, or sets of quotes, that allow an arbitrage."""

    calendar: int
    butterfly: int
    checked: int


@dataclass(frozen=True)
class MarketArbitrage:
    """The arbitrage in a snapshot's own quotes."""

    mid: Violations
    tradable: Violations | None
    """Violations when buying at the ask and selling at the bid. None without spreads."""
    calendar_pairs: list[tuple[dt.date, dt.date]]
    """Expiries of which the later is cheaper at the money."""


def calls(k: Floats, tau: Floats | float, vols: Floats) -> Floats:
    """The prices of calls."""
    return Options(np.exp(k), True, tau, 1.0).prices(vols)


def butterflies(k: Floats, wings: Floats, bodies: Floats) -> Flags:
    """Whether each inner strike's call costs more than a mix of its neighbours, or than the one below."""
    return _core.butterflies(np.exp(k), wings, bodies)


def check_surface(surface: Surface, day: Snapshot) -> Violations:
    """The violations on a dense grid at, between and beyond the expiries. A point without a vol counts as one."""
    k, tau = _core.arbitrage_grid(day.column("k"), day.column("tau"), day.column("iv"))
    across, down = (axis.ravel() for axis in np.meshgrid(k, tau))
    prices = calls(across, down, surface.iv(across, down))
    return Violations(*_core.count_arbitrage(np.exp(k), prices, day.carry.on_futures))


def check_market(day: Snapshot) -> MarketArbitrage:
    """The violations among the quotes, at mid and at tradable prices."""
    k, tau, dates = day.column("k"), day.column("tau"), day.quotes["expiry"]
    slices = [slice(start, end) for start, end in pairwise([*np.unique(tau, return_index=True)[1], len(tau)])]
    spreads = [] if day.carry.on_futures else list(pairwise(slices))

    def count(buy: Floats, sell: Floats) -> Violations:
        calendar = 0
        for near, far in spreads:
            # By convexity the later call is worth no more than the line between its quoted neighbours.
            ceiling = np.interp(np.exp(k[near]), np.exp(k[far]), buy[far], left=np.inf, right=np.inf)
            calendar += int(np.sum(sell[near] > ceiling + _core.ARBITRAGE_TOLERANCE))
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
