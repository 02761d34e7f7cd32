"""A day's implied-vol surface. `k` is ln(strike / forward), and `tau` is in years."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli.core.checks import common_shape
from volcli.core.errors import UsageError
from volcli.core.units import Floats
from volcli.market.snapshot import Snapshot

Smile = Callable[[Floats], Floats]
"""One expiry's total variance, by `k`."""


class Surface(Protocol):
    @property
    def parameters(self) -> dict[str, Any]: ...

    @property
    def notes(self) -> Sequence[str]:
        """What the user should know about this fit."""

    def iv(self, k: npt.ArrayLike, tau: npt.ArrayLike) -> Floats:
        """For numbers or arrays that broadcast together."""


def with_model_vols(snapshot: Snapshot, surface: Surface) -> pl.DataFrame:
    """The snapshot's quotes with `model_iv`, the surface's vol at each."""
    return snapshot.quotes.with_columns(model_iv=surface.iv(snapshot.column("k"), snapshot.column("tau")))


def _vols_at(function: Callable[[Floats, Floats], Floats], k: npt.ArrayLike, tau: npt.ArrayLike) -> Floats:
    """Gives the function two checked vectors of one length."""
    shape = common_shape(k=k, tau=tau)
    ks, taus = (np.array(np.broadcast_to(values, shape), np.float64).ravel() for values in (k, tau))
    if not (np.isfinite(ks) & np.isfinite(taus) & (taus > 0)).all():
        raise UsageError(
            "A surface has vols only at a finite k and a positive tau.",
            "Give k as ln(strike / forward), and tau in years.",
        )
    return (function(ks, taus) if len(ks) else ks).reshape(shape)


@dataclass(frozen=True)
class Fit:
    """A surface given by a function."""

    function: Callable[[Floats, Floats], Floats]
    parameters: dict[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def iv(self, k: npt.ArrayLike, tau: npt.ArrayLike) -> Floats:
        return _vols_at(self.function, k, tau)


@dataclass(frozen=True)
class SlicedSurface:
    """Smiles joined linearly in total variance.

    They are read at equal `k / sqrt(tau)`, so that a smile keeps its shape as it is carried to another
    expiry. Beyond the first and the last, its vols stay as they are.
    """

    taus: Floats
    smiles: Sequence[Smile]
    parameters: dict[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def iv(self, k: npt.ArrayLike, tau: npt.ArrayLike) -> Floats:
        return _vols_at(self._joined, k, tau)

    def _joined(self, k: Floats, tau: Floats) -> Floats:
        after = np.searchsorted(self.taus, tau).clip(max=len(self.taus) - 1)
        before = np.where(tau < self.taus[after], np.maximum(after - 1, 0), after)
        start, end = self.taus[before], self.taus[after]
        weight = np.where(end > start, (tau - start) / np.where(end > start, end - start, 1), tau / end)
        variance = np.zeros(len(k))
        for index, shares in ((after, weight), (before, np.where(end > start, 1 - weight, 0))):
            for position in np.unique(index[shares > 0]):
                rows = np.flatnonzero((index == position) & (shares > 0))
                variance[rows] += shares[rows] * self.smiles[position](
                    k[rows] * np.sqrt(self.taus[position] / tau[rows])
                )
        return np.sqrt(np.maximum(variance, 0) / tau)
