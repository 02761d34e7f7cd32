"""The default fit: mixtures of lognormals in convex order, which cannot hold a static arbitrage."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from volcli import _core
from volcli.core.units import Floats
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Fit, Surface
from volcli.models.interface import fitting

_LITTLE_TRUST = 0.1


@dataclass(frozen=True)
class Mixtures:
    """One underlying's fitted distributions over its forward, as plain arrays."""

    taus: Floats
    """The time to each expiry, in order."""
    kernels: Floats
    """The deviation that each expiry's lognormals share."""
    counts: npt.NDArray[np.uint32]
    """The number of lognormals in each expiry."""
    values: Floats
    """The mean of each lognormal, expiry after expiry."""
    weights: Floats
    """The probability of each lognormal."""

    def vols(self, k: Floats, tau: Floats, threads: int = 1) -> Floats:
        """The implied vols at any points, given as two vectors of one length."""
        return _core.mixture_vols(self, k, tau, threads)


@dataclass(frozen=True)
class Mixture:
    threads: int

    def calibrate(self, day: Snapshot) -> Surface:
        taus = day.quoted_expiries()["tau"].to_numpy()
        # Expiries on different futures need not be in convex order, and as a rule are not in a crisis.
        apart = day.carry.on_futures and len(taus) > 1
        parts = [day.showing(day.column("tau") == tau) for tau in taus] if apart else [day]
        with fitting("mixture", day):
            arrays, trusts = zip(*(_core.fit_mixtures(part.smiles(), self.threads) for part in parts), strict=True)
        mixtures = Mixtures(**{name: np.concatenate([part[name] for part in arrays]) for name in arrays[0]})
        trust, ends = np.concatenate(trusts), np.cumsum(mixtures.counts)
        expiries = [
            {
                "expiry": expiry,
                "tau": float(tau),
                "lognormals": int(count),
                "deviation": float(kernel),
                "means": mixtures.values[end - count : end].tolist(),
                "weights": mixtures.weights[end - count : end].tolist(),
            }
            for expiry, tau, kernel, count, end in zip(
                day.quoted_expiries()["expiry"], taus, mixtures.kernels, mixtures.counts, ends, strict=True
            )
        ]
        notes = []
        if distrusted := int(np.sum(trust < _LITTLE_TRUST)):
            notes.append(
                f"{distrusted} of {len(trust):,} quotes are out of line with their neighbours, and carry little weight."
            )
        return Fit(mixtures.vols, {"expiries": expiries}, notes)
