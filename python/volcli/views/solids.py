"""A whole surface at a glance: as a solid, or as a map of vols."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.charts.axes import Axis
from volcli.charts.heatmap import HeatMap
from volcli.charts.solid import Solid
from volcli.core.units import DAYS_PER_YEAR, POINTS, Floats
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.views.smiles import term_axis

_NEAREST_DAYS, _FURTHEST_DAYS = 14, 750
"""The terms to draw, where others are quoted too. Nearer wings rise so steeply that the rest would look flat."""
_GRID = (36, 48)
"""The terms and the strikes at which a solid is worked out."""
_MARKED_TERMS, _MARKED_STRIKES = 5, 11
"""The most quotes to mark along each side. More would hide the surface."""


@dataclass(frozen=True)
class Extent:
    """The part of a surface that is drawn."""

    strikes: Axis
    """In percent of the forward."""
    days: Axis

    @classmethod
    def at_vol(cls, vol: float, first: float, last: float) -> "Extent":
        """The strikes that trade at this level of vol, between two terms in days. Puts are quoted further out."""
        deviation = vol * np.sqrt(min(last / DAYS_PER_YEAR, 1))
        return cls(Axis(100 * np.exp(-0.9 * deviation), 100 * np.exp(0.55 * deviation)), term_axis(first, last))

    @classmethod
    def of(cls, day: Snapshot) -> "Extent":
        """The part that a snapshot's quotes cover."""
        days, percent = DAYS_PER_YEAR * day.column("tau"), 100 * np.exp(day.column("k"))
        usual = days[(days >= _NEAREST_DAYS) & (days <= _FURTHEST_DAYS)]
        first, last = (usual if len(usual) and usual[-1] > 2 * usual[0] else days)[[0, -1]]
        whole = cls.at_vol(float(np.median(day.column("iv"))), first, last)
        # It is cut back to the quoted strikes, but by no more than half.
        low = np.clip(percent.min(), whole.strikes.low, (whole.strikes.low + 100) / 2)
        high = np.clip(percent.max(), (whole.strikes.high + 100) / 2, whole.strikes.high)
        return replace(whole, strikes=Axis(low, high))

    def vols(self, surface: Surface, shape: tuple[int, int] = _GRID) -> Floats:
        """Vols in percent, evenly spread over it, with a row for each term."""
        return _vols(surface, self.days.spread(shape[0]), self.strikes.spread(shape[1]))


def solid(surface: Surface, extent: Extent) -> Solid:
    """A surface that rests on no quotes."""
    return Solid("Implied vol", extent.strikes, extent.days, extent.vols(surface), ("strike %", "days", "%"))


def quoted_solid(day: Snapshot, surface: Surface) -> Solid:
    """A snapshot's surface, with some of the market's quotes on it."""
    extent = Extent.of(day)
    return replace(solid(surface, extent), points=_marks(day, extent), points_label="quotes")


def vol_map(day: Snapshot, surface: Surface, rows: int, columns: int) -> HeatMap:
    """A snapshot's vols at up to so many round terms and strikes."""
    extent = Extent.of(day)
    days, strikes = extent.days.ticks(2 * rows), extent.strikes.ticks(columns)
    if len(days) > rows:
        days = extent.days.ticks(rows)
    vols = _vols(surface, np.array(list(days)), np.array(list(strikes)))
    terms, percents = [f"{term:g}d" for term in days], [f"{label}%" for label in strikes.values()]
    return HeatMap("Implied vol", "%", vols, terms, percents, "days by strike / forward", digits=1)


def vol_range(day: Snapshot, surface: Surface) -> tuple[float, float]:
    """The lowest and highest vols in percent that a snapshot's charts show of a surface."""
    vols = Extent.of(day).vols(surface, (9, 13))
    return float(vols.min()), float(vols.max())


def _vols(surface: Surface, days: Floats, percents: Floats) -> Floats:
    return POINTS * surface.iv_at_moneyness(percents / 100, days[:, None] / DAYS_PER_YEAR)


def _marks(day: Snapshot, extent: Extent) -> Floats:
    """The strike in percent, the days and the vol of quotes that are spread evenly over the extent."""
    quotes = day.quotes.select(
        percent=100 * pl.col("k").exp(), days=DAYS_PER_YEAR * pl.col("tau"), vol=POINTS * pl.col("iv")
    ).to_numpy()
    across, along = extent.strikes.place(quotes[:, 0]), extent.days.place(quotes[:, 1])
    is_inside = (np.abs(across - 0.5) <= 0.5) & (np.abs(along - 0.5) <= 0.5 + 1e-9)
    terms, chosen = np.unique(along[is_inside]), list[int]()
    for term in terms[_nearest(terms, _MARKED_TERMS)]:
        rows = np.flatnonzero(is_inside & (along == term))
        chosen += rows[_nearest(across[rows], _MARKED_STRIKES)].tolist()
    return quotes[chosen]


def _nearest(places: Floats, count: int) -> np.ndarray:
    """The positions of the places that lie nearest to so many even steps from 0 to 1."""
    if not len(places):
        return np.empty(0, np.int64)
    return np.unique(np.abs(places[:, None] - (np.arange(count) + 0.5) / count).argmin(axis=0))
