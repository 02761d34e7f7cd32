"""The states of a run's model after it has learned from later days. They are copies of what learning gives."""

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

_PATTERN, _MOST_KEPT = "learned_*.npz", 4


@dataclass(frozen=True)
class StoredCheckpoints:
    """The checkpoints in a run's folder, each named by its last day and the history up to it."""

    folder: Path

    def latest(self, history: History, date: dt.date) -> tuple[dt.date, dict[str, Any]] | None:
        """The last day before the date that has a checkpoint on this history, and its arrays."""
        for path in sorted(self.folder.glob(_PATTERN), reverse=True):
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
            for stale in sorted(self.folder.glob(_PATTERN), key=os.path.getmtime)[: 1 - _MOST_KEPT]:
                stale.unlink()
            with replacing(self._path(history, until)) as draft, draft.open("wb") as file:
                np.savez(file, **arrays)

    def _path(self, history: History, until: dt.date) -> Path:
        return self.folder / f"learned_{until}_{history.between(dt.date.min, until).fingerprint()}.npz"
