"""Models that take each expiry apart: SVI, and plain interpolation."""

from dataclasses import dataclass
from typing import Any, ClassVar

from volcli import _core
from volcli.core.machine import simd_level
from volcli.core.notes import Note
from volcli.core.units import Floats
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Slices, Smile, Surface
from volcli.models.protocol import Model, failed


class Linear(Model):
    """Interpolation in total variance, with wings that carry on at a tempered slope. It follows every quote's noise."""

    name = "linear"

    def calibrate(self, snapshot: Snapshot) -> Surface:
        return Surface.through(snapshot, snapshot.quotes)


@dataclass(frozen=True)
class SliceModel(Model):
    """A formula of five parameters for each expiry. One that cannot be fitted is read from its neighbours."""

    formula: ClassVar[str]
    """The core's name for the formula."""
    caveats: ClassVar[tuple[Note, ...]] = ()
    """The notes of every fit."""
    threads: int = 1

    def smile(self, parameters: list[float], tau: float) -> tuple[Smile, dict[str, Any]]:
        """An expiry's smile, and its parameters by name."""
        raise NotImplementedError

    def calibrate(self, snapshot: Snapshot) -> Surface:
        fits = _core.fit_slices(snapshot.smiles(), self.formula, simd_level(), self.threads)
        expiries, notes = snapshot.quoted_expiries(), list(self.caveats)
        smiles, described, failures = [], [], []
        for (expiry, tau), (found, reason) in zip(expiries["expiry", "tau"].rows(), fits, strict=True):
            if found is None:
                failures.append({"expiry": expiry, "reason": reason})
                words = f"The fit of {expiry} failed, as {reason}; it is read from its neighbours."
                notes.append(Note(words, "failed expiry", expiry=expiry))
            else:
                smile, parameters = self.smile(found, tau)
                smiles.append(smile)
                described.append({"expiry": expiry, "tau": tau, **parameters})
        if not smiles:
            raise failed(self.name, snapshot, f"no expiry could be, as {fits[0][1]}" if fits else "there are no quotes")
        taus = expiries.filter([found is not None for found, _ in fits])["tau"].to_numpy()
        return Surface.of(snapshot, Slices(taus, smiles), {"expiries": described, "failed": failures}, notes)


@dataclass(frozen=True)
class SviSmile:
    """Raw SVI's total variance."""

    parameters: list[float]

    def __call__(self, k: Floats) -> Floats:
        return _core.svi_variances(self.parameters, k)


class Svi(SliceModel):
    """Raw SVI, fitted to each expiry of five quotes or more. It is not free of arbitrage."""

    name = formula = "svi"

    def smile(self, parameters: list[float], tau: float) -> tuple[Smile, dict[str, Any]]:
        return SviSmile(parameters), dict(zip(("a", "b", "rho", "m", "sigma"), parameters, strict=True))
