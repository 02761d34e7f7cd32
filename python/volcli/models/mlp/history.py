"""Earlier days' residuals, smoothed over the surface and read off at today's points."""

from dataclasses import dataclass

import numpy as np

from volcli.core.units import Floats
from volcli.features.state import LONGEST_MEMORY
from volcli.models.grid import SURFACE
from volcli.models.mlp.inputs import Columns

DAYS_REMEMBERED = 10

_JUNK = 0.3
"""A log residual beyond this is more likely a bad quote than a market, and fades from the average."""


@dataclass(frozen=True)
class _Smoother:
    wing_width: float
    term_width: float
    half_life: float
    prior_weight: float
    """In quotes: how firmly it falls back on the smoother before it."""


_SMOOTHERS = {
    "broad, slow": _Smoother(0.25, 0.3, 4.0, 0.1),
    "close, slow": _Smoother(0.1, 0.15, 4.0, 0.1),
    "broad, last": _Smoother(0.5, 0.5, 0.4, 1.0),
    "close, last": _Smoother(0.18, 0.17, 0.4, 0.5),
}


@dataclass(frozen=True)
class Places:
    """Points on the surface, each on one of `dates`."""

    dates: np.ndarray
    day: np.ndarray
    contract: Columns

    @property
    def axes(self) -> tuple[Floats, Floats]:
        return self.contract["wing"], self.contract["log tau"]


def recall(earlier: Places, residuals: Floats, points: Places) -> tuple[Floats, Columns]:
    """The residual to expect at each point from days before its own, and the steps that built it up."""
    trust = 1 / (1 + np.square(np.square(residuals / _JUNK)))
    binned = SURFACE.binned(*earlier.axes, residuals, trust, earlier.day.astype(np.int64), len(earlier.dates)).astype(
        np.float32
    )
    remembered = {
        half_life: _remembered(binned, earlier.dates, points.dates, half_life)
        for half_life in {one.half_life for one in _SMOOTHERS.values()}
    }

    read, expected, steps = SURFACE.reader(*points.axes, points.day.astype(np.int64)), np.zeros(len(points.day)), {}
    for name, smoother in _SMOOTHERS.items():
        fields = SURFACE.smoothed(remembered[smoother.half_life], smoother.wing_width, smoother.term_width)
        total, weight = map(read, fields)
        refined = (total + smoother.prior_weight * expected) / (weight + smoother.prior_weight)
        steps[name], expected = refined - expected, refined
    return expected, steps | {"history weight": np.log(weight + smoother.prior_weight)}


def _remembered(binned: np.ndarray, earlier: np.ndarray, dates: np.ndarray, half_life: float) -> np.ndarray:
    sums = np.zeros((2, len(dates), *binned.shape[2:]), np.float32)
    fading = 0.5 ** (np.arange(DAYS_REMEMBERED, dtype=np.float32) / half_life)
    starts, ends = (
        np.searchsorted(earlier, dates - np.timedelta64(LONGEST_MEMORY.days, "D")),
        np.searchsorted(earlier, dates),
    )
    for position, (start, end) in enumerate(zip(starts, ends, strict=True)):
        for weight, day in zip(fading, range(end - 1, start - 1, -1), strict=False):
            sums[:, position] += weight * binned[:, day]
    return sums
