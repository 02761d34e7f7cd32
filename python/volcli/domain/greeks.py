"""Sensitivities, as differences of the core's prices, so that no pricing formula is written twice."""

import numpy as np

from volcli.domain.pricing import Options
from volcli.domain.units import POINTS, Flags, Floats

_STEP = 1e-4


def black_delta_and_vega(
    strike: Floats, is_call: Flags, tau: Floats, forward: Floats, rate: Floats, spot: Floats, vol: Floats
) -> tuple[Floats, Floats]:
    """Delta, with the forward moving in proportion to the spot, and vega for one vol point."""
    moves = 1 + _STEP * np.array([[1, -1, 0, 0], [0, 0, 1, -1]])[..., None]
    up, down, richer, cheaper = Options(strike, is_call, tau, forward * moves[0], rate).prices(vol * moves[1])
    return (up - down) / (2 * _STEP * spot), (richer - cheaper) / (2 * _STEP * vol * POINTS)
