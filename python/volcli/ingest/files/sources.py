"""Paths, folders, archives and standard input, as the plain files inside them."""

import bz2
import gzip
import lzma
import os
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from tempfile import mkstemp
from typing import IO, Any, Protocol

import polars as pl

from volcli.core.checks import user_path
from volcli.core.errors import DataError
from volcli.core.watch import UNWATCHED, Watch

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

GIB = 2**30
MOST_FILE_BYTES = 32 * GIB
"""The bytes of a file, also once it is unpacked."""
MOST_UNPACKED_RATIO = 200
"""An archive's unpacked size over its own. Chains pack about ten to one, so far more is a bomb."""
MOST_ARCHIVE_MEMBERS = 50_000
"""The files in an archive."""
STANDARD_INPUT = "-"

_DEEPEST_PACKING = 3
_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
)
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_COMPRESSED = "gz|bz2|xz|zst|zstd"
_ENDINGS = re.compile(
    rf"(\.(csv|tsv|txt|dat|parquet|pq|json|jsonl|ndjson|feather|arrow|arrows|ipc|xls[xmb]?|ods|zip|tar|tgz|{_COMPRESSED}))+$",
    re.IGNORECASE,
)
"""The endings of the files that are read, in a folder or an archive."""


class PandasFrame(Protocol):
    """A pandas frame, known by one of its methods since pandas need not be installed."""

    @property
    def reset_index(self) -> Callable[..., Any]: ...


Frame = pl.DataFrame | pl.LazyFrame | PandasFrame
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class File:
    """A file to read."""

    path: Path
    name: str
    """The name that the user knows it by."""
    is_copy: bool = False
    """Whether `path` is a temporary copy, as of a packed file."""
    was_found: bool = False
    """Whether it was found in a folder or an archive, and not named by the user."""

    @property
    def folders(self) -> tuple[str, ...]:
        """The names of the folders on the way to it."""
        return PurePosixPath(self.name.replace("\\", "/")).parts[:-1]

    @property
    def stem(self) -> str:
        """Its name without the folders and the endings."""
        return _ENDINGS.sub("", PurePosixPath(self.name.replace("\\", "/")).name)

    def start(self) -> bytes:
        """Its first bytes, which tell its format."""
        try:
            with self.path.open("rb") as content:
                return content.read(512)
        except OSError as error:
            raise DataError(f"{self.name} cannot be read: {error.strerror}.", "Check its permissions.") from error

    def discard(self) -> None:
        """Deletes it if it is a copy."""
        if self.is_copy:
            self.path.unlink(missing_ok=True)


Source = Frame | Paths | File
"""Where tables come from: a file or a folder, several of those, "-" for standard input, or a frame."""


@dataclass
class Unpacker:
    """The way from paths to plain files. Copies are made in `scratch`, and last until they are discarded."""

    scratch: Path
    watch: Watch = UNWATCHED
    passed_over: list[str] = field(default_factory=list)
    """The names of the files in folders and archives that are not read."""

    def listed(self, paths: Paths) -> list[File]:
        """Each file that the paths name or hold, still packed."""
        given = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        if not given:
            raise DataError("No files were given.", "Name at least one file or folder.")
        found = _find([user_path(path) for path in given if path != STANDARD_INPUT], self.passed_over)
        if STANDARD_INPUT in given:
            found.append(self._copy(sys.stdin.buffer, "standard input", MOST_FILE_BYTES))
        return found

    def files(self, paths: Paths | File) -> Iterator[File]:
        """Each plain file that the paths hold."""
        found = [paths] if isinstance(paths, File) else self.listed(paths)
        for done, file in enumerate(found):
            self.watch.report("Reading files", done, len(found))
            limit = min(MOST_FILE_BYTES, max(2**26, MOST_UNPACKED_RATIO * file.path.stat().st_size))
            yield from self._unpacked(file, limit, 0)

    def _unpacked(self, file: File, limit: int, depth: int) -> Iterator[File]:
        try:
            if (contents := self._contents(file, limit)) is None:
                yield file
                return
            if depth == _DEEPEST_PACKING:
                raise DataError(f"{file.name} is an archive deep inside archives.", "Unpack it, and import the folder.")
            for inner in contents:
                yield from self._unpacked(inner, limit, depth + 1)
        except _DAMAGE as error:
            reason = str(error).split("\n")[0].rstrip(".:")
            raise DataError(
                f"{file.name} cannot be unpacked: {reason}.", "Download it again, or unpack it yourself."
            ) from error
        file.discard()

    def _contents(self, file: File, limit: int) -> Iterator[File] | None:
        """Copies of what a file packs, or None if it is a plain file."""
        start = file.start()
        for signature, decompress in _DECOMPRESSORS.items():
            if start.startswith(signature):
                with decompress(file.path) as packed:
                    copy = self._copy(packed, re.sub(rf"(?i)\.({_COMPRESSED})$", "", file.name), limit)
                return iter([replace(copy, was_found=file.was_found)])
        if start[257:262] == b"ustar":
            return self._in_tar(file, limit)
        if start.startswith((b"PK\3\4", b"PK\5\6")):
            with zipfile.ZipFile(file.path) as archive:
                return None if _WORKBOOK_PARTS & set(archive.namelist()) else self._in_zip(file, limit)
        return None

    def _in_zip(self, file: File, limit: int) -> Iterator[File]:
        with zipfile.ZipFile(file.path) as archive:
            sizes = {item.filename: item.file_size for item in archive.infolist() if not item.is_dir()}
            yield from self._members(file, sizes, archive.open, limit)

    def _in_tar(self, file: File, limit: int) -> Iterator[File]:
        with tarfile.open(file.path) as archive:
            sizes = {item.name: item.size for item in archive if item.isfile()}
            yield from self._members(file, sizes, archive.extractfile, limit)

    def _members(self, file: File, sizes: dict[str, int], extract: Callable[[str], Any], limit: int) -> Iterator[File]:
        tables = _tables_among(file.name, list(sizes), self.passed_over)
        if sum(sizes[name] for name in tables) > limit or len(tables) > MOST_ARCHIVE_MEMBERS:
            raise _too_large(f"What {file.name} packs", limit)
        for name in tables:
            with extract(name) as content:
                copy = self._copy(content, f"{file.name}/{name}", limit)
            yield replace(copy, was_found=True)

    def _copy(self, content: IO[bytes], name: str, limit: int) -> File:
        descriptor, copy = mkstemp(dir=self.scratch)
        with os.fdopen(descriptor, "wb") as plain:
            while block := content.read(2**20):
                self.watch.check()
                plain.write(block)
                if plain.tell() > limit:
                    raise _too_large(f"{name}, unpacked,", limit)
        return File(Path(copy), name, is_copy=True)


def are_files(source: Source) -> bool:
    """Whether the source is files and folders, which another process can read too."""
    paths = [source] if isinstance(source, str | os.PathLike) else source
    return isinstance(paths, Sequence) and STANDARD_INPUT not in map(str, paths)


def find_files(paths: Sequence[Path]) -> list[Path]:
    """Each path that is a file, and every table in each that is a folder, once."""
    return [file.path for file in _find(paths, [])]


def _find(paths: Sequence[Path], passed_over: list[str]) -> list[File]:
    found: dict[Path, File] = {}
    for path in paths:
        if path.is_dir():
            names = [item.relative_to(path).as_posix() for item in path.rglob("*") if item.is_file()]
            for name in _tables_among(str(path), names, passed_over):
                found.setdefault((path / name).resolve(), File(path / name, str(path / name), was_found=True))
        elif path.is_file():
            found[path.resolve()] = File(path, str(path))
        else:
            raise DataError(f"There is no file or folder {path}.", "Check the path.")
    for file in found.values():
        if file.path.stat().st_size > MOST_FILE_BYTES:
            raise _too_large(file.name, MOST_FILE_BYTES)
    return list(found.values())


def _tables_among(holder: str, names: list[str], passed_over: list[str]) -> list[str]:
    """The files of a folder or an archive that may be tables, in order. The others join `passed_over`."""
    tables, others = [], set()
    for name in sorted(names):
        if hidden := re.match(r"(.*?/)??(\.[^./]|__MACOSX|~\$)[^/]*", name):
            others.add(hidden[0])
        elif _ENDINGS.search(name) and not re.search(r"(?i)(^|/)(readme|licen[sc]e)[^/]*$", name):
            tables.append(name)
        else:
            others.add(name)
    if not tables:
        holds = f"only {', '.join(sorted(others)[:8])}" if others else "nothing"
        raise DataError(
            f"{holder} holds no CSV, parquet, Arrow, JSON or workbook files, but {holds}.",
            "Check the folder, or name each file.",
        )
    passed_over += [f"{holder}/{name}" for name in sorted(others)]
    return tables


def _too_large(what: str, limit: int) -> DataError:
    return DataError(f"{what} is over the limit of {limit / GIB:.3g} GiB.", "Split it into smaller files, unpacked.")
