"""Models that fit each expiry apart."""

from collections.abc import Callable
from typing import Any

from volcli import _core
from volcli.core.machine import simd_level
from volcli.market.snapshot import Snapshot
from volcli.market.surface import SlicedSurface, Smile
from volcli.models.interface import failed

SmileMaker = Callable[[list[float], float], tuple[Smile, dict[str, Any]]]
"""From an expiry's five parameters and its `tau`, the smile and their description."""


def fit_slices(model: str, day: Snapshot, make: SmileMaker, threads: int, notes: list[str]) -> SlicedSurface:
    """An expiry that cannot be fitted is named, and read from its neighbours."""
    fits = _core.fit_slices(day.smiles(), model, simd_level(), threads)
    expiries = day.quoted_expiries()
    smiles, described, failures = [], [], []
    for (expiry, tau), (found, reason) in zip(expiries.rows(), fits, strict=True):
        if found is None:
            failures.append({"expiry": expiry, "reason": reason})
        else:
            smile, parameters = make(found, tau)
            smiles.append(smile)
            described.append({"expiry": expiry, "tau": tau, **parameters})
    if not smiles:
        raise failed(model, day, f"no expiry could be, as {fits[0][1]}" if fits else "there are no quotes")
    notes = notes + [
        f"The fit of {failure['expiry']} failed, as {failure['reason']}; it is read from its neighbours."
        for failure in failures
    ]
    taus = expiries.filter([found is not None for found, _ in fits])["tau"].to_numpy()
    return SlicedSurface(taus, smiles, {"expiries": described, "failed": failures}, notes)
