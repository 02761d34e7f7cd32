"""The anchored recipe's baseline: a robust linear smile, which the network only has to correct.

It makes the residuals small and smooth, so that earlier days' can be averaged without bias, and it
extrapolates gently where a network would not.
"""

from collections.abc import Iterator

import numpy as np

from volcli.core.units import Floats
from volcli.models.mlp.inputs import Columns
from volcli.models.sampling import thinning

_KNOTS = (-3.0, -2.0, -1.0, 0.0, 0.6, 1.2)
_RIDGE = 1e-5
_HUBER = 0.08
_MOST_ROWS = 100_000


def _terms(contract: Columns, shaping: list[Floats]) -> Iterator[Floats]:
    wing, term = contract["wing"], contract["log tau"]
    bends = [np.ones_like(wing), wing, *((np.hypot(wing - knot, 0.35) + wing - knot) / 2 for knot in _KNOTS)]
    for factor in (bends[0], term, term * term, *shaping):
        for bend in bends:
            yield bend * factor
    yield contract["sessions"]
    for factor in shaping:
        yield factor * term


def fit_baseline(contract: Columns, shaping: list[Floats], log_ratios: Floats) -> list[float]:
    rows = thinning(len(log_ratios), _MOST_ROWS)
    terms = _terms({name: values[rows] for name, values in contract.items()}, [values[rows] for values in shaping])
    design, targets = np.array(list(terms)), log_ratios[rows]
    # A short history cannot pin down how the state bends the smile, so the penalty does not fade with it.
    penalty = max(_RIDGE * len(targets), 0.3) * np.eye(len(design))
    weights = np.ones(len(targets))
    for _ in range(3):
        weighted = design * weights
        coefficients = np.linalg.solve(weighted @ design.T + penalty, weighted @ targets)
        weights = _HUBER / np.maximum(np.abs(coefficients @ design - targets), _HUBER)
    return coefficients.tolist()


def baseline(coefficients: list[float], contract: Columns, shaping: list[Floats]) -> Floats:
    """Summed term by term: a matrix product could round a point differently in different company."""
    total = np.zeros_like(contract["wing"])
    for coefficient, term in zip(coefficients, _terms(contract, shaping), strict=True):
        total += coefficient * term
    return total
