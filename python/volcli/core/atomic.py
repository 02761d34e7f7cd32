"""Writes that either happen whole or not at all."""

import errno
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from volcli.core.errors import StoreError

HIDDEN = f".{'[0-9a-f]' * 8}-*"
"""The pattern of the names of drafts and of discarded folders, which a process that is killed leaves behind."""


def _hidden(path: Path) -> Path:
    return path.with_name(f".{secrets.token_hex(4)}-{path.name[-80:]}")


@contextmanager
def replacing(path: Path, write_error: type[Exception] = OSError) -> Iterator[Path]:
    """Yields a path to write. It takes the place of `path` only once it is whole and on the disk.

    `write_error` is what else the writer raises on a full disk.
    """
    # Renaming onto a link would cut it, and leave the file that it points to stale.
    path = path.resolve()
    draft = _hidden(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        if path.exists():
            shutil.copymode(path, draft)
        mode = draft.stat().st_mode
        yield draft
        draft.chmod(mode)  # A writer may have put a private file of its own in the draft's place.
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
        _sync_folder(path.parent)
    except (OSError, write_error) as error:
        raise cannot_write(path, error) from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def append(path: Path, content: bytes, *, durable: bool = False) -> None:
    """Adds all of `content` to a file, or on a full disk none of it."""
    try:
        with path.open("ab", buffering=0) as file:
            size = file.tell()
            if file.write(content) != len(content):
                file.truncate(size)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if durable:
                os.fsync(file.fileno())
    except OSError as error:
        raise cannot_write(path, error) from error


def stamp_of(path: Path) -> int:
    """A number that changes whenever a file is replaced. It is 0 where there is none."""
    try:
        return path.stat().st_mtime_ns
    except (FileNotFoundError, NotADirectoryError):
        return 0


def cannot_write(path: Path, error: Exception) -> StoreError:
    """The error of a write that failed."""
    # Libraries in Rust wrap the system's error in words of their own, which read as if the file were damaged.
    wrapped = re.search(r"([^:]+) \(os error \d+\)", str(error))
    reason = getattr(error, "strerror", None) or (wrapped[1].strip() if wrapped else str(error).splitlines()[0])
    return StoreError(
        f"Could not write {path}: {reason}.",
        "Free some space or check the folder's permissions, then try again. Nothing stored before was changed.",
    )


def discard_folder(folder: Path) -> None:
    """Moves a folder out of sight in one step, and then deletes it, with any that a killed process left beside it."""
    folder.rename(_hidden(folder))
    for discarded in folder.parent.glob(HIDDEN):
        shutil.rmtree(discarded, ignore_errors=True)


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
