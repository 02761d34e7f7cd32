"""An axis: its range, and round values to label."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Axis:
    """Dates count as days since 1970."""

    low: float
    high: float
    kind: str = "linear"
    """Or `log`, or `date`."""

    @classmethod
    def around(cls, values: np.ndarray, kind: str = "linear", margin: float = 0.0) -> "Axis":
        known = values[np.isfinite(values) & ((values > 0) | (kind != "log"))]
        low, high = (float(known.min()), float(known.max())) if len(known) else (1.0, 1.0)
        if kind == "log":
            factor = (high / low) ** margin if high > low else 1.1
            return cls(low / factor, high * factor, kind)
        pad = margin * (high - low) if high > low else 1.0 if kind == "date" else 0.05 * abs(low) or 1.0
        return cls(low - pad, high + pad, kind)

    def place(self, values: np.ndarray) -> np.ndarray:
        """The values' places, from 0 at the low end to 1 at the high end."""
        if self.kind == "log":
            return np.asarray(np.log(np.where(values > 0, values, np.nan) / self.low) / math.log(self.high / self.low))
        return (values - self.low) / (self.high - self.low)

    def ticks(self, most: int) -> list[tuple[float, str]]:
        """Places from 0 to 1, with their labels."""
        most = max(most, 2)
        if self.kind == "date":
            values, labels = self._dates(most)
        else:
            values = (
                self._decades(most) if self.kind == "log" and self.high > 5 * self.low else self._round_numbers(most)
            )
            labels = [f"{value + 0.0:,.6g}" for value in values]
        return list(zip(self.place(np.array(values)).tolist(), labels, strict=True))

    def _round_numbers(self, most: int) -> list[float]:
        decade = 10.0 ** math.floor(math.log10((self.high - self.low) / most))
        choices = [
            [round(count * step, 12) for count in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
            for step in (decade * factor for factor in (0.5, 1, 2, 2.5, 5, 10, 20))
        ]
        # One label gives no scale, so where no step leaves few enough, the coarsest keeps its ends.
        choices = [values for values in choices if len(values) > 1]
        return next((values for values in choices if len(values) <= most), [choices[-1][0], choices[-1][-1]])

    def _decades(self, most: int) -> list[float]:
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        values = [
            value for power in powers for digit in (1, 2, 5) if self.low <= (value := digit * 10.0**power) <= self.high
        ]
        return values[:: math.ceil(len(values) / most)]

    def _dates(self, most: int) -> tuple[list[float], list[str]]:
        first, last = (np.datetime64(int(day), "D") for day in (math.ceil(self.low), self.high))
        for unit in ("Y", "M", "D"):
            starts = np.arange(first.astype(f"datetime64[{unit}]"), last.astype(f"datetime64[{unit}]") + 1)
            starts = starts[starts.astype("datetime64[D]") >= first]
            if len(starts) >= 3:
                break
        starts = starts[:: math.ceil(len(starts) / most) or 1]
        return starts.astype("datetime64[D]").astype(np.float64).tolist(), list(map(str, starts))
