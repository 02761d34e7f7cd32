"""The model protocol: `model.train(history)` gives a fitted model, whose `calibrate(snapshot)` gives a surface."""

import copy
import dataclasses
import datetime as dt
import inspect
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self, TypeVar, runtime_checkable

import polars as pl

from volcli import _core
from volcli.core import plain
from volcli.core.errors import DataError, FitError, UsageError
from volcli.features.history import History
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.training_set import TrainingSet, attributes_of

M = TypeVar("M", bound="Model")
_LEAST_DAYS = 10
MOST_RUNS = 5000
"""The most runs in a sweep."""


class Fitted(Protocol):
    """A model that has learned what it needs.

    One that also reads the days just before a snapshot has a method `following(history)`. It is called before each
    calibration with what is known on that day without its quotes, and returns the fitted model to calibrate.
    One that reads market series may name them in `required_series` and `optional_series`.
    """

    def calibrate(self, snapshot: Snapshot, /) -> Surface:
        """The surface of the snapshot's `quotes`. Raises `FitError` if it cannot fit them."""


@runtime_checkable
class Forecaster(Protocol):
    """A fitted model that also gives a day's vols without its quotes, for many days at once.

    Any other model forecasts a day by calibrating to the one before. A method `input_in_words(name)` may describe
    the inputs that it names as `outside`.
    """

    def reading(self, history: History, /) -> History:
        """What it reads to serve the underlying of a history: that history, or its pool."""

    def forecast_with_record(
        self, history: History, points: pl.DataFrame, threads: int | None, /
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The points' `model_iv`, `model_low`, `model_high` and `outside`, and some earlier quotes with its vols.

        A point's vol must rest on no quote of its own underlying from its own day on.
        """


class Checkpoints(Protocol):
    """The stored states of a model that learns on after its training."""

    def latest(self, history: History, date: dt.date) -> tuple[dt.date, dict[str, Any]] | None:
        """The last day before the date after which a state on this history was stored, and its arrays."""

    def keep(self, history: History, until: dt.date, arrays: dict[str, Any]) -> None:
        """Stores the state after a day."""


@runtime_checkable
class Learning(Protocol):
    """A fitted model that learns from each day after its training."""

    def catch_up(self, history: History, date: dt.date, checkpoints: Checkpoints, threads: int, /) -> dt.date | None:
        """Learns the days before the date, and gives the last of them, or None if there is none to learn."""


class Model:
    """The base of every model. One that learns nothing defines `calibrate`, and one that learns defines `train`.

    Its options are its dataclass fields. A call that is given the class fills them in from its `ModelOptions`, and
    fills in `threads` and `watch`.
    """

    name: ClassVar[str] = "model"
    """What results call it: by default, the class's name in lower case."""
    caveat: ClassVar[str] = ""
    """What a comparison should say about it, after its name."""
    interpolates: ClassVar[bool] = True
    """Whether only its vols at the quoted expiries are its own, so that the clock of sessions and events gives those
    between. It is false for a formula in time, whose parameters must give back every price."""
    input_names: ClassVar[frozenset[str]] = frozenset()
    """The names of its own inputs, which a market series cannot take."""
    trains_on_a_cluster: ClassVar[bool] = False
    """Whether a sweep can send its fits to a cluster."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__.lower()

    @classmethod
    def option_names(cls) -> tuple[str, ...]:
        """The options that it reads."""
        return tuple(field.name for field in dataclasses.fields(cls)) if dataclasses.is_dataclass(cls) else ()

    @classmethod
    def with_options(cls, **options: Any) -> Self:  # noqa: ANN401
        """The model with some of its options."""
        return cls(**options)

    def checked(self) -> Self:
        """The model, if its options are sound. Raises `UsageError` for one that is not."""
        return self

    @property
    def learns(self) -> bool:
        """Whether it reads earlier days before it can calibrate."""
        return type(self).train is not Model.train

    @property
    def keeps_learning(self) -> bool:
        """Whether it learns from each day after its training, and from all the underlyings of a pool at once."""
        return False

    @property
    def is_clocked(self) -> bool:
        """Whether the clock of sessions and events carries its vols from one day to the next."""
        return True

    @property
    def since(self) -> dt.date:
        """The first day that it may learn from."""
        return dt.date.min

    def source_in(self, history: History) -> History:
        """What it learns from, to serve the underlying of a history."""
        return history.pooled() if self.keeps_learning else history

    def train(self, history: History, /) -> Fitted:
        """The model fitted to a history, which ends before any day that it will be used on."""
        return self

    def calibrate(self, snapshot: Snapshot, /) -> Surface:
        """The surface of the snapshot's `quotes`. Raises `FitError` if it cannot fit them."""
        raise NotImplementedError(f"{type(self).__name__} defines neither calibrate nor a train that returns a model")

    def save(self, fitted: Any, /) -> object:  # noqa: ANN401
        """What to store of a fitted model: arrays, numbers, text, dates, lists and dicts.

        By default it is the attributes of one that is of the model's own class. A class that defines `save` also
        vouches that its module's code, its options and the history decide what it learns, and so is trained only once.
        """
        return attributes_of(fitted) if isinstance(fitted, type(self)) else fitted

    def load(self, saved: Any, /) -> Fitted:  # noqa: ANN401
        """The fitted model again, from what `save` gave."""
        return _with_attributes(copy.copy(self), saved) if isinstance(saved, dict) else saved

    def training_set(self, history: History, since: dt.date | None, threads: int, *, is_scored: bool) -> TrainingSet:
        """The days of a run from `since` on. One that `is_scored` holds out a validation and a test part."""
        return TrainingSet.by_time(self, history, since, is_scored=is_scored)

    def across(self, axes: Mapping[str, Sequence[Any]], seeds: int) -> "Sequence[Model] | None":
        """Its runs in a sweep over a `Grid`'s axes. None means one for each combination of the options given."""
        return None

    def run_label(self) -> str:
        """The start of its runs' names."""
        return self.name

    def run_key(self) -> object:
        """All that decides what it learns from a history, or None where a change could go unnoticed."""
        kind = type(self)
        if kind.save is Model.save:
            return None
        bases = [base for base in kind.__mro__ if issubclass(base, Model)]
        try:
            code = [inspect.getsource(inspect.getmodule(base) or base) for base in bases]
            return plain.to_bytes([kind.__qualname__, code, attributes_of(self)])
        except (OSError, TypeError):
            return None

    def run_file(self, fitted: Any, /) -> bytes:  # noqa: ANN401
        """The content of the safetensors file that holds it and a fitted model."""
        try:
            return plain.to_bytes({"model": attributes_of(self), "fitted": self.save(fitted)})
        except plain.NotPlain as error:
            raise UsageError(
                f"{self.name} cannot be stored, as it holds a {error}.",
                "Give a subclass of volcli.Model, whose save returns arrays, numbers, text, dates, lists and dicts.",
            ) from None

    @classmethod
    def from_run_file(cls, path: Path, options: dict[str, Any], /) -> tuple[Self, Fitted]:
        """The model and the fitted model in a `run_file`. Raises `ValueError` where it is damaged."""
        stored = plain.from_bytes(path.read_bytes())
        model = _with_attributes(object.__new__(cls), stored["model"])
        return model, model.load(stored["fitted"])


def _with_attributes(model: M, attributes: dict[str, Any]) -> M:
    vars(model).update(attributes)
    return model


ModelLike = str | Model | type[Model]
"""A built-in model's name, or any model's class or instance."""


@dataclass(frozen=True, init=False)
class ModelOptions:
    """Options by name, each for the models that declare it, such as `ModelOptions(arch="12x12", seed=1)`.

    One that is None takes the model's default. The `seed` is also that of whatever the job itself draws.
    """

    seed: int
    """The seed of whatever is drawn at random."""
    named: tuple[tuple[str, object], ...]
    """The other options, in order of their names."""

    def __init__(self, *, seed: int = 0, named: Iterable[tuple[str, object]] = (), **options: object) -> None:
        given = sorted((name, value) for name, value in (dict(named) | options).items() if value is not None)
        vars(self).update(given, seed=seed, named=tuple(given))

    def __bool__(self) -> bool:
        """Whether it changes anything."""
        return bool(self.seed or self.named)


def cells_of(axes: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Each combination of a sweep's options."""
    if not 1 <= (runs := math.prod(map(len, axes.values()))) <= MOST_RUNS:
        raise UsageError(f"That grid has {runs:,} runs.", f"It needs at least one, and the limit is {MOST_RUNS:,}.")
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def days_to_learn_from(history: History, model: str) -> pl.Series:
    """The history's dates, of which a model that learns needs some."""
    if len(dates := history.dates()) < _LEAST_DAYS:
        raise DataError(
            f"{model} learns from earlier days, and needs {_LEAST_DAYS}; there are {len(dates)} up to {history.last}.",
            "Import earlier days, choose a later date, or use a model that needs none, such as mixture.",
        )
    return dates


@contextmanager
def fitting(model: str, snapshot: Snapshot) -> Iterator[None]:
    """A block in which the core's failure to fit becomes a `FitError`."""
    try:
        yield
    except _core.NoFit as error:
        raise failed(model, snapshot, str(error)) from None


def failed(model: str, snapshot: Snapshot, reason: str) -> FitError:
    """The error of a fit that failed."""
    return FitError(f"{model} could not be fitted on {snapshot.date}: {reason}.", "Try another `model`.")
