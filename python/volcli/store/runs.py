"""A stored run, for reading. Following a live one and replaying a finished one are the same thing.

A run is the record of one training of the network, epoch by epoch. `store.models` keeps any other fitted model.
"""

import datetime as dt
import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.atomic import discard_folder, replacing
from volcli.core.checks import date_range
from volcli.core.errors import DataError, StoreError
from volcli.features.history import History
from volcli.market.filters import Filters
from volcli.models.fitting import Epoch
from volcli.models.mlp.learning import RECORD_SCHEMA, Learned
from volcli.models.mlp.model import FittedMlp, recipe_from_json
from volcli.models.mlp.recipe import TrainSpec
from volcli.store.home import Format, checked_name, home, is_locked, lock_for
from volcli.store.process import ask_to_stop


@dataclass(frozen=True)
class Span:
    """The quotes of one part of a split."""

    quotes: int
    first: str | None
    last: str | None


@dataclass(frozen=True)
class Record:
    """What a run was trained on, and how."""

    dataset: str
    symbol: str | None
    simulated: bool
    fingerprint: str
    """The digest of the kept quotes from `spec.since` to `spec.until`."""
    spec: TrainSpec
    parts: dict[str, Span]
    inputs: int
    parameters: int
    reads: str
    recipe: dict[str, Any]
    purpose: str
    """The command that made it."""
    started: str
    filters: Filters | None = None
    """The filters that its quotes passed. None, in a run of format 1, means its data set's."""
    pool: list[str] | None = None
    """The underlyings that it learned from, if they are several. It then has no `symbol`."""
    baseline: float | None = None
    """The validation RMSE of the same forecast without the network. Earlier runs have it only in their outcome."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Record":
        parts = {name: Span(**span) for name, span in stored["parts"].items()}
        spec = TrainSpec(**{"optimiser": "adam"} | stored["spec"]).completed()
        fields: dict[str, Any] = {**stored, "spec": spec, "parts": parts}
        if fields.get("filters"):
            fields["filters"] = Filters(**fields["filters"])
        return cls(**fields)

    @property
    def trained_until(self) -> dt.date:
        """The last day whose quotes shaped the weights or the error bars."""
        return dt.date.fromisoformat(max(self.parts[name].last or "" for name in ("train", "validation")))

    @property
    def shown_symbol(self) -> str | None:
        """The underlying to show it on."""
        return self.pool[0] if self.pool else self.symbol

    @property
    def is_ensemble(self) -> bool:
        return (self.spec.members or 1) > 1

    def is_of_the_market(self, history: History) -> bool:
        """Whether it was trained on that underlying."""
        is_among = bool(self.pool) and (history.is_pool or history.symbol in (self.pool or ()))
        return self.simulated == history.simulated and (is_among or (not self.pool and self.symbol == history.symbol))

    def is_unchanged(self, history: History) -> bool:
        """Whether the data set still has the very quotes that the run was split from."""
        history = history.pooled() if self.pool else history
        return history.between(*date_range(self.spec.since, self.spec.until)).quotes_fingerprint() == self.fingerprint


@dataclass(frozen=True)
class RunErrors:
    """How a finished run did, in vol points."""

    rmse: dict[str, float]
    """The errors of `train` and `validation`."""
    mae: dict[str, float]
    fit_seconds: float
    regions: list[dict[str, Any]]
    """The validation errors by region."""
    baselines: dict[str, float] = field(default_factory=dict)
    """The validation errors of `baseline`, which is the same forecast without the network, and of the naive ones."""


RECORD, DAYS, LOG, SNAPSHOTS, MODEL, OUTCOME = (
    "run.json",
    "days.parquet",
    "events.jsonl",
    "snapshots.f32",
    "model.safetensors",
    "outcome.json",
)
PROCESS = "process.json"
_LEARNED, _MOST_LEARNED = "learned_", 4


class Run:
    """A run's folder in the store."""

    def __init__(self, name: str) -> None:
        self.name = checked_name("run", name)
        self.folder = home() / "runs" / self.name
        self.lock = lock_for(f"run-{self.name}")
        self.format = Format(1, f"Run `remove_runs('{self.name}')`, and train it again.")

    @property
    def exists(self) -> bool:
        return (self.folder / RECORD).exists()

    @property
    def is_finished(self) -> bool:
        return (self.folder / OUTCOME).exists()

    @property
    def stamp(self) -> tuple[Path, int]:
        """What changes if another run takes its name."""
        return self.folder, (self.folder / MODEL).stat().st_mtime_ns if (self.folder / MODEL).exists() else 0

    def status(self) -> str:
        """`finished`, `running`, or `dead` if its process ended before it did."""
        if not self.is_finished and is_locked(self.lock):
            return "running"
        return "finished" if self.is_finished else "dead"

    @cached_property
    def record(self) -> Record:
        with self.format.reading(self.folder / RECORD):
            return Record.from_json(self.format.read_json(self.folder / RECORD))

    def outcome(self) -> RunErrors | None:
        with self.format.reading(self.folder / OUTCOME):
            return RunErrors(**self.format.read_json(self.folder / OUTCOME)) if self.is_finished else None

    def baseline(self) -> float | None:
        """The validation RMSE that its network has to beat, which is known from its first epoch on."""
        if self.record.baseline is None and (outcome := self.outcome()):
            return outcome.baselines.get("baseline")
        return self.record.baseline

    def days(self) -> pl.DataFrame:
        return self.format.read_table(self.folder / DAYS)

    def events(self, kind: str) -> list[dict[str, Any]]:
        """The logged events of a kind. The last line of a live log may be incomplete, and is left for next time."""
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

    def snapshot(self, position: int) -> FittedMlp:
        """The model as it was after one of `snapshot_epochs`, without error bars."""
        record, path = self.record, self.folder / SNAPSHOTS
        network = record.spec.network(record.inputs)
        count = network.size * (record.spec.members or 1)
        with self.format.reading(path):
            members = np.fromfile(path, "<f4", count, offset=4 * count * position)
            members = members.reshape(record.spec.members or 1, network.size)
            return FittedMlp(recipe_from_json(record.recipe), network, members)

    def network(self) -> FittedMlp:
        """The network that it trained."""
        if not self.is_finished:
            step = "Wait for it to finish." if self.status() == "running" else self.format.cure
            raise StoreError(f"Run {self.name} is {self.status()}, and has no model.", step)
        with self.format.reading(self.folder / MODEL):
            return FittedMlp.read(self.folder / MODEL, self.format.check)

    def learned(self, model: FittedMlp, history: History, date: dt.date) -> tuple[Learned, pl.DataFrame] | None:
        """The furthest that its model is known to have learned on a history without seeing the date, and its record."""
        for path in sorted(self.folder.glob(f"{_LEARNED}*.npz"), reverse=True):
            # It is only a copy of what the updates give, so a damaged one is passed over.
            with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile):
                until = dt.date.fromisoformat(path.stem.split("_")[1])
                if model.learned and until < date and path == self._learned_path(history, until):
                    with np.load(path) as arrays:
                        record = pl.DataFrame({name: arrays[name] for name in RECORD_SCHEMA}, RECORD_SCHEMA)
                        weights = {name: arrays[name] for name in ("members", "averaged")}
                        state = replace(model.learned, until=until, days=int(arrays["days"]), **weights)
                    return state, record
        return None

    def keep_learned(self, state: Learned, record: pl.DataFrame, history: History) -> None:
        """Stores how far its model has learned on a history, in place of the least recent such copy."""
        columns: dict[str, Any] = {column.name: column.to_numpy() for column in record}
        columns["symbol"] = columns["symbol"].astype(str)
        # A store that cannot be written to still serves.
        with suppress(OSError, StoreError):
            for stale in sorted(self.folder.glob(f"{_LEARNED}*.npz"), key=os.path.getmtime)[: 1 - _MOST_LEARNED]:
                stale.unlink()
            with replacing(self._learned_path(history, state.until)) as draft, draft.open("wb") as file:
                np.savez(file, members=state.members, averaged=state.averaged, days=state.days, **columns)

    def _learned_path(self, history: History, until: dt.date) -> Path:
        return self.folder / f"{_LEARNED}{until}_{history.between(dt.date.min, until).fingerprint()}.npz"

    def stop(self) -> None:
        """Stops its process, which for a run of a sweep is the whole sweep."""
        if self.status() != "running":
            raise StoreError(f"Run {self.name} is {self.status()}, not running.", "See `list_runs()`.")
        ask_to_stop(self.format.read_json(self.folder / PROCESS))

    def remove(self) -> None:
        if self.status() == "running":
            raise StoreError(f"Run {self.name} is still training.", f"Stop it with `stop('{self.name}')`.")
        discard_folder(self.folder)
        self.lock.unlink(missing_ok=True)


RUNS_SCHEMA = {
    **dict.fromkeys(("run", "status", "dataset"), str),
    "simulated": bool,
    **dict.fromkeys(("recipe", "arch", "act", "features", "split"), str),
    **dict.fromkeys(("seed", "parameters", "epoch", "epochs"), int),
    **dict.fromkeys(("train", "validation", "fit_seconds"), float),
    **dict.fromkeys(("purpose", "started", "problem"), str),
}


def run_row(run: Run) -> dict[str, object]:
    """A line of the leaderboard. A run that is not finished shows its last epoch."""
    try:
        record, outcome = run.record, run.outcome()
        row: dict[str, object] = {
            name: getattr(record.spec if hasattr(record.spec, name) else record, name, None) for name in RUNS_SCHEMA
        }
        if outcome:
            row |= outcome.rmse | {
                "status": "finished",
                "epoch": record.spec.epochs,
                "fit_seconds": outcome.fit_seconds,
            }
        else:
            row |= {"status": run.status(), "epoch": 0}
            for last in run.epochs()[-1:]:
                row |= {
                    "epoch": last.number,
                    "train": last.train,
                    "validation": last.validation,
                    "fit_seconds": last.seconds,
                }
    except StoreError as error:
        row = {"status": "damaged", "problem": str(error)}
    return row | {"run": run.name}


def name_prefix(spec: TrainSpec) -> str:
    """The start of the names of a spec's runs."""
    return f"{spec.arch[:30]}-{spec.act}-"


def run_for(spec: TrainSpec, *depends_on: object) -> Run:
    """The run that is named by all that decides it, so that one that is already there need not be trained again."""
    digest = hashlib.sha256(repr((_core.VERSION, _core.Chains.CONTRACT_INPUTS, spec, *depends_on)).encode()).hexdigest()
    return Run(name_prefix(spec) + digest[:10])


def run_names() -> list[str]:
    """The stored runs' names, oldest first."""
    started = {}
    for folder in (home() / "runs").glob("[!.]*"):
        with suppress(FileNotFoundError, NotADirectoryError):
            started[folder.name] = (folder / RECORD).stat().st_mtime_ns
    return sorted(started, key=started.__getitem__)


def all_runs() -> list[Run]:
    return [Run(name) for name in run_names()]


def is_users_own(purpose: str | None) -> bool:
    """Whether the user asked for a run. Commands and the dashboard store the networks that they need as runs too.

    A damaged run has no purpose, and counts: passing over it could silently answer from an older one.
    """
    return purpose in ("train", "sweep", None)


def _purpose(run: Run) -> str | None:
    try:
        return run.record.purpose
    except StoreError:
        return None


def find_run(name: str) -> Run:
    """A run by its name, by the start or the end of it, or `latest`: the last from `train` or `sweep`."""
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
            f"{len(matches)} runs match {name!r}." if matches else f"There is no run {name!r}.", "See `list_runs()`."
        )
    return matches[0]
