"""The default fit: mixtures of lognormals in convex order, which cannot hold a static arbitrage."""

from dataclasses import dataclass

import numpy as np

from volcli import _core
from volcli.domain.day import Day
from volcli.domain.surface import Fit, Surface
from volcli.models.interface import fitting

_LITTLE_TRUST = 0.1


@dataclass(frozen=True)
class Mixture:
    threads: int

    def calibrate(self, day: Day) -> Surface:
        with fitting("mixture", day):
            found = _core.Mixtures(day.smiles(), self.threads)
        dates = day.quoted_expiries()["expiry"]
        expiries = [
            {
                "expiry": expiry,
                "tau": tau,
                "lognormals": len(atoms),
                "deviation": kernel,
                "means": [atom[0] for atom in atoms],
                "weights": [atom[1] for atom in atoms],
            }
            for expiry, (tau, kernel, atoms) in zip(dates, found.describe(), strict=True)
        ]
        notes = []
        if distrusted := int(np.sum(np.array(found.trust) < _LITTLE_TRUST)):
            notes.append(
                f"{distrusted} of {len(found.trust):,} quotes are out of line with their neighbours, "
                "and carry little weight."
            )
        return Fit(lambda k, tau: found.vols(k, tau, self.threads), {"expiries": expiries}, notes)
