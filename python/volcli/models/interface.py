"""What every model does: learn from earlier days if it needs to, then turn a day into a surface."""

import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

from volcli import _core
from volcli.core.checks import check_seed, one_of, within
from volcli.core.errors import DataError, FitError
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.network import ACTIVATIONS, parse_arch
from volcli.store.datasets import Dataset

_LEAST_DAYS = 10


class Model(Protocol):
    def calibrate(self, day: Snapshot) -> Surface:
        """Reads only the day's visible quotes, and earlier days. Raises `FitError` if it cannot fit them."""


@dataclass(frozen=True)
class ModelOptions:
    """Whatever is None takes the model's default. Each model reads those that concern it."""

    arch: str | None = None
    act: str | None = None
    factors: int | None = None
    seed: int = 0
    classic: bool = False
    """The nowcasting study's own setting: a 20x20 decoder, with nothing added to its output."""

    def checked(self) -> "ModelOptions":
        parse_arch("1" if self.arch is None else self.arch)
        within("factors", 1 if self.factors is None else self.factors, 1, 64)
        check_seed(self.seed)
        return replace(self, act=self.act and one_of("act", self.act, ACTIVATIONS))


@dataclass(frozen=True)
class History:
    """The days that a model may learn from."""

    dataset: Dataset
    first: dt.date
    last: dt.date
    used_on: dt.date
    """The first day that the model serves. The series that are fresh on it decide what the model reads."""

    def dates(self, model: str) -> list[dt.date]:
        dates = self.dataset.dates(self.first, self.last)
        if len(dates) < _LEAST_DAYS:
            raise DataError(
                f"{model} learns from earlier days, and needs {_LEAST_DAYS}; there are {len(dates)} up to {self.last}.",
                "Import earlier days, choose a later date, or use a model that needs none, such as mixture.",
            )
        return dates


@contextmanager
def fitting(model: str, day: Snapshot) -> Iterator[None]:
    try:
        yield
    except _core.NoFit as error:
        raise failed(model, day, str(error)) from None


def failed(model: str, day: Snapshot, reason: str) -> FitError:
    return FitError(f"{model} could not be fitted on {day.date}: {reason}.", "Try another --model.")
