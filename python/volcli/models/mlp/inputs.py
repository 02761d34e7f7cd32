"""What every recipe does: from the state of days and contracts on them to a network's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import polars as pl

from volcli.core.machine import side_by_side, thread_count
from volcli.core.units import Flags, Floats, Floats32
from volcli.features.chains import Contracts, days_of
from volcli.features.history import History
from volcli.market.venue import Dates, Venue

Columns = dict[str, Floats]
BLOCKS_AT_ONCE = 3
"""The most blocks of points whose inputs are made side by side."""
_MARGIN = 0.05
"""How far beyond a training range, as a share of it, still counts as inside."""
INPUT_WORDS = {
    "level": "the level of vol",
    "term": "the slope of vols from one month to three",
    "near": "the slope of vols from nine days to a month",
    "far": "the slope of vols from three months to six",
    "skew": "the skew",
    "literal": "the skew",
    "realized": "realized vol",
    "move": "the spot's move",
    "atm_30": "the level of vol",
    "slope_10y_2y": "the slope of the yield curve",
    "slope_10y_3m": "the slope of the yield curve",
}
"""A network's inputs in a trader's words. Any other is a series, and goes by its own name."""
INPUT_NAMES = frozenset({*INPUT_WORDS, "date", "x", "tau", "wing", "deviations", "sessions"} - {"skew"})
"""The inputs that a series must not be named after. `skew` is Cboe's index."""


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
        return {name: values.clip(*self.range(name)) for name, values in columns.items()}

    def outside(self, columns: Mapping[str, Floats]) -> dict[str, Flags]:
        """Whether each value lies beyond its training range."""

        def beyond(values: Floats, low: float, high: float) -> Flags:
            margin = _MARGIN * (high - low) + 1e-9
            return (values < low - margin) | (values > high + margin)

        return {name: beyond(values, *self.range(name)) for name, values in columns.items()}

    def standardised(self, columns: Mapping[str, Floats], scaled: Sequence[Floats] = ()) -> Floats32:
        """A row for each point: the columns, and then those that are `scaled` already."""
        matrix = np.empty((len(columns) + len(scaled), len(next(iter(columns.values())))), np.float32)
        for row, (name, values) in zip(matrix, columns.items(), strict=False):
            row[:] = (values - self.figures[name][1]) / self.figures[name][3]
        for row, values in zip(matrix[len(columns) :], scaled, strict=True):
            row[:] = values
        return np.ascontiguousarray(matrix.T)

    def range(self, name: str) -> tuple[float, float]:
        """An input's lowest and highest value in training."""
        low, _, high, _ = self.figures[name]
        return low, high


@dataclass(frozen=True)
class DayStates:
    """All that a recipe reads of the market on some days. None of it comes from those days' own quotes."""

    venue: Venue
    dates: Dates
    state: Columns
    """A value for each date, which is NaN where it is unknown."""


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
    rolled: Floats | None = None
    """The previous day's vols, rolled to the day on the clock of sessions and events."""
    floor: Floats | None = None
    """What is added in quadrature to each interval's half-width, in log vol."""

    def rows(self, chosen: np.ndarray | slice) -> "Encoded":
        """Some of the points, given by a slice or by their positions."""
        arrays: dict[str, Any] = {name: getattr(self, name)[chosen] for name in self._arrays}
        return replace(self, outside=self.outside[chosen], **arrays)

    @classmethod
    def joined(cls, blocks: Sequence["Encoded"]) -> "Encoded":
        """The points of several blocks, one after another."""
        if len(blocks) == 1:
            return blocks[0]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(block, name) for block in blocks]) for name in blocks[0]._arrays
        }
        return replace(blocks[0], outside=pl.concat(block.outside for block in blocks), **arrays)

    @property
    def _arrays(self) -> list[str]:
        return [name for name, values in vars(self).items() if isinstance(values, np.ndarray)]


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

    def states(self, history: History, days: pl.DataFrame, threads: int = 1) -> DayStates:
        """The state of each of the sorted days, which have a `date` and a `spot`, and in a pool a `symbol`."""

    def encode(self, days: DayStates, contracts: Contracts, threads: int = 1) -> Encoded:
        """The inputs of contracts on those days."""

    def targets(self, anchor: Floats, vols: Floats) -> Floats: ...

    def vols(self, anchor: Floats, outputs: Floats) -> Floats: ...

    def sensitivity(self, anchor: Floats) -> Floats:
        """How far the vol moves with the network's output."""


def encode(recipe: Recipe, history: History, points: pl.DataFrame, threads: int | None = None) -> Encoded:
    """The inputs of points in order of date, with `strike`, `spot` and `tau`. No quote of their own day is read."""

    def encoded(block: pl.DataFrame, threads: int) -> Encoded:
        return recipe.encode(recipe.states(history, days_of(block), threads), Contracts.of(block), threads)

    return Encoded.joined(side_by_side(encoded, history.in_blocks(points), thread_count(threads), BLOCKS_AT_ONCE))


def first_outside(is_strange: Flags, state: Mapping[str, Flags], contracts: Contracts) -> pl.Series:
    """What about each point first lies outside the training data, or null: its contract, or its day's state."""
    names = ["contract", *state]
    codes = np.full(contracts.day[-1] + 1, len(names), np.uint32)
    for code, flags in reversed(list(enumerate(state.values(), 1))):
        codes[flags[: len(codes)]] = code
    by_point = np.where(is_strange, np.uint32(0), contracts.for_each(codes[contracts.day]))
    return pl.Series("outside", [*names, None], pl.Categorical).gather(by_point)
