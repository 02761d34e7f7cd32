"""Where a contract lies, in terms that keep their meaning from day to day."""

import numpy as np

from volcli.domain.units import Floats, Floats32

_TYPICAL_VOL = 0.2


def wing(k: Floats, tau: Floats, vol: float = _TYPICAL_VOL) -> Floats:
    """Standard deviations from the money, with the far wings drawn in."""
    return np.arcsinh(k / (vol * np.sqrt(tau)))


def network_inputs(k: Floats, tau: Floats, vol: float = _TYPICAL_VOL) -> Floats32:
    """All of order one."""
    return np.column_stack(
        [wing(k, tau, vol), np.arcsinh(k / vol), np.log(tau) + 2, 0.3 / np.sqrt(tau + 0.003) - 1]
    ).astype(np.float32)
