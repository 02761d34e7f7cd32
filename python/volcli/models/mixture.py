"""The default fit: mixtures of lognormals in convex order, which cannot hold a static arbitrage."""

from dataclasses import dataclass

import numpy as np

from volcli import _core
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Fit, SlicedSurface, Smile, Surface
from volcli.models.interface import fitting

_LITTLE_TRUST = 0.1


@dataclass(frozen=True)
class Mixture:
    threads: int

    def calibrate(self, day: Snapshot) -> Surface:
        taus = day.quoted_expiries()["tau"].to_numpy()
        # Expiries on different futures need not be in convex order, and as a rule are not in a crisis.
        apart = day.carry.on_futures and len(taus) > 1
        parts = [day.showing(day.column("tau") == tau) for tau in taus] if apart else [day]
        with fitting("mixture", day):
            fits = [_core.Mixtures(part.smiles(), self.threads) for part in parts]
        dates, trust = day.quoted_expiries()["expiry"], np.concatenate([fit.trust for fit in fits])
        described = [expiry for fit in fits for expiry in fit.describe()]
        expiries = [
            {
                "expiry": expiry,
                "tau": tau,
                "lognormals": len(atoms),
                "deviation": kernel,
                "means": [atom[0] for atom in atoms],
                "weights": [atom[1] for atom in atoms],
            }
            for expiry, (tau, kernel, atoms) in zip(dates, described, strict=True)
        ]
        notes = []
        if distrusted := int(np.sum(trust < _LITTLE_TRUST)):
            notes.append(
                f"{distrusted} of {len(trust):,} quotes are out of line with their neighbours, and carry little weight."
            )
        if apart:
            return SlicedSurface(taus, list(map(self._smile, fits, taus)), {"expiries": expiries}, notes)
        return Fit(lambda k, tau: fits[0].vols(k, tau, self.threads), {"expiries": expiries}, notes)

    def _smile(self, fit: _core.Mixtures, tau: float) -> Smile:
        return lambda k: fit.vols(k, np.full(len(k), tau), self.threads) ** 2 * tau
