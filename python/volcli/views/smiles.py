"""Smiles and surfaces."""

import datetime as dt
from collections.abc import Callable

import numpy as np
import polars as pl

from volcli.charts.heatmap import HeatMap
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import BLUE, GREEN, ORANGE
from volcli.charts.wireframe import Wireframe
from volcli.core.units import DAYS_PER_YEAR, POINTS, Floats
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface

_STRIKE, _VOL = "strike", "vol %"
_HEIGHT = 12


def quote_dots(quotes: pl.DataFrame) -> list[Series]:
    if quotes["iv_bid"].count():
        return [
            Series(side, quotes["strike"], POINTS * quotes[f"iv_{side}"], "dots", colour)
            for side, colour in (("bid", GREEN), ("ask", ORANGE))
        ]
    return [Series("market", quotes["strike"], POINTS * quotes["iv"], "dots", ORANGE)]


def expiry_title(quotes: pl.DataFrame) -> str:
    """The root, date and term of one expiry's quotes."""
    return f"{quotes['root'][0] or ''} {quotes['expiry'][0]}, {quotes['tau'][0] * DAYS_PER_YEAR:.0f} days".lstrip()


def smile_chart(day: Snapshot, surface: Surface, tau: float, label: str) -> LineChart:
    quotes = day.quotes.filter(tau=tau)
    k = np.linspace(quotes["k"][0] - 1e-3, quotes["k"][-1] + 1e-3, 120)
    fitted = Series(label, quotes["forward"][0] * np.exp(k), POINTS * surface.iv(k, np.full(len(k), tau)), colour=BLUE)
    return LineChart(expiry_title(quotes), _STRIKE, _VOL, [fitted, *quote_dots(quotes)], height=_HEIGHT)


def miss_chart(quotes: pl.DataFrame, vol: str, label: str) -> LineChart:
    """One expiry's quotes less a fitted vol. On the smile itself a spread is thinner than a line."""
    quotes = quotes.drop_nulls(vol).with_columns(pl.col("iv", "iv_bid", "iv_ask") - pl.col(vol))
    zero = Series(label, quotes["strike"], np.zeros(len(quotes)), colour=BLUE)
    return LineChart(f"Market less {label}", _STRIKE, "vol points", [zero, *quote_dots(quotes)], height=_HEIGHT)


def term_chart(day: Snapshot, surface: Surface, label: str) -> LineChart:
    quoted = day.quotes.group_by("tau", maintain_order=True).agg(pl.col("k", "iv"))
    tau = np.linspace(0.8 * quoted["tau"][0], 1.05 * quoted["tau"][-1], 80)
    market = [POINTS * np.interp(0, k, iv, np.nan, np.nan) for _, k, iv in quoted.rows()]
    series = [
        Series(label, DAYS_PER_YEAR * tau, POINTS * surface.iv(np.zeros(len(tau)), tau), colour=BLUE),
        Series("market", DAYS_PER_YEAR * quoted["tau"], market, "marks", ORANGE),
    ]
    return LineChart("At the money", "days", _VOL, series, height=_HEIGHT)


def taus_to_draw(day: Snapshot, expiry: dt.date | None, count: int) -> list[float]:
    listed = day.quoted_expiries()
    if expiry:
        return [listed["tau"][int((listed["expiry"] - expiry).abs().arg_min() or 0)]]
    taus = listed["tau"].to_numpy()
    return sorted({float(taus[np.argmin(np.abs(taus * DAYS_PER_YEAR - days))]) for days in (30, 180)[:count]})


def mesh(
    vols: Callable[[Floats, Floats], Floats], taus: tuple[float, float], ks: tuple[float, float], shape: tuple[int, int]
) -> tuple[Floats, Floats, Floats]:
    """Strikes in percent of the forward, days, and vols in percent."""
    ratio, tau = np.linspace(np.exp(ks[0]), np.exp(ks[1]), shape[1]), np.linspace(taus[0], taus[1], shape[0])
    across, down = np.meshgrid(np.log(ratio), tau)
    return 100 * ratio, DAYS_PER_YEAR * tau, POINTS * vols(across.ravel(), down.ravel()).reshape(shape)


def k_range(vol: float) -> tuple[float, float]:
    """The log-moneyness to draw at this level of vol. Puts are quoted further out than calls."""
    return -0.9 * vol, 0.45 * vol


def extent(day: Snapshot) -> tuple[tuple[float, float], tuple[float, float]]:
    """The part of a surface worth drawing: where even the nearest expiries are about quoted."""
    tau, k = day.column("tau"), day.column("k")
    low, high = k_range(float(np.median(day.column("iv"))))
    return (tau[0], max(tau[-1], 1.2 * tau[0])), (max(min(k.min(), -0.01), low), min(max(k.max(), 0.01), high))


def wireframe(title: str, grid: tuple[Floats, Floats, Floats], height: int = 18) -> Wireframe:
    return Wireframe(title, *grid, ("strike %", "days", _VOL), height=height)


def vol_map(title: str, grid: tuple[Floats, Floats, Floats]) -> HeatMap:
    return HeatMap(
        title,
        _VOL,
        grid[2],
        [f"{days:.0f}d" for days in grid[1]],
        [f"{ratio:.0f}%" for ratio in grid[0]],
        "days by strike / forward",
        digits=1,
    )
