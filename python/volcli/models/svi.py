"""Raw SVI, fitted to each expiry."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from volcli import _core
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Smile, Surface
from volcli.models.slices import fit_slices


def svi_smile(parameters: list[float], _tau: float) -> tuple[Smile, dict[str, Any]]:
    return partial(_core.svi_variances, parameters), dict(zip(("a", "b", "rho", "m", "sigma"), parameters, strict=True))


@dataclass(frozen=True)
class Svi:
    threads: int

    def calibrate(self, day: Snapshot) -> Surface:
        return fit_slices("svi", day, svi_smile, self.threads, [])
