"""The model protocol: `model.train(history)` gives a fitted model, whose `calibrate(snapshot)` gives a surface."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

import polars as pl

from volcli import _core
from volcli.core.checks import check_seed, one_of, within
from volcli.core.errors import DataError, FitError
from volcli.features.history import History
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.network import ACTIVATIONS, parse_arch

_LEAST_DAYS = 10


class Fitted(Protocol):
    """A model that has learned what it needs.

    One that also reads the days just before a snapshot has a method `following(history)`. It is called before each
    calibration with what is known on that day without its quotes, and returns the fitted model to calibrate.
    """

    def calibrate(self, snapshot: Snapshot, /) -> Surface:
        """The surface of the snapshot's `quotes`. Raises `FitError` if it cannot fit them."""


class Model:
    """The base of every model. One that learns nothing defines `calibrate`, and one that learns defines `train`.

    Its options are its dataclass fields. Those named as in `ModelOptions`, and `threads` and `watch`, are filled in
    from the call that is given the class.
    """

    name: ClassVar[str] = "model"
    """What results call it: by default, the class's name in lower case."""
    caveat: ClassVar[str] = ""
    """What a comparison should say about it, after its name."""
    is_clocked: ClassVar[bool] = False
    """Whether the clock of sessions and events carries its vols between expiries, unless it is set to be `classic`."""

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

    @property
    def learns(self) -> bool:
        """Whether it reads earlier days before it can calibrate."""
        return type(self).train is not Model.train

    def train(self, history: History, /) -> Fitted:
        """The model fitted to a history, which ends before any day that it will be used on."""
        return self

    def calibrate(self, snapshot: Snapshot, /) -> Surface:
        """The surface of the snapshot's `quotes`. Raises `FitError` if it cannot fit them."""
        raise NotImplementedError(f"{type(self).__name__} defines neither calibrate nor a train that returns a model")

    def save(self, fitted: Any, /) -> object:  # noqa: ANN401
        """What to store of a fitted model: arrays, numbers, text, dates, lists and dicts. None stores nothing."""
        return None

    def load(self, saved: Any, /) -> Fitted:  # noqa: ANN401
        """The fitted model again, from what `save` gave."""
        return saved


ModelLike = str | Model | type[Model]
"""A built-in model's name, or any model's class or instance."""


@dataclass(frozen=True)
class ModelOptions:
    """Options for the models that declare them. Whatever is None takes the model's default."""

    arch: str | None = None
    act: str | None = None
    factors: int | None = None
    seed: int = 0
    classic: bool = False
    """The nowcasting study's own setting: a 20x20 decoder, with nothing added to its output."""

    def given(self) -> dict[str, Any]:
        """The options that are set, checked."""
        parse_arch("1" if self.arch is None else self.arch)
        within("factors", 1 if self.factors is None else self.factors, 1, 64)
        check_seed(self.seed)
        checked = replace(self, act=self.act and one_of("act", self.act, ACTIVATIONS))
        return {name: value for name, value in vars(checked).items() if value}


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
