"""Locks between processes. The system releases them when their holder dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from volcli.domain.watch import UNWATCHED, Watch
from volcli.storage.home import home


def lock_for(name: str) -> Path:
    return home() / "locks" / f"{name}.lock"


@contextmanager
def locked(path: Path, watch: Watch = UNWATCHED) -> Iterator[None]:
    """Holds the lock, after waiting for as long as another process has it."""
    from filelock import FileLock, Timeout  # Loads asyncio, which commands that only read need not wait for.

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, thread_local=False)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.2)
        except Timeout:
            watch.report("Waiting for another volcli to finish writing")
    try:
        yield
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    from filelock import FileLock, Timeout

    try:
        # Long enough for another reader's probe to pass.
        with FileLock(path).acquire(timeout=0.01, poll_interval=0.005):
            return False
    except Timeout:
        return True
