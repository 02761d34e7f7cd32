"""Keeping a fit's cost within bounds."""

import math


def thinning(count: int, most: int) -> slice:
    """Evenly spaced rows, and no more than `most` of them."""
    return slice(None, None, math.ceil(count / most))
