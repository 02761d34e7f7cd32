"""The store's folder: the names that may stand in it, its locks, its scratch space and its versioned files."""

import hashlib
import io
import json
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from platformdirs import user_data_path
from safetensors import SafetensorError

from volcli import _core
from volcli.core.atomic import replacing
from volcli.core.errors import StoreError, UsageError
from volcli.core.machine import refuse_a_fork
from volcli.core.watch import UNWATCHED, Watch

_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,78}[A-Za-z0-9_-])?")
SERIES_FILE, EVENTS_FILE = "market.parquet", "events.parquet"
_SECONDS_TO_TAKE_THE_LOCK = 60


def home() -> Path:
    refuse_a_fork()
    override = os.environ.get("VOLCLI_HOME")
    return Path(override).expanduser().absolute() if override else user_data_path("volcli", appauthor=False)


def checked_name(kind: str, name: str) -> str:
    """The name in lower case, so that it means the same on every file system."""
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} cannot name a {kind}.",
            "Use up to 80 letters, digits, dots, dashes and underscores, starting with a letter or digit.",
        )
    return name.lower()


def checksum(*things: object) -> str:
    """A checksum of some values and tables, and of the release that computes from them."""
    words = [thing.write_csv() if isinstance(thing, pl.DataFrame) else thing for thing in things]
    return hashlib.sha256(repr((_core.VERSION, *words)).encode()).hexdigest()[:20]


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


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder in the store. Those of processes that were killed are cleared away."""
    root = home() / "scratch"
    root.mkdir(parents=True, exist_ok=True)
    for other in root.iterdir():
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > _SECONDS_TO_TAKE_THE_LOCK and not is_locked(other / "lock"):
                shutil.rmtree(other)
    with TemporaryDirectory(dir=root, ignore_cleanup_errors=True) as folder, locked(Path(folder) / "lock"):
        yield Path(folder)


@dataclass(frozen=True)
class Format:
    """A versioned kind of file, with its readers and writers."""

    version: int
    cure: str
    """What to do about a damaged file."""

    def check(self, path: Path, found: int) -> None:
        if found > self.version:
            raise StoreError(
                f"{path} has format {found}, and this volcli reads up to format {self.version}.", "Upgrade volcli."
            )

    @contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        """Turns whatever a damaged file makes a reader raise into an error that names the file."""
        try:
            yield
        except FileNotFoundError as error:
            raise StoreError(f"{path} is missing.", self.cure) from error
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            SafetensorError,
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
        ) as error:
            raise StoreError(f"{path} is damaged.", self.cure) from error

    def write_json(self, path: Path, document: Mapping[str, Any]) -> None:
        with replacing(path) as draft:
            draft.write_text(json.dumps({"format": self.version, **document}, indent=1, default=str), encoding="utf-8")

    def read_json(self, path: Path) -> dict[str, Any]:
        with self.reading(path):
            document: dict[str, Any] = json.loads(path.read_bytes())
            self.check(path, document["format"])
            del document["format"]
        return document

    def write_table(self, path: Path, table: pl.DataFrame, *, bulky: bool = False, group_rows: int = 65_536) -> None:
        """A `bulky` table is not compressed, as its numbers would hardly shrink."""
        # Polars, writing to a disk that fills up, may report no more than "Invalid thrift".
        table.write_parquet(
            content := io.BytesIO(),
            compression="uncompressed" if bulky else "lz4",
            statistics=not bulky,
            row_group_size=group_rows,
            metadata={"format": str(self.version)},
        )
        with replacing(path) as draft:
            draft.write_bytes(content.getbuffer())

    def read_table(self, path: Path) -> pl.DataFrame:
        with self.reading(path):
            content = path.read_bytes()
            self.check(path, int(pl.read_parquet_metadata(content)["format"]))
            return pl.read_parquet(content)
