"""Contracts and vols in terms that keep their meaning from day to day."""

from dataclasses import dataclass

import numpy as np

from volcli.core.units import Floats, Floats32

_TYPICAL_VOL = 0.2


def wing(k: Floats, tau: Floats, vol: Floats | float = _TYPICAL_VOL) -> Floats:
    """Standard deviations from the money, with the far wings drawn in."""
    return np.arcsinh(k / (vol * np.sqrt(tau)))


def moneyness_of(wings: Floats, tau: Floats) -> Floats:
    """The inverse of `wing`."""
    return np.sinh(wings) * _TYPICAL_VOL * np.sqrt(tau)


def network_inputs(k: Floats, tau: Floats, vol: float) -> Floats32:
    """All of order one."""
    return np.column_stack(
        [wing(k, tau, vol), np.arcsinh(k / vol), np.log(tau) + 2, 0.3 / np.sqrt(tau + 0.003) - 1]
    ).astype(np.float32)


@dataclass(frozen=True)
class LogRatio:
    """A network's output as the log of a vol over an anchor."""

    scale: float
    """A typical log ratio, so that outputs and the loss's threshold are of order one."""

    def targets(self, anchor: Floats | float, vols: Floats) -> Floats:
        return np.log(vols / anchor) / self.scale

    def vols(self, anchor: Floats | float, outputs: Floats | Floats32) -> Floats:
        return anchor * np.exp((self.scale * np.asarray(outputs, np.float64)).clip(-3, 3))
