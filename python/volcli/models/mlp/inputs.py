"""What the two recipes share: named inputs, and the ranges that training saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from volcli.core.units import Flags, Floats, Floats32
from volcli.features.history import Past

Columns = dict[str, Floats]
_MARGIN = 0.05
"""How far beyond a training range, as a share of it, still counts as inside."""


@dataclass(frozen=True)
class Seen:
    """The lowest, mean and highest value of each input in training, and its standard deviation."""

    figures: dict[str, list[float]]

    @classmethod
    def of(cls, columns: Mapping[str, Floats]) -> "Seen":
        def figures(values: Floats) -> list[float]:
            known = values[~np.isnan(values)]
            known = known if len(known) else np.zeros(1)
            # An input that never moved is left unscaled, so that a later move is not blown up.
            return [
                float(known.min()),
                float(known.mean()),
                float(known.max()),
                float(known.std()) if np.ptp(known) > 1e-9 else 1.0,
            ]

        return cls({name: figures(values) for name, values in columns.items()})

    def filled(self, columns: Mapping[str, Floats]) -> Columns:
        """With the training mean for each missing value."""
        return {name: np.where(np.isnan(values), self.figures[name][1], values) for name, values in columns.items()}

    def held(self, columns: Mapping[str, Floats]) -> Columns:
        """Within the training ranges."""
        return {name: values.clip(*self._range(name)) for name, values in columns.items()}

    def outside(self, columns: Mapping[str, Floats]) -> dict[str, Flags]:
        def beyond(values: Floats, low: float, high: float) -> Flags:
            margin = _MARGIN * (high - low) + 1e-9
            return (values < low - margin) | (values > high + margin)

        return {name: beyond(values, *self._range(name)) for name, values in columns.items()}

    def standardised(self, columns: Mapping[str, Floats], scaled: Sequence[Floats] = ()) -> Floats32:
        """A row for each point: the columns, and then those that are `scaled` already."""
        matrix = np.empty((len(columns) + len(scaled), len(next(iter(columns.values())))), np.float32)
        for row, (name, values) in zip(matrix, columns.items(), strict=False):
            row[:] = (values - self.figures[name][1]) / self.figures[name][3]
        for row, values in zip(matrix[len(columns) :], scaled, strict=True):
            row[:] = values
        return np.ascontiguousarray(matrix.T)

    def _range(self, name: str) -> tuple[float, float]:
        low, _, high, _ = self.figures[name]
        return low, high


@dataclass(frozen=True)
class Encoded:
    """Points as a network sees them."""

    inputs: Floats32
    anchor: Floats
    """The vol for an output of zero."""
    doubt: Floats32
    """Columns that say how uncertain each point is."""
    outside: pl.Series
    """Null, or what lies outside the training data: the contract, or an input of the day's state."""


class Recipe(Protocol):
    """Fitted on training quotes. A dataclass, whose fields are stored with the run."""

    @property
    def required(self) -> list[str]:
        """The series without which it cannot serve a day."""

    @property
    def reads(self) -> str:
        """What its inputs are made from, for the user."""

    def encode(self, past: Past, points: pl.DataFrame) -> Encoded:
        """`points` has `date`, `strike`, `spot` and `tau`, in order of date. No quote of a point's own day is read."""

    def targets(self, anchor: Floats, vols: Floats) -> Floats: ...

    def vols(self, anchor: Floats, outputs: Floats) -> Floats: ...

    def sensitivity(self, anchor: Floats) -> Floats:
        """How far the vol moves with the network's output."""


def day_index(points: pl.DataFrame) -> tuple[pl.Series, np.ndarray]:
    """The distinct dates of sorted points, and each point's position among them."""
    return points["date"].rle().struct.field("value").alias("date"), points["date"].rle_id().to_numpy()


def as_columns(table: pl.DataFrame) -> Columns:
    return {name: table[name].cast(pl.Float64).to_numpy() for name in table.columns if name != "date"}


def first_outside(contract: Mapping[str, Flags], state: Mapping[str, Flags], day: np.ndarray) -> pl.Series:
    names = ["contract", *state]
    codes = np.full(day.max(initial=0) + 1, len(names), np.uint8)
    for code, flags in reversed(list(enumerate(state.values(), 1))):
        codes[flags] = code
    by_point = np.where(np.any(list(contract.values()), axis=0), 0, codes[day])
    return pl.Series("outside", [*names, None], pl.Enum(names)).gather(by_point)
