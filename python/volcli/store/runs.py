"""A stored run, for reading. Following a live one and replaying a finished one are the same thing."""

import datetime as dt
import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from volcli.core.atomic import discard_folder
from volcli.core.checks import date_range
from volcli.core.errors import DataError, StoreError
from volcli.features.splits import Split
from volcli.models.fitting import Epoch
from volcli.models.mlp.model import Mlp
from volcli.models.mlp.spec import TrainSpec
from volcli.store.datasets import Dataset
from volcli.store.home import Format, checked_name, home, is_locked, lock_for
from volcli.store.model_file import read_model, recipe_from_json
from volcli.store.process import ask_to_stop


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
        return (self.symbol, self.simulated) == (dataset.symbol, dataset.simulated)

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


RECORD, DAYS, LOG, SNAPSHOTS, MODEL, OUTCOME = (
    "run.json",
    "days.parquet",
    "events.jsonl",
    "snapshots.f32",
    "model.safetensors",
    "outcome.json",
)
PROCESS = "process.json"


class Run:
    def __init__(self, name: str) -> None:
        self.name = checked_name("run", name)
        self.folder = home() / "runs" / self.name
        self.lock = lock_for(f"run-{self.name}")
        self.format = Format(1, f"Run `volcli runs remove {self.name}`, and train it again.")

    @property
    def exists(self) -> bool:
        return (self.folder / RECORD).exists()

    @property
    def is_finished(self) -> bool:
        return (self.folder / OUTCOME).exists()

    def status(self) -> str:
        """`finished`, `running`, or `dead` if its process ended before it did."""
        if not self.is_finished and is_locked(self.lock):
            return "running"
        return "finished" if self.is_finished else "dead"

    @cached_property
    def record(self) -> Record:
        with self.format.reading(self.folder / RECORD):
            return Record.from_json(self.format.read_json(self.folder / RECORD))

    def outcome(self) -> Outcome | None:
        with self.format.reading(self.folder / OUTCOME):
            return Outcome(**self.format.read_json(self.folder / OUTCOME)) if self.is_finished else None

    def days(self) -> pl.DataFrame:
        return self.format.read_table(self.folder / DAYS)

    def events(self, kind: str) -> list[dict[str, Any]]:
        """The last line of a log that is being written may be incomplete, and is left for next time."""
        finished, path = self.is_finished, self.folder / LOG
        with self.format.reading(path):
            *lines, rest = path.read_bytes().split(b"\n")
            events: list[dict[str, Any]] = json.loads(b"[" + b",".join(lines) + b"]")
            if finished and (rest or sum(event["event"] == "epoch" for event in events) != self.record.spec.epochs):
                raise ValueError("the log is cut short")
            return [event for event in events if event["event"] == kind]

    def epochs(self) -> list[Epoch]:
        return [
            Epoch(event["number"], event["train"], event["validation"], event["seconds"], None)
            for event in self.events("epoch")
        ]

    def snapshot_epochs(self) -> list[int]:
        return [event["number"] for event in self.events("epoch") if event["snapshot"]]

    def snapshot(self, position: int) -> Mlp:
        """The model as it was after one of `snapshot_epochs`, without error bars."""
        record, path = self.record, self.folder / SNAPSHOTS
        network = record.spec.network(record.inputs)
        count = network.size * (record.spec.members or 1)
        with self.format.reading(path):
            members = np.fromfile(path, "<f4", count, offset=4 * count * position)
            members = members.reshape(record.spec.members or 1, network.size)
            return Mlp(recipe_from_json(record.recipe), network, members)

    def model(self) -> Mlp:
        if not self.is_finished:
            step = "Wait for it to finish." if self.status() == "running" else self.format.cure
            raise StoreError(f"Run {self.name} is {self.status()}, and has no model.", step)
        return read_model(self.folder / MODEL, self.format)

    def stop(self) -> None:
        """Stops its process, which for a run of a sweep is the whole sweep."""
        if self.status() != "running":
            raise StoreError(f"Run {self.name} is {self.status()}, not running.", "See `volcli runs`.")
        ask_to_stop(self.format.read_json(self.folder / PROCESS))

    def remove(self) -> None:
        if self.status() == "running":
            raise StoreError(f"Run {self.name} is still training.", f"Stop it with `volcli runs stop {self.name}`.")
        discard_folder(self.folder)
        self.lock.unlink(missing_ok=True)


def run_names() -> list[str]:
    """Oldest first."""
    started = {}
    for folder in (home() / "runs").glob("[!.]*"):
        with suppress(FileNotFoundError, NotADirectoryError):
            started[folder.name] = (folder / RECORD).stat().st_mtime_ns
    return sorted(started, key=started.__getitem__)


def all_runs() -> list[Run]:
    return [Run(name) for name in run_names()]


def is_users_own(purpose: str | None) -> bool:
    """Other commands and the dashboard's surface view store the models that they need as runs too.

    A damaged run has no purpose, and counts: passing over it could silently answer from an older one.
    """
    return purpose in ("train", "sweep", None)


def _purpose(run: Run) -> str | None:
    try:
        return run.record.purpose
    except StoreError:
        return None


def find_run(name: str) -> Run:
    """By its name, by the start or the end of it, or `latest`: the last from `train` or `sweep`."""
    if (run := Run(name)).exists:
        return run
    runs = all_runs()
    matches = (
        list(islice((other for other in reversed(runs) if is_users_own(_purpose(other))), 1))
        if run.name == "latest"
        else [other for other in runs if other.name.startswith(run.name) or other.name.endswith(run.name)]
    )
    if len(matches) != 1:
        raise DataError(
            f"{len(matches)} runs match {name!r}." if matches else f"There is no run {name!r}.", "See `volcli runs`."
        )
    return matches[0]
