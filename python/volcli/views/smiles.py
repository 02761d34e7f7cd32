"""Smiles, and the term structure at the money."""

import datetime as dt
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.charts.axes import Axis
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import BLUE, GREEN, ORANGE
from volcli.core.checks import one_of, within
from volcli.core.units import DAYS_PER_YEAR, POINTS, Floats
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.views.parts import time_left

_VOL = "vol %"
_HEIGHT, _GUTTER = 12, 5
_TRADED_D1 = 1.88
"""The d1 of a 3-delta option. Quotes further out are a tick or two, and their vols would flatten the rest."""
_LEAST_QUOTES = 5
_LEAST_MISS = 0.05
"""The least scale of misses, in vol points. On a finer one, an exact fit's rounding would look like error."""
_DELTAS = {0.0: "50d"} | {
    sign * d1: f"{delta}d{right}"
    for delta, d1 in ((10, 1.2816), (25, 0.6745), (1, 2.3263), (5, 1.6449), (0.1, 3.0902), (40, 0.2533), (45, 0.1257))
    for sign, right in ((-1, "P"), (1, "C"))
}
"""The labels of an axis of -d1, which is how a smile by delta is spaced."""
_TERMS = (30, 365, 90, 7, 180, 730, 1, 60, 14, 1095, 1825, 270, 3, 120, 21, 45)
"""The days to label on an axis of terms, the most needed first."""


@dataclass(frozen=True)
class SmileWindow:
    """The part of a smile to draw, and what runs across it."""

    by: str = "strike"
    """`strike` or `delta`."""
    zoom: float = 1.0
    """1 shows the range that trades, between the 3-delta options. 2 shows half as much, and 0.5 twice as much."""

    def __post_init__(self) -> None:
        one_of("by", self.by, ("strike", "delta"))
        within("zoom", self.zoom, 0.01, 100)

    def limits(self, quotes: pl.DataFrame) -> tuple[float, float]:
        """The lowest and highest log-moneyness to draw. They rest on one expiry's quotes, and not on any model."""
        k = np.log((quotes["strike"] / quotes["forward"]).to_numpy())
        d1 = np.abs(_d1(k, quotes["iv"].to_numpy(), quotes["tau"][0]))
        traded = k[np.argsort(d1)[: max(int((d1 <= _TRADED_D1).sum()), _LEAST_QUOTES)]]
        low, high = min(traded.min(), 0) / self.zoom, max(traded.max(), 0) / self.zoom
        low, high = max(low, min(k.min(), 0)), min(high, max(k.max(), 0))
        margin = max(0.02 * (high - low), 1e-4)
        return low - margin, high + margin


TRADED, WHOLE = SmileWindow(), SmileWindow(zoom=0.01)
"""The windows on the range that trades, and on every quote."""


def term_axis(first: float, last: float) -> Axis:
    """An axis of days to expiry, spaced by their square root, as vols change fastest at the short end."""
    if last <= first:
        first, last = 0.8 * first, 1.25 * last
    return Axis(first, last, "root", {days: f"{days}d" for days in _TERMS})


def expiry_title(quotes: pl.DataFrame) -> str:
    """The root, date and term of one expiry's quotes."""
    return f"{quotes['root'][0] or ''} {quotes['expiry'][0]}, {time_left(quotes['tau'][0])}".lstrip()


def quote_dots(quotes: pl.DataFrame, across: Floats | None = None) -> list[Series]:
    """The vols of the bids and asks, or else of the mids. They are drawn by strike, or at the places `across`."""
    x = quotes["strike"].to_numpy() if across is None else across
    if quotes["iv_bid"].count():
        sides = (("bid", GREEN), ("ask", ORANGE))
        return [Series(side, x, POINTS * quotes[f"iv_{side}"], "dots", colour) for side, colour in sides]
    return [Series("market", x, POINTS * quotes["iv"], "dots", ORANGE)]


def forward_guide(forward: float) -> dict[str, float]:
    """The mark of the forward on a chart by strike."""
    digits = max(4 - int(np.log10(forward) // 1), 0)
    return {f"forward {forward:,.{min(digits, 4 if forward < 5 else 2)}f}": forward}


def smile_chart(day: Snapshot, surface: Surface, tau: float, label: str, window: SmileWindow = TRADED) -> LineChart:
    """One expiry's quotes, and the surface through them."""
    quotes = day.quotes.filter(tau=tau)
    k = np.linspace(*window.limits(quotes), 120)
    vols = surface.iv(k, tau)
    scale = _Scale(window, quotes, k, vols)
    series = [Series(label, scale.place(k), POINTS * vols, colour=BLUE), *quote_dots(quotes, scale.of_quotes())]
    return scale.chart(expiry_title(quotes), _VOL, series)


def miss_chart(quotes: pl.DataFrame, vol: str, label: str, window: SmileWindow = TRADED) -> LineChart:
    """One expiry's quotes less a fitted vol. On the smile itself a spread is thinner than a line."""
    quotes = quotes.drop_nulls([vol, "iv"]).sort("strike")
    k = np.linspace(*window.limits(quotes), 120)
    fitted = np.interp(k, np.log(quotes["strike"] / quotes["forward"]), quotes[vol])
    scale = _Scale(window, quotes, k, fitted)
    misses = quotes.with_columns(pl.col("iv", "iv_bid", "iv_ask") - pl.col(vol))
    series = [Series("", scale.place(k), np.zeros(len(k)), colour=BLUE), *quote_dots(misses, scale.of_quotes())]
    chart = scale.chart(f"Market less {label}", "vol points", series)
    _, shown = chart.axes()
    return chart if max(-shown.low, shown.high) > _LEAST_MISS else replace(chart, y_range=(-_LEAST_MISS, _LEAST_MISS))


def term_chart(day: Snapshot, surface: Surface, label: str) -> LineChart:
    """The surface's vols at the forward, with those of the market's expiries."""
    quoted = day.quotes.group_by("tau", maintain_order=True).agg(pl.col("k", "iv"))
    days = DAYS_PER_YEAR * quoted["tau"].to_numpy()
    axis = term_axis(0.9 * days[0], 1.05 * days[-1])
    market = [POINTS * np.interp(0, k, iv, np.nan, np.nan) for _, k, iv in quoted.rows()]
    drawn = np.sort(np.append(axis.spread(120), days))
    series = [
        Series(label, drawn, POINTS * surface.iv(0, drawn / DAYS_PER_YEAR), colour=BLUE),
        Series("market", days, market, "marks" if len(days) <= 12 else "dots", ORANGE),
    ]
    return LineChart("At the money", "days", _VOL, series, height=_HEIGHT, x_axis=axis)


def taus_to_draw(day: Snapshot, expiry: dt.date | None, count: int) -> list[float]:
    """The expiry nearest to the one given, or else up to two: those nearest a month and half a year."""
    listed = day.quoted_expiries()
    if expiry:
        return [listed["tau"][int((listed["expiry"] - expiry).abs().arg_min() or 0)]]
    taus = listed["tau"].to_numpy()
    return sorted({float(taus[np.argmin(np.abs(taus * DAYS_PER_YEAR - days))]) for days in (30, 180)[:count]})


def _d1(k: Floats, vols: Floats, tau: float) -> Floats:
    deviation = np.maximum(vols, 1e-4) * np.sqrt(tau)
    return deviation / 2 - k / deviation


@dataclass(frozen=True)
class _Scale:
    """What runs across one expiry's chart. Deltas are those of the fitted `vols`, so a strike has only one."""

    window: SmileWindow
    quotes: pl.DataFrame
    k: Floats
    vols: Floats

    def place(self, k: Floats) -> Floats:
        if self.window.by == "strike":
            return np.asarray(self.quotes["forward"][0] * np.exp(k))
        return np.interp(k, self.k, -_d1(self.k, self.vols, self.quotes["tau"][0]), np.nan, np.nan)

    def of_quotes(self) -> Floats:
        return self.place(np.log((self.quotes["strike"] / self.quotes["forward"]).to_numpy()))

    def chart(self, title: str, unit: str, series: list[Series]) -> LineChart:
        ends, is_by_strike = Axis.around(self.place(self.k)), self.window.by == "strike"
        axis = ends if is_by_strike else Axis(ends.low, ends.high, names=_DELTAS)
        guides = forward_guide(self.quotes["forward"][0]) if is_by_strike else {"forward": self.place(np.zeros(1))[0]}
        return LineChart(
            title, self.window.by, unit, series, height=_HEIGHT, x_axis=axis, guides=guides, gutter=_GUTTER
        )
