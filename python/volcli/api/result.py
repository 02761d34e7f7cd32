"""What all results share."""

import dataclasses
import datetime as dt
import math
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import polars.selectors as cs

from volcli.core.brief import Brief
from volcli.store.datasets import Dataset

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from volcli.analysis.marks import Terms
    from volcli.market.snapshot import Snapshot
    from volcli.store.runs import Run
    from volcli.training.trained import Trained


class Result(Brief):
    """What a command's function returns: a dataclass that has a short repr, pickles, and draws itself."""

    def plot(self, path: Path | str | None = None) -> "Figure":
        """Its charts as a matplotlib figure, which is also saved if a .png or .svg is named. Needs the `plot` extra."""
        # Views are built on results, so they are found by name, and only when one is drawn.
        return resolve_name("volcli.views.notebook:plot")(self, path)


@dataclass(frozen=True)
class FromData(Result):
    """A result that rests on a data set."""

    dataset: str
    """The data set's name."""
    simulated: bool
    """Whether the quotes, or those that the model was trained on, are simulated."""


@dataclass(frozen=True)
class FromSnapshot(FromData):
    """A result that rests on a model's fit of one snapshot."""

    symbol: str | None
    """The underlying, or None where nothing names it."""
    date: dt.date
    """The trading day."""
    time: dt.time
    """The snapshot's time of day, on its venue's clock."""
    instant: dt.datetime
    """The date and time on that clock. An evening session starts the day before its trading day."""
    model: str
    """The model's name."""


@dataclass(frozen=True)
class FromExpiry(FromSnapshot):
    """A result on the contracts of one expiry and root."""

    root: str | None
    """The option root, such as SPXW."""
    expiry: dt.date
    """The day of expiry."""
    exercise: str
    """`american` or `european`."""
    currency: str
    """The currency of prices."""
    multiplier: float | None
    """Units of the underlying in a contract, where that is known."""
    spot: float
    """The underlying's price."""
    forward: float
    """The forward price at expiry."""
    tau: float
    """The time to expiry, in years."""
    rate: float
    """The continuous interest rate to expiry, as a decimal."""


def origin(dataset: Dataset, run: "Run | None" = None) -> dict[str, Any]:
    """The fields of `FromData`. A model trained on simulated quotes makes any result simulated."""
    return {"dataset": dataset.name, "simulated": dataset.simulated or bool(run and run.record.simulated)}


def snapshot_fields(dataset: Dataset, day: "Snapshot", model: "Trained") -> dict[str, Any]:
    """The fields of `FromSnapshot`."""
    instant = day.instant.replace(tzinfo=None)
    moment = {"symbol": day.symbol, "date": day.date, "time": instant.time(), "instant": instant}
    return origin(dataset, model.run) | moment | {"model": model.name}


def expiry_fields(day: "Snapshot", expiry: dt.date, terms: "Terms") -> dict[str, Any]:
    """The fields that `FromExpiry` adds."""
    return {
        "root": terms.root,
        "expiry": expiry,
        "exercise": day.venue.exercise_of(terms.root),
        "currency": day.venue.currency,
        "multiplier": terms.multiplier,
        "spot": day.spot,
        "forward": float(day.carry.forward(terms.tau)),
        "tau": terms.tau,
        "rate": float(day.carry.rate(terms.tau)),
    }


def unlisted() -> Any:  # noqa: ANN401
    """A field that is too large, or not plain enough, for `to_json`."""
    return dataclasses.field(repr=False)


def to_json(value: object) -> Any:  # noqa: ANN401
    """A result as JSON has it: plain values, with null for whatever is not finite."""
    if dataclasses.is_dataclass(value):
        return {field.name: to_json(getattr(value, field.name)) for field in dataclasses.fields(value) if field.repr}
    if isinstance(value, pl.DataFrame):
        return _rows_as_json(value)
    if isinstance(value, np.ndarray | np.generic):
        return to_json(value.tolist())
    if isinstance(value, dict):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, dt.date | dt.time | Path) else value


def _rows_as_json(table: pl.DataFrame) -> list[dict[str, Any]]:
    """A frame's rows. Numbers and text, which are most of a large one, are converted a column at a time."""
    others = table.select(~(cs.numeric() | cs.string() | cs.boolean())).columns
    rows = table.with_columns(pl.when(cs.float().is_finite()).then(cs.float())).to_dicts()
    return [row | {name: to_json(row[name]) for name in others} for row in rows]
