"""A stored run, for reading. Following a live one and replaying a finished one are the same thing.

A run is one training of any model that learns: its record, the fitted model, and the log of its epochs if it has any.
"""

import json
import math
import re
import secrets
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from volcli.core.atomic import discard_folder, stamp_of
from volcli.core.errors import DataError, StoreError
from volcli.core.units import Floats32
from volcli.models.fitting import Epoch
from volcli.models.protocol import Fitted, Model
from volcli.models.registry import class_named
from volcli.store.home import Format, checked_name, checksum, home, is_locked, lock_for
from volcli.store.process import ask_to_stop
from volcli.store.run_record import Record, RunErrors

RECORD, DAYS, PROCESS = "run.json", "days.parquet", "process.json"
LOG, SNAPSHOTS = "events.jsonl", "snapshots.f32"
MODEL, OUTCOME = "model.safetensors", "outcome.json"
_LONGEST_LABEL = 40


class Run:
    """A run's folder in the store."""

    def __init__(self, name: str) -> None:
        self.name = checked_name("run", name)
        self.folder = home() / "runs" / self.name
        self.lock = lock_for(f"run-{self.name}")
        self.format = Format(2, f"Run `remove_runs('{self.name}')`, and train it again.")

    @property
    def exists(self) -> bool:
        return (self.folder / RECORD).exists()

    @property
    def is_finished(self) -> bool:
        return (self.folder / OUTCOME).exists()

    @property
    def stamp(self) -> tuple[Path, int]:
        """What changes if another run takes its name."""
        return self.folder, stamp_of(self.folder / MODEL)

    def status(self) -> str:
        """Where it stands: `finished`, `running`, or `dead` if its process ended before it did."""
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
            if finished and (rest or sum(event["event"] == "epoch" for event in events) != self.record.epochs):
                raise ValueError("the log is cut short")
            return [event for event in events if event["event"] == kind]

    def epochs(self) -> list[Epoch]:
        return [
            Epoch(event["number"], event["train"], event["validation"], event["seconds"], None)
            for event in self.events("epoch")
        ]

    def snapshot_epochs(self) -> list[int]:
        return [event["number"] for event in self.events("epoch") if event["snapshot"]]

    def snapshot(self, position: int) -> Floats32:
        """Each member's weights after one of `snapshot_epochs`."""
        shape, path = (self.record.members, self.record.parameters or 0), self.folder / SNAPSHOTS
        count = math.prod(shape)
        with self.format.reading(path):
            return np.fromfile(path, "<f4", count, offset=4 * count * position).reshape(shape)

    def require_finished(self) -> None:
        if not self.is_finished:
            step = "Wait for it to finish." if self.status() == "running" else self.format.cure
            raise StoreError(f"Run {self.name} is {self.status()}, and has no model.", step)

    @property
    def model_class(self) -> type[Model] | None:
        """Its model's class, or None for a user's own that this process has not defined."""
        return class_named(self.record.model, self.record.own_class)

    def load(self, kind: type[Model] | None = None) -> tuple[Model, Fitted]:
        """The model that it trained, and the fitted model. `kind` is the model's class, where the caller has it."""
        self.require_finished()
        if not (kind := kind or self.model_class):
            raise DataError(
                f"Run {self.name} is of the class {self.record.own_class or self.record.model}, which is not defined.",
                "Use the run from Python, after importing that class.",
            )
        with self.format.reading(self.folder / MODEL):
            return kind.from_run_file(self.folder / MODEL, self.record.options)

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


def new_run(model: Model) -> Run:
    """A run of the model with a name that is not taken."""
    return _run_named(model, secrets.token_hex(3))


def run_for(model: Model, *depends_on: object) -> Run | None:
    """The run that is named by all that decides it, so that one that is already there need not be trained again.

    A model that cannot say what decides it has none.
    """
    if (key := model.run_key()) is None:
        return None
    return _run_named(model, checksum(key, *depends_on)[:10])


def _run_named(model: Model, ending: str) -> Run:
    words = re.findall("[A-Za-z0-9]+", model.run_label()[:_LONGEST_LABEL])
    return Run("-".join([*words, ending]))


def run_names() -> list[str]:
    """The stored runs' names, oldest first."""
    started = {folder.name: stamp_of(folder / RECORD) for folder in (home() / "runs").glob("[!.]*")}
    return sorted((name for name in started if started[name]), key=started.__getitem__)


def all_runs() -> list[Run]:
    return [Run(name) for name in run_names()]


def is_users_own(purpose: str | None) -> bool:
    """Whether the user asked for a run. Commands and the dashboard store the models that they need as runs too.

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
    if run.name == "latest":
        matches = list(islice((other for other in reversed(all_runs()) if is_users_own(_purpose(other))), 1))
    else:
        matches = [other for other in all_runs() if other.name.startswith(run.name) or other.name.endswith(run.name)]
    if len(matches) != 1:
        raise DataError(
            f"{len(matches)} runs match {name!r}." if matches else f"There is no run {name!r}.", "See `list_runs()`."
        )
    return matches[0]


RUNS_SCHEMA = {
    **dict.fromkeys(("run", "status", "dataset"), str),
    "simulated": bool,
    **dict.fromkeys(("model", "recipe", "arch", "act", "features", "options", "split"), str),
    **dict.fromkeys(("seed", "parameters", "epoch", "epochs"), int),
    **dict.fromkeys(("train", "validation", "fit_seconds"), float),
    **dict.fromkeys(("purpose", "started", "problem"), str),
}
"""The columns of the list of runs. The model says which of its options fill `recipe` to `options`, and `seed`."""


def run_row(run: Run) -> dict[str, object]:
    """A line of the list of runs. A run that is not finished shows its last epoch."""
    try:
        record, outcome = run.record, run.outcome()
        row = {name: value for name, value in vars(record).items() if name in RUNS_SCHEMA}
        row |= {"options": None, **record.listed}
        if outcome:
            row |= outcome.rmse | {"status": "finished", "epoch": record.epochs, "fit_seconds": outcome.fit_seconds}
        elif epochs := run.epochs():
            last = epochs[-1]
            row |= {"status": run.status(), "epoch": last.number, "fit_seconds": last.seconds}
            row |= {"train": last.train, "validation": last.validation}
        else:
            row |= {"status": run.status(), "epoch": 0}
    except StoreError as error:
        row = {"status": "damaged", "problem": str(error)}
    return row | {"run": run.name}
