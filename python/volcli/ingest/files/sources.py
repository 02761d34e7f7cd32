"""Paths, folders and archives, as the plain files inside them."""

import gzip
import os
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import mkstemp
from typing import IO, Any, Protocol, TypeGuard

import polars as pl

from volcli.core.checks import user_path
from volcli.core.errors import DataError
from volcli.core.watch import Watch

GIB = 2**30
MOST_FILE_BYTES = 32 * GIB
MOST_UNPACKED_RATIO = 200
"""Chains pack about ten to one. An archive that unpacks to far more is a bomb."""
MOST_ARCHIVE_MEMBERS = 50_000

_TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".dat", ".parquet", ".pq", ".json", ".jsonl", ".ndjson", ".gz", ".zip")
_UNREADABLE_ENDINGS = (".xlsx", ".xls", ".ods", ".7z", ".rar", ".tar", ".tgz", ".bz2", ".xz")


STANDARD_INPUT = "-"


class PandasFrame(Protocol):
    """A pandas frame, known by one of its methods since pandas need not be installed."""

    def reset_index(self) -> Any: ...  # noqa: ANN401


Frame = pl.DataFrame | pl.LazyFrame | PandasFrame
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Source = Frame | Paths
"""Where tables come from: a file or a folder, several of those, "-" for standard input, or a frame."""


def is_frame(source: object) -> TypeGuard[Frame]:
    """Whether a source is a polars or pandas frame."""
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or hasattr(source, "reset_index")


@dataclass(frozen=True)
class File:
    path: Path
    name: str
    """As the user knows it. For a packed file, `path` is a temporary copy."""

    @property
    def lasting(self) -> bool:
        return str(self.path) == self.name

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name.replace("\\", "/")).name.split(".")[0]


def find_files(paths: Sequence[Path]) -> list[Path]:
    """Each path that is a file, and every table in each that is a folder, once."""
    found: dict[Path, Path] = {}
    for path in paths:
        if path.is_dir():
            inside = sorted(
                item for item in path.rglob("*") if item.is_file() and _is_table(item.relative_to(path).parts)
            )
            if not inside:
                raise DataError(f"{path} holds no CSV, parquet or JSON files.", "Check the folder.")
        elif path.is_file():
            inside = [path]
        else:
            raise DataError(f"There is no file or folder {path}.", "Check the path.")
        found.update((item.resolve(), item) for item in inside)
    for path in found.values():
        if path.stat().st_size > MOST_FILE_BYTES:
            raise _too_large(str(path), MOST_FILE_BYTES)
    return list(found.values())


def each_file(paths: Any, scratch: Path, watch: Watch | None = None) -> Iterator[File]:  # noqa: ANN401
    """Each plain file that the paths hold. An unpacked copy lasts until the next one is asked for."""
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    found = find_files([user_path(str(path)) for path in given if str(path) != STANDARD_INPUT])
    if STANDARD_INPUT in map(str, given):
        yield from _copy(sys.stdin.buffer, "standard input", MOST_FILE_BYTES, scratch)
    for done, path in enumerate(found):
        if watch:
            watch.report("Reading files", done, len(found))
        yield from unpack(path, scratch)


def unpack(path: Path, scratch: Path) -> Iterator[File]:
    """The file itself, or what it packs. An unpacked copy lasts until the next one is asked for."""
    if path.name.lower().removesuffix(".gz").endswith(_UNREADABLE_ENDINGS):
        raise DataError(f"{path} is a kind of file that volcli does not read.", "Unpack it, or save it as CSV.")
    limit = min(MOST_FILE_BYTES, max(2**26, MOST_UNPACKED_RATIO * path.stat().st_size))
    try:
        if path.suffix.lower() == ".gz":
            with gzip.open(path) as packed:
                yield from _copy(packed, str(path)[:-3], limit, scratch)  # type: ignore[arg-type]
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                for member in _members(archive, path, limit):
                    with archive.open(member) as content:
                        yield from _copy(content, f"{path}/{member.filename}", limit, scratch)
        else:
            yield File(path, str(path))
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise DataError(f"{path} cannot be unpacked: {error}.", "Download it again, or unpack it yourself.") from error


def _members(archive: zipfile.ZipFile, path: Path, limit: int) -> list[zipfile.ZipInfo]:
    members = [item for item in archive.infolist() if not item.is_dir() and _is_table(item.filename.split("/"))]
    if sum(member.file_size for member in members) > limit or len(members) > MOST_ARCHIVE_MEMBERS:
        raise _too_large(f"What {path} packs", limit)
    if not members or any(member.filename.lower().endswith((".gz", ".zip")) for member in members):
        raise DataError(f"{path} holds no tables, or holds further archives.", "Unpack it, and import the folder.")
    return sorted(members, key=lambda member: member.filename)


def _copy(packed: IO[bytes], name: str, limit: int, scratch: Path) -> Iterator[File]:
    descriptor, copy = mkstemp(dir=scratch)
    with open(descriptor, "wb") as plain:  # noqa: PTH123
        while block := packed.read(2**20):
            plain.write(block)
            if plain.tell() > limit:
                raise _too_large(f"{name}, unpacked,", limit)
    yield File(Path(copy), name)
    Path(copy).unlink()


def _is_table(parts: Sequence[str]) -> bool:
    hidden = any(part.startswith((".", "__MACOSX", "~$")) for part in parts if part not in (".", ".."))
    about = parts[-1].lower().startswith(("readme", "license", "licence"))
    return not hidden and not about and parts[-1].lower().endswith(_TABLE_ENDINGS + _UNREADABLE_ENDINGS)


def _too_large(what: str, limit: int) -> DataError:
    return DataError(f"{what} is over the limit of {limit / GIB:.3g} GiB.", "Split it into smaller files, unpacked.")
