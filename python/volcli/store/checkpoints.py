"""Checkpoints: what a run's model has learned from the days after its training."""

import datetime as dt
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from volcli.core.atomic import replacing
from volcli.core.errors import StoreError
from volcli.features.history import History

_CHECKPOINTS, _MOST_CHECKPOINTS = "learned_*.npz", 4


@dataclass(frozen=True)
class StoredCheckpoints:
    """The states of a run's model after it has learned from later days, each named by its last day and history.

    They are copies of what learning gives.
    """

    folder: Path

    def latest(self, history: History, date: dt.date) -> tuple[dt.date, dict[str, Any]] | None:
        """The last day before the date that has a checkpoint on this history, and its arrays."""
        for path in sorted(self.folder.glob(_CHECKPOINTS), reverse=True):
            # A damaged one is passed over, and learned again.
            with suppress(OSError, ValueError, EOFError, BadZipFile):
                until = dt.date.fromisoformat(path.stem.split("_")[1])
                if until < date and path == self._path(history, until):
                    with np.load(path) as arrays:
                        return until, dict(arrays)
        return None

    def keep(self, history: History, until: dt.date, arrays: dict[str, Any]) -> None:
        """Stores the state after a day, in place of the least recent checkpoint."""
        # A store that cannot be written to still serves.
        with suppress(OSError, StoreError):
            for stale in sorted(self.folder.glob(_CHECKPOINTS), key=os.path.getmtime)[: 1 - _MOST_CHECKPOINTS]:
                stale.unlink()
            with replacing(self._path(history, until)) as draft, draft.open("wb") as file:
                np.savez(file, **arrays)

    def _path(self, history: History, until: dt.date) -> Path:
        return self.folder / f"learned_{until}_{history.between(dt.date.min, until).fingerprint()}.npz"
