"""The writing of a run as it trains. One that fails or is stopped leaves nothing."""

import datetime as dt
import json
import math
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict

import polars as pl

from volcli.core.atomic import append, discard_folder, replacing
from volcli.models.fitting import Epoch
from volcli.store.process import this_process
from volcli.store.run_record import Record, RunErrors
from volcli.store.runs import DAYS, LOG, MODEL, OUTCOME, PROCESS, RECORD, SNAPSHOTS, Run

_MOST_SNAPSHOTS = 100
_MOST_SNAPSHOT_BYTES = 2**24


class RunWriter:
    """The log and the files of a run in training."""

    def __init__(self, run: Run, record: Record) -> None:
        self._run, self._epochs = run, record.epochs or 1
        room = _MOST_SNAPSHOT_BYTES // (4 * (record.parameters or 1) * record.members)
        self._stride = math.ceil(self._epochs / max(1, min(room, _MOST_SNAPSHOTS)))

    def log(self, epochs: list[Epoch]) -> None:
        """Appends epochs. Their snapshots go first, so that a reader never sees an event without its snapshot."""
        kept = {epoch.number: epoch.members for epoch in epochs if (self._epochs - epoch.number) % self._stride == 0}
        append(
            self._run.folder / SNAPSHOTS,
            b"".join(members.astype("<f4").tobytes() for members in kept.values() if members is not None),
        )
        figures = ("number", "train", "validation", "seconds")
        _log(
            self._run,
            (
                {"event": "epoch", **{name: getattr(epoch, name) for name in figures}, "snapshot": epoch.number in kept}
                for epoch in epochs
            ),
        )

    def finish(self, model_file: bytes, outcome: RunErrors) -> None:
        for name in (SNAPSHOTS, LOG):
            append(self._run.folder / name, b"", durable=True)
        with replacing(self._run.folder / MODEL) as draft:
            draft.write_bytes(model_file)
        self._run.format.write_json(self._run.folder / OUTCOME, asdict(outcome))
        (self._run.folder / PROCESS).unlink()


@contextmanager
def writing(run: Run, record: Record, days: pl.DataFrame) -> Iterator[RunWriter]:
    """A writer for a run whose lock the caller holds. What a dead run of the same name left is replaced."""
    shutil.rmtree(run.folder, ignore_errors=True)
    try:
        run.format.write_table(run.folder / DAYS, days)
        append(run.folder / LOG, b"")
        run.format.write_json(run.folder / PROCESS, this_process())
        run.format.write_json(run.folder / RECORD, asdict(record))
        yield RunWriter(run, record)
    finally:
        if run.folder.exists() and not run.is_finished:
            discard_folder(run.folder)


def note_test_scored(run: Run) -> None:
    """Logs a look at the test part."""
    _log(run, [{"event": "test scored", "at": now()}])


def now() -> str:
    return dt.datetime.now(dt.UTC).isoformat(timespec="seconds")


def _log(run: Run, events: Iterable[Mapping[str, object]]) -> None:
    append(run.folder / LOG, "".join(json.dumps(event) + "\n" for event in events).encode())
