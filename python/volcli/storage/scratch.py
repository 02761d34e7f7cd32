"""Temporary folders on the store's disk, as the system's own is often small or in memory."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from volcli.storage.home import home
from volcli.storage.locks import is_locked, locked

_SECONDS_TO_TAKE_THE_LOCK = 60


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Also clears away the folders of processes that were killed."""
    root = home() / "scratch"
    root.mkdir(parents=True, exist_ok=True)
    for other in root.iterdir():
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > _SECONDS_TO_TAKE_THE_LOCK and not is_locked(other / "lock"):
                shutil.rmtree(other)
    with TemporaryDirectory(dir=root, ignore_cleanup_errors=True) as folder, locked(Path(folder) / "lock"):
        yield Path(folder)
