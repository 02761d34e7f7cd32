"""What the two recipes share: the options that choose one, the state of days, and inputs with their ranges."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import polars as pl

from volcli.core.checks import as_names, check_seed, date_range, one_of, within
from volcli.core.errors import UsageError
from volcli.core.machine import thread_count
from volcli.core.units import Flags, Floats, Floats32
from volcli.features.chains import Contracts, days_of
from volcli.features.history import History
from volcli.market.venue import Dates, Venue
from volcli.models.network import ACTIVATIONS, Network, Schedule, parse_arch

RECIPES = ("anchored", "classic")
GEOMETRIES = {"base": 5, "smile": 7, "geometry": 9}
"""The feature sets without market state, and how many of the classic inputs each takes."""
FEATURES = (*GEOMETRIES, "state", "history")
OPTIMISERS = ("soap", "adam")
ANCHORS = ("auto", "vix", "chain")
SPLITS = {
    "time": "later days than it was trained on",
    "days": "whole days held out between its training days",
    "random": "other quotes of its training days, which measures interpolation only",
}
Columns = dict[str, Floats]
_USUAL_DAYS, _FIRST_SCALE = 756, 0.2
_BLOCKS_AT_ONCE = 3
_MARGIN = 0.05
"""How far beyond a training range, as a share of it, still counts as inside."""


def least_days(with_test: bool) -> int:
    """The days that a split by days needs: one for each part."""
    return 3 if with_test else 2


@dataclass(frozen=True)
class TrainSpec:
    """The options of a training run. Whatever is None takes its recipe's default."""

    arch: str = "16x16x16"
    act: str = "tanh"
    recipe: str | None = None
    features: str | None = None
    split: str = "time"
    since: dt.date | str | None = None
    until: dt.date | str | None = None
    epochs: int | None = None
    batch: int | None = None
    lr: float | None = None
    members: int | None = None
    """The number of networks trained from different seeds, whose outputs are averaged."""
    tail_weight: float = 0.0
    anchor: str = "auto"
    seed: int = 0
    split_seed: int | None = None
    """The seed that draws the split, if not `seed`. A sweep varies one and holds the other."""
    with_test: bool = True
    """Whether there is a test part. Models that are scored on later days instead train on it."""
    optimiser: str | None = None
    most_days: int | None = None
    """The latest days that a split by time trains on. Without `since`, one that keeps learning takes three years."""
    series: tuple[str, ...] = ()
    """The user's own series that it reads. `features` may name them too, as in `history,macro`."""

    def completed(self) -> "TrainSpec":
        """The spec, checked and with every default filled in."""
        parse_arch(self.arch)
        named = [name.strip().lower() for name in re.split("[,+]", self.features)] if self.features else []
        sets = [name for name in named if name in FEATURES]
        if len(sets) > 1 or "" in named:
            one_of("features", self.features or "", FEATURES)
        features = next(iter(sets), None)
        series = tuple(dict.fromkeys([*as_names(self.series), *(name for name in named if name not in sets)]))
        if series and features in GEOMETRIES:
            raise UsageError(f"`features={features!r}` reads no series.", f"Use `features='state,{series[0]}'`.")
        recipe = one_of("recipe", self.recipe or ("classic" if features in GEOMETRIES else "anchored"), RECIPES)
        classic, split = recipe == "classic", one_of("split", self.split, SPLITS)
        features = features or ("state" if classic else "history")
        if (classic and features == "history") or (not classic and features in GEOMETRIES):
            other = "anchored" if classic else "classic"
            raise UsageError(
                f"The {recipe} recipe has no `features={features!r}`.",
                f"Add `recipe={other!r}`, or leave out `recipe`.",
            )
        first, last = date_range(self.since, self.until)
        defaults = {"epochs": 100, "batch": 8192, "lr": 0.01, "members": 1}
        if not classic:
            defaults = {"epochs": 40 if split == "random" else 6, "batch": 512, "lr": 0.005, "members": 4}
        # On the day's state alone, SOAP fits the training days better than Adam, and later days worse.
        prefers_adam = features == "state" and split != "random"
        optimiser = one_of("optimiser", self.optimiser or ("adam" if classic or prefers_adam else "soap"), OPTIMISERS)
        if not classic and optimiser == "adam":
            defaults |= {"epochs": 100 if split == "random" else 30, "batch": 256}
        given = {
            name: default if getattr(self, name) is None else getattr(self, name) for name, default in defaults.items()
        }
        limits = {"epochs": (1, 100_000), "batch": (1, 10**8), "lr": (1e-8, 1e12), "members": (1, 64)}
        for name, value in given.items():
            within(name, value, *limits[name])
        most_days = self.most_days or (_USUAL_DAYS if features == "history" and not self.since else None)
        within("most_days", most_days or 1, 1, 10**6)
        within("tail_weight", self.tail_weight, 0, 1)
        check_seed(self.seed)
        return replace(
            self,
            **given,  # type: ignore[arg-type]
            arch=self.arch.lower(),
            act=one_of("act", self.act, ACTIVATIONS),
            anchor=one_of("anchor", self.anchor, ANCHORS),
            recipe=recipe,
            features=features,
            series=series,
            most_days=most_days,
            optimiser=optimiser,
            split=split,
            split_seed=self.seed if self.split_seed is None else self.split_seed,
            since=self.since and first,
            until=self.until and last,
        )

    @property
    def keeps_learning(self) -> bool:
        """Whether its network reads earlier days' quotes, and so pools underlyings and is updated after each day."""
        return self.completed().features == "history"

    def check_unset(self, next_step: str, *fields: str) -> None:
        """Refuses a value in fields that a job sets itself, as it would seem to have had an effect."""
        for name in fields:
            if getattr(self, name) != getattr(TrainSpec(), name):
                raise UsageError(f"The TrainSpec's {name} has no effect here.", next_step)

    def feasible_split(self, days: int) -> str:
        """Its own split, or `random` where there is not a day for each of the parts."""
        return self.split if days >= least_days(self.with_test) else "random"

    def for_later_use(self, dates: pl.Series) -> "TrainSpec":
        """The completed spec of a network that trains up to the last of these days, and is judged on later ones."""
        spec = replace(self, until=dates[-1], with_test=False)
        return replace(spec, split=spec.feasible_split(len(dates))).completed()

    def network(self, inputs: int) -> Network:
        return Network(inputs, parse_arch(self.arch), self.act)

    def schedules(self) -> list[Schedule]:
        """The schedule of each member of a completed spec."""
        assert self.epochs and self.batch and self.lr and self.members and self.optimiser
        schedule = Schedule(self.epochs, self.batch, self.lr, final_rate=self.lr, optimiser=self.optimiser)
        if self.recipe == "anchored":
            # Decay and a firm loss guard against days unlike any seen. A random split has none of those.
            decay, threshold = (0.004, 4.0) if self.split == "random" else (0.05, 2.0)
            schedule = replace(schedule, final_rate=0.0, weight_decay=decay, huber_threshold=threshold)
            if self.features == "history" and self.split != "random":
                schedule = replace(schedule, first_scale=_FIRST_SCALE)
        return [replace(schedule, seed=self.seed << 8 | member) for member in range(self.members)]

    @property
    def sample_sizes(self) -> tuple[int, int]:
        """The most quotes to train and to validate on."""
        if self.recipe == "classic":
            return 80_000, 20_000
        return (200_000, 30_000) if self.features == "history" else (400_000, 50_000)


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
    blocks, threads = in_blocks(history, points), thread_count(threads)
    at_once = min(threads, len(blocks), _BLOCKS_AT_ONCE)

    def encoded(block: pl.DataFrame) -> Encoded:
        days = recipe.states(history, days_of(block), threads // at_once)
        return recipe.encode(days, Contracts.of(block), threads // at_once)

    if at_once == 1:
        return Encoded.joined(list(map(encoded, blocks)))
    with ThreadPoolExecutor(at_once) as pool:
        return Encoded.joined(list(pool.map(encoded, blocks)))


def in_blocks(history: History, points: pl.DataFrame) -> list[pl.DataFrame]:
    """Points in order of date, cut where the history's blocks start, as a recipe may read all of a block's quotes."""
    first, last = points["date"][0], points["date"][-1]
    if first == last:
        return [points]
    starts = pl.Series([start for start, _ in history.blocks(first, last)], dtype=pl.Date)
    edges = sorted({0, *points["date"].search_sorted(starts, "left"), len(points)})
    return [points[start:end] for start, end in pairwise(edges)]


def first_outside(is_strange: Flags, state: Mapping[str, Flags], contracts: Contracts) -> pl.Series:
    """What about each point first lies outside the training data, or null: its contract, or its day's state."""
    names = ["contract", *state]
    codes = np.full(contracts.day[-1] + 1, len(names), np.uint32)
    for code, flags in reversed(list(enumerate(state.values(), 1))):
        codes[flags] = code
    by_point = np.where(is_strange, np.uint32(0), contracts.for_each(codes[contracts.day]))
    return pl.Series("outside", [*names, None], pl.Categorical).gather(by_point)
