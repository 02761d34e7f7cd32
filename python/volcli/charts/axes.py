"""An axis: its range, and the round numbers or dates that label it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import numpy.typing as npt

Kind = Literal["linear", "whole", "root", "log", "date"]
"""How values are spaced and labelled. `whole` labels only integers, and `root` spaces by the square root."""

_PERIODS = [("D", 1), ("D", 2), ("W", 1), ("W", 2), *(("M", count) for count in (1, 2, 3, 6))]
_PERIODS += [("Y", count) for count in (1, 2, 5, 10, 20, 50)]
_DIGITS = ((1, 1.5, 2, 3, 4, 5, 7), (1, 2, 3, 5), (1, 2, 5), (1, 3), (1,))
"""The ticks within each decade of a log scale, from the most to the fewest."""
_FIRST_MONDAY = 4
"""The first Monday, in days since 1970."""
_LEAST_SPREAD = 1e-9
"""The range, as a share of the values' size, below which they are one value with rounding errors."""


@dataclass(frozen=True)
class Axis:
    """A range of values along one side of a chart. Dates count as days since 1970."""

    low: float
    high: float
    kind: Kind = "linear"
    names: Mapping[float, str] | None = None
    """Labels in place of round numbers, the most needed first."""

    @classmethod
    def around(cls, values: np.ndarray, kind: Kind = "linear", margin: float = 0.0) -> "Axis":
        """The axis that holds the values, with a share of their range to spare at each end."""
        known = values[np.isfinite(values) & ((values > 0) | (kind != "log"))]
        low, high = (float(known.min()), float(known.max())) if len(known) else (1.0, 1.0)
        is_spread = high - low > _LEAST_SPREAD * max(abs(high), _LEAST_SPREAD)
        if kind == "log":
            factor = (high / low) ** margin if is_spread else 1.1
            return cls(low / factor, high * factor, kind)
        if is_spread:
            pad = margin * (high - low)
        elif kind in ("date", "whole") or abs(low) < _LEAST_SPREAD:
            pad = 1.0
        else:
            pad = 0.05 * abs(low)
        return cls(low - pad, high + pad, kind)

    def place(self, values: npt.ArrayLike) -> np.ndarray:
        """The values' places, from 0 at the low end to 1 at the high end."""
        low, high = self._spaced(np.array([self.low, self.high]))
        return np.asarray((self._spaced(np.asarray(values, np.float64)) - low) / (high - low))

    def spread(self, count: int) -> np.ndarray:
        """Values from end to end, whose places are evenly spaced."""
        if self.kind == "log":
            return np.geomspace(self.low, self.high, count)
        if self.kind == "root":
            return np.linspace(math.sqrt(self.low), math.sqrt(self.high), count) ** 2
        return np.linspace(self.low, self.high, count)

    def ticks(self, most: int) -> dict[float, str]:
        """Up to `most` values in order, with their labels. There are two at least, as one gives no scale."""
        most = max(most, 2)
        if self.names is not None:
            return self._named(self.names, most)
        if self.kind == "date":
            return _finest([self._dates(unit, count) for unit, count in _PERIODS], most)
        if self.kind == "log" and self.high > 5 * self.low:
            return _finest([self._decades(digits) for digits in _DIGITS], most)
        return _finest([self._multiples(step) for step in self.steps(most)], most)

    def steps(self, most: int) -> Iterator[float]:
        """Round steps, rising from one that cuts the range into more than `most` parts."""
        decade = 10.0 ** math.floor(math.log10((self.high - self.low) / most))
        for factor in (0.5, 1, 2, 2.5, 5, 10, 20, 25, 50):
            if self.kind != "whole" or (decade * factor) % 1 == 0:
                yield decade * factor
        if self.kind == "whole" and decade < 0.1:
            yield 1

    def in_rows(self, rows: int) -> "Axis":
        """The axis, widened until its ticks fall on the middles of rows of text, and are evenly spaced there."""
        least_apart = 2 if rows < 14 else 3
        choices = []
        for step in self.steps(rows) if self.kind == "linear" else ():
            for apart in range(least_apart, rows):
                row = step / apart
                first, last = round(self.low / row), round(self.high / row)
                if (spare := rows - (last - first + 1)) >= 0:
                    low = (first - spare // 2 - 0.5) * row
                    # The tightest scale wins, unless one that is nearly as tight has more labels.
                    choices.append((row * (1 + 1.5 * apart / rows), low, low + rows * row, step))
        for _, low, high, step in sorted(choices):
            if len(names := Axis(low, high)._multiples(step)) > 1:
                return Axis(low, high, names=names)
        return Axis(self.low, self.high, self.kind, self.ticks((rows + 1) // least_apart))

    def _spaced(self, values: np.ndarray) -> np.ndarray:
        if self.kind == "log":
            return np.log(np.where(values > 0, values, np.nan))
        return np.sqrt(np.where(values >= 0, values, np.nan)) if self.kind == "root" else values

    def _named(self, names: Mapping[float, str], most: int) -> dict[float, str]:
        places: dict[float, float] = {}
        for value, place in zip(names, self.place(list(names)).tolist(), strict=True):
            if 0 <= place <= 1 and all(abs(place - other) >= 0.8 / most for other in places.values()):
                places[value] = place
        if len(places) < 2:
            return Axis(self.low, self.high, self.kind).ticks(most)
        return {value: names[value] for value in sorted(list(places)[:most])}

    def _multiples(self, step: float) -> dict[float, str]:
        digits = len(f"{step:.12f}".rstrip("0").partition(".")[2])
        # A year is a whole number, and takes no comma.
        comma = "" if self.kind == "whole" and self.high < 10_000 else ","
        counts = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return {round(count * step, digits): f"{count * step:{comma}.{digits}f}" for count in counts}

    def _decades(self, digits: Sequence[float]) -> dict[float, str]:
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        values = [digit * 10.0**power for power in powers for digit in digits]
        return {value: f"{value:,.6g}" for value in values if self.low <= value <= self.high}

    def _dates(self, unit: str, count: int) -> dict[float, str]:
        """The starts of every `count` days, weeks, months or years."""
        days = np.arange(math.ceil(self.low), math.floor(self.high) + 1)
        if unit == "W":
            starts = days[(days - _FIRST_MONDAY) % (7 * count) == 0].astype("datetime64[D]")
        else:
            dates = days.astype("datetime64[D]")
            periods = dates.astype(f"datetime64[{unit}]")
            number = periods.astype(np.int64) + (1970 if unit == "Y" else 0)
            starts = periods[(periods == dates) & (number % count == 0)]
        return dict(zip(starts.astype("datetime64[D]").astype(np.float64).tolist(), map(str, starts), strict=True))


def _finest(choices: Sequence[dict[float, str]], most: int) -> dict[float, str]:
    """The first set of ticks that is small enough. Failing one, the last that gives a scale is thinned."""
    scales = [ticks for ticks in choices if len(ticks) > 1] or [choices[0]]
    ticks = next((ticks for ticks in scales if len(ticks) <= most), scales[-1])
    return dict(list(ticks.items())[:: math.ceil(len(ticks) / most) or 1])
