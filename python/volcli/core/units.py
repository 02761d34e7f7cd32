"""Array types and unit conversions."""

import datetime as dt

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.float64]
Floats32 = npt.NDArray[np.float32]
Ints = npt.NDArray[np.int64]
Flags = npt.NDArray[np.bool_]

ONE_DAY = dt.timedelta(days=1)
DAYS_PER_YEAR = 365.0
SECONDS_PER_YEAR = DAYS_PER_YEAR * 86_400
SESSIONS_PER_YEAR = 252
POINTS = 100.0
"""Vol points in a vol of 1."""
