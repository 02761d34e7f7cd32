"""Heston's model: one fit to the surface, or one to each expiry."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from volcli import _core
from volcli.core.checks import within
from volcli.core.machine import simd_level, thread_count
from volcli.core.units import Floats
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Fit, Smile, Surface
from volcli.models.interface import fitting
from volcli.models.slices import fit_slices

NAMES = ("v0", "kappa", "theta", "sigma", "rho")
_ONE_EXPIRY = "One expiry does not identify kappa, or tell v0 from theta: other values fit as well."


@dataclass(frozen=True)
class HestonParameters:
    """Today's variance, its pull toward the long-run variance `theta`, its vol, and its correlation with the spot."""

    v0: float = 0.04
    kappa: float = 2.0
    theta: float = 0.04
    sigma: float = 0.6
    rho: float = -0.7

    def checked(self) -> "HestonParameters":
        limits = {
            "v0": (1e-6, 25),
            "kappa": (1e-6, 1000),
            "theta": (1e-6, 25),
            "sigma": (1e-4, 50),
            "rho": (-0.9999, 0.9999),
        }
        for name, value in vars(self).items():
            within(name, value, *limits[name])
        return self

    def described(self) -> dict[str, Any]:
        """With the Feller condition, under which the variance never reaches zero."""
        return vars(self) | {"feller": 2 * self.kappa * self.theta >= self.sigma**2}

    def values(self, k: Floats, tau: Floats, *, as_vols: bool = True, threads: int | None = 1) -> Floats:
        """Implied vols, or else the undiscounted prices of the options out of the money, over the forward."""
        return _core.heston_values(astuple(self), k, tau, as_vols, simd_level(), thread_count(threads))

    def surface(self, notes: Sequence[str] = ()) -> Surface:
        return Fit(self.values, self.described(), notes)


@dataclass(frozen=True)
class Heston:
    threads: int

    def calibrate(self, day: Snapshot) -> Surface:
        with fitting("heston", day):
            found = _core.fit_heston(day.smiles(), simd_level(), self.threads)
        pinned = [
            name
            for name, value, (low, high) in zip(NAMES, found, _core.HESTON_BOUNDS, strict=True)
            if min(abs(value / low - 1), abs(value / high - 1)) < 0.002
        ]
        notes = [_ONE_EXPIRY] if len(day.quoted_expiries()) == 1 else []
        if pinned:
            notes.append(f"At a bound: {', '.join(pinned)}.")
        return HestonParameters(*found).surface(notes)


@dataclass(frozen=True)
class HestonSlices:
    threads: int

    def calibrate(self, day: Snapshot) -> Surface:
        def smile(found: list[float], tau: float) -> tuple[Smile, dict[str, Any]]:
            model = HestonParameters(*found)
            return (lambda k: model.values(k, np.full(len(k), tau)) ** 2 * tau), model.described()

        return fit_slices("heston", day, smile, self.threads, [_ONE_EXPIRY])
