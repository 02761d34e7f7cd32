"""What the two recipes share: the state of days, named inputs, and the ranges that training saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from volcli.core.units import Flags, Floats, Floats32
from volcli.features.history import History
from volcli.market.venue import Venue
from volcli.models.grid import Residuals

Columns = dict[str, Floats]
_MARGIN = 0.05
"""How far beyond a training range, as a share of it, still counts as inside."""


@dataclass(frozen=True)
class Scaler:
    """The lowest, mean and highest value of each input in training, and its standard deviation."""

    figures: dict[str, list[float]]

    @classmethod
    def of(cls, columns: Mapping[str, Floats]) -> "Scaler":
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
        """The columns with the training mean for each missing value."""
        return {name: np.where(np.isnan(values), self.figures[name][1], values) for name, values in columns.items()}

    def held(self, columns: Mapping[str, Floats]) -> Columns:
        """The columns, held within their training ranges."""
        return {name: values.clip(*self._range(name)) for name, values in columns.items()}

    def outside(self, columns: Mapping[str, Floats]) -> dict[str, Flags]:
        """Whether each value lies beyond its training range."""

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
class DayStates:
    """All that a recipe reads of the market on some days. None of it comes from those days' own quotes."""

    venue: Venue
    dates: np.ndarray
    state: Columns
    """A value for each date, which is NaN where it is unknown."""
    residuals: Sequence[Residuals] = ()
    """The earlier days' residuals under each smoother, with a layer for each date."""


@dataclass(frozen=True)
class Encoded:
    """Points as a network sees them."""

    inputs: Floats32
    anchor: Floats
    """The vol for an output of zero."""
    uncertainty: Floats32
    """Columns that say how uncertain each point is."""
    outside: pl.Series
    """Null, or what lies outside the training data: the contract, or an input of the day's state."""


class Recipe(Protocol):
    """A way from contracts to a network's inputs, and from its outputs to vols. It is stored with the run."""

    @property
    def required(self) -> list[str]:
        """The series without which it cannot serve a day."""

    @property
    def optional(self) -> list[str]:
        """The other series that it reads."""

    @property
    def reads(self) -> str:
        """What its inputs are made from, for the user."""

    def states(self, history: History, dates: pl.Series) -> DayStates:
        """The state of each of the sorted dates."""

    def encode(self, days: DayStates, points: pl.DataFrame) -> Encoded:
        """The inputs of points with `date`, `strike`, `spot` and `tau`, which are on those days and in order."""

    def targets(self, anchor: Floats, vols: Floats) -> Floats: ...

    def vols(self, anchor: Floats, outputs: Floats) -> Floats: ...

    def sensitivity(self, anchor: Floats) -> Floats:
        """How far the vol moves with the network's output."""


def day_index(points: pl.DataFrame) -> tuple[pl.Series, np.ndarray]:
    """The distinct dates of sorted points, and each point's position among them."""
    return points["date"].rle().struct.field("value").alias("date"), points["date"].rle_id().to_numpy()


def as_columns(table: pl.DataFrame) -> Columns:
    """A table's columns but `date`, with NaN for null."""
    return {name: table[name].cast(pl.Float64).to_numpy() for name in table.columns if name != "date"}


def first_outside(contract: Mapping[str, Flags], state: Mapping[str, Flags], day: np.ndarray) -> pl.Series:
    """For each point, the first thing that lies outside the training data, or null."""
    names = ["contract", *state]
    codes = np.full(day.max(initial=0) + 1, len(names), np.uint8)
    for code, flags in reversed(list(enumerate(state.values(), 1))):
        codes[flags] = code
    by_point = np.where(np.any(list(contract.values()), axis=0), 0, codes[day])
    return pl.Series("outside", [*names, None], pl.Enum(names)).gather(by_point)
