"""Heston's model: one fit to the surface, or one to each expiry."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from volcli import _core
from volcli.core.checks import within
from volcli.core.machine import simd_level, thread_count
from volcli.core.notes import Note
from volcli.core.units import Floats
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Smile, Surface
from volcli.models.protocol import Model, fitting
from volcli.models.slices import SliceModel

NAMES = ("v0", "kappa", "theta", "sigma", "rho")
_ONE_EXPIRY = Note("One expiry does not identify kappa, or tell v0 from theta: other values fit as well.", "one expiry")


@dataclass(frozen=True)
class HestonParameters:
    """Today's variance, its pull toward the long-run variance `theta`, its vol, and its correlation with the spot."""

    v0: float = 0.04
    """Today's variance."""
    kappa: float = 2.0
    """The speed of its pull toward `theta`, per year."""
    theta: float = 0.04
    """The long-run variance."""
    sigma: float = 0.6
    """The vol of the variance."""
    rho: float = -0.7
    """The correlation of the variance with the spot."""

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
        """The parameters and the Feller condition, under which the variance never reaches zero."""
        return vars(self) | {"feller": 2 * self.kappa * self.theta >= self.sigma**2}

    def values(self, k: Floats, tau: Floats, *, as_vols: bool = True, threads: int | None = 1) -> Floats:
        """Implied vols, or else the undiscounted prices of the options out of the money, over the forward."""
        return _core.heston_values(astuple(self), k, tau, as_vols, simd_level(), thread_count(threads))

    def __call__(self, k: Floats, tau: Floats) -> Floats:
        return self.values(k, tau)


@dataclass(frozen=True)
class HestonSmile:
    """One expiry's smile under its own parameters."""

    model: HestonParameters
    tau: float

    def __call__(self, k: Floats) -> Floats:
        return self.model.values(k, np.full(len(k), self.tau)) ** 2 * self.tau


@dataclass(frozen=True)
class Heston(Model):
    """One unweighted fit of Heston's model to all the vols, within bounds. It is too stiff for short expiries."""

    name = "heston"
    interpolates = False
    threads: int = 1

    def calibrate(self, snapshot: Snapshot) -> Surface:
        with fitting(self.name, snapshot):
            found = _core.fit_heston(snapshot.smiles(), simd_level(), self.threads)
        pinned = [
            name
            for name, value, (low, high) in zip(NAMES, found, _core.HESTON_BOUNDS, strict=True)
            if min(abs(value / low - 1), abs(value / high - 1)) < 0.002
        ]
        notes = [_ONE_EXPIRY] if len(snapshot.quoted_expiries()) == 1 else []
        if pinned:
            notes.append(Note(f"At a bound: {', '.join(pinned)}.", "at a bound", parameters=pinned))
        model = HestonParameters(*found)
        return Surface.of(snapshot, model, model.described(), notes)


class HestonSlices(SliceModel):
    """Heston's model, fitted to each expiry apart. One expiry does not identify kappa."""

    name, formula, caveats = "heston-slices", "heston", (_ONE_EXPIRY,)

    def smile(self, parameters: list[float], tau: float) -> tuple[Smile, dict[str, Any]]:
        model = HestonParameters(*parameters)
        return HestonSmile(model, tau), model.described()
