"""What a run says about itself: fixed when it starts, and once more when it ends."""

import datetime as dt
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from volcli.data.dataset import Dataset
from volcli.data.splits import Split
from volcli.domain.checks import date_range
from volcli.models.mlp.spec import TrainSpec


@dataclass(frozen=True)
class Span:
    """The quotes of one part of a split."""

    quotes: int
    first: str | None
    last: str | None


@dataclass(frozen=True)
class Record:
    dataset: str
    symbol: str | None
    simulated: bool
    fingerprint: str
    """Of the kept quotes from `spec.since` to `spec.until`."""
    spec: TrainSpec
    parts: dict[str, Span]
    inputs: int
    parameters: int
    reads: str
    recipe: dict[str, Any]
    purpose: str
    """The command that made it."""
    started: str

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Record":
        parts = {name: Span(**span) for name, span in stored["parts"].items()}
        fields: dict[str, Any] = {**stored, "spec": TrainSpec(**stored["spec"]).completed(), "parts": parts}
        return cls(**fields)

    @property
    def trained_until(self) -> dt.date:
        """The last day whose quotes shaped the weights or the error bars."""
        return dt.date.fromisoformat(max(self.parts[name].last or "" for name in ("train", "validation")))

    @property
    def is_ensemble(self) -> bool:
        return (self.spec.members or 1) > 1

    def is_of_the_market(self, dataset: Dataset) -> bool:
        return (self.symbol, self.simulated) == (dataset.settings.symbol, dataset.simulated)

    def is_unchanged(self, dataset: Dataset) -> bool:
        """Whether the data set still has the very quotes that the run was split from."""
        return dataset.fingerprint(*date_range(self.spec.since, self.spec.until)) == self.fingerprint


@dataclass(frozen=True)
class Outcome:
    rmse: dict[str, float]
    """For `train` and `validation`."""
    mae: dict[str, float]
    fit_seconds: float
    regions: list[dict[str, Any]]
    """On the validation part."""


def days_of(split: Split, dataset: Dataset) -> pl.DataFrame:
    """For each day, its quotes in each part. Where a day is only partly in the test, `test_rows` says which."""
    days = dataset.counts(split.first, split.last)
    edges = np.concatenate([[0], days["kept"].cum_sum().to_numpy()])
    cuts = {name: np.searchsorted(getattr(split, name), edges) for name in ("train", "validation", "test")}
    days = days.with_columns(**{name: np.diff(cut) for name, cut in cuts.items()})
    rows = split.test if split.name == "random" else split.test[:0]
    day = np.searchsorted(edges, rows, "right") - 1
    by_day = pl.DataFrame({"date": days["date"].gather(day), "test_rows": rows - edges[day].astype(np.int64)})
    days = days.join(by_day.group_by("date").agg("test_rows"), on="date", how="left", maintain_order="left")
    return days.with_columns(pl.col("test_rows").fill_null([]))


def spans_of(days: pl.DataFrame) -> dict[str, Span]:
    def span(name: str) -> Span:
        dates = days.filter(pl.col(name) > 0)["date"].cast(pl.String).to_list() or [None]
        return Span(int(days[name].sum()), dates[0], dates[-1])

    return {name: span(name) for name in ("train", "validation", "test")}
