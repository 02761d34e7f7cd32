"""Interpolation, done fairly: in total variance, with wings that carry on at a tempered slope."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.units import Floats
from volcli.market.snapshot import Snapshot
from volcli.market.surface import SlicedSurface, Smile, Surface


@dataclass(frozen=True)
class _Polyline:
    k: Floats
    variance: Floats

    def __call__(self, k: Floats) -> Floats:
        inside = np.interp(k, self.k, self.variance)
        if len(self.k) == 1:
            return inside
        # The slope over the outer fifth of the quotes, as the last two alone are mostly tick noise.
        reach = max(1, len(self.k) // 5)
        ends, inner = [0, -1], [reach, -1 - reach]
        slopes = (self.variance[ends] - self.variance[inner]) / np.abs(self.k[ends] - self.k[inner])
        left, right = slopes.clip(0, _core.STEEPEST_WING)
        return inside + (left * np.maximum(self.k[0] - k, 0) + right * np.maximum(k - self.k[-1], 0))


def interpolate(quotes: pl.DataFrame) -> SlicedSurface:
    """Through the columns `k`, `tau` and `iv`."""
    k, tau, vols = (quotes[name].to_numpy() for name in ("k", "tau", "iv"))
    order = np.lexsort((k, tau))
    k, tau, variance = k[order], tau[order], (vols**2 * tau)[order]
    distinct = np.append(True, (np.diff(k) > 0) | (np.diff(tau) > 0))
    k, tau, variance = k[distinct], tau[distinct], variance[distinct]
    taus, starts = np.unique(tau, return_index=True)
    smiles: list[Smile] = [
        _Polyline(*pair) for pair in zip(np.split(k, starts[1:]), np.split(variance, starts[1:]), strict=True)
    ]
    return SlicedSurface(taus, smiles)


class Linear:
    def calibrate(self, day: Snapshot) -> Surface:
        return interpolate(day.quotes)
