"""A file opened as a table, whatever its format."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl
import polars.selectors as cs

from volcli.core.errors import DataError
from volcli.ingest.files.records import to_columns
from volcli.ingest.files.sources import GIB, File, Frame

CHUNK_ROWS = 800_000
MOST_JSON_BYTES = GIB // 4
"""JSON is read whole, at about ten times its size in memory."""
MOST_COLUMNS = 1000

_HEAD_CHARACTERS = 2**16
_HEAD_LINES = 60
_OVERFLOW = "overflow"

Knows = Callable[[str], bool]
"""Whether a cell is a column name that the caller understands."""


@dataclass(frozen=True)
class Table:
    """The columns of `frame` are named "0", "1" and so on, because a header may repeat a name."""

    name: str
    header: list[str]
    frame: pl.LazyFrame
    preamble: list[list[str]] = field(default_factory=list)
    """The cells of the lines above the header."""
    metadata: dict[str, str] = field(default_factory=dict)
    is_parquet: bool = False
    is_seekable: bool = False
    """Whether any range of rows can be read cheaply, and for as long as the import lasts."""
    stem: str = ""
    """The file's name without its folder and endings."""

    def sample(self, column: int) -> pl.Series:
        with _reading(self.name):
            return self.frame.select(str(column)).head(2000).collect().to_series()

    @cached_property
    def row_count(self) -> int:
        with _reading(self.name):
            return int(self.frame.select(pl.len()).collect().item())

    def where(self, column: int) -> str:
        return f"Column {self.header[column]!r} of {self.name}"

    def distinct(self, column: int) -> pl.Series:
        parts = [chunk[str(column)].unique() for chunk in self.chunks([column])]
        return pl.concat(parts).unique().drop_nulls() if parts else pl.Series(dtype=pl.String)

    def chunks(
        self, columns: Sequence[int], only: range | None = None, repetitive: Sequence[int] = ()
    ) -> Iterator[pl.DataFrame]:
        """All the rows, or `only` some, which then come at once.

        Parquet stores `repetitive` text as a dictionary, so it comes as categories, which are far cheaper to compare.
        """
        checked = _OVERFLOW in self.frame.collect_schema()
        wanted = self.frame.select(*map(str, sorted(set(columns))), *[_OVERFLOW] * checked)
        if self.is_parquet:
            wanted = wanted.with_columns((cs.by_name([*map(str, repetitive)]) & cs.string()).cast(pl.Categorical))
        wanted = wanted.slice(only.start, len(only)) if only else wanted
        with _reading(self.name):
            whole = only or (self.is_parquet and self.row_count <= 2 * CHUNK_ROWS)
            for chunk in [wanted.collect()] if whole else wanted.collect_batches(chunk_size=CHUNK_ROWS):
                if checked and len(extra := chunk.filter(pl.col(_OVERFLOW).str.strip_chars() != "")):
                    raise DataError(
                        f"A row of {self.name} has more cells than the header; the first extra one is "
                        f"{extra[_OVERFLOW][0]!r}.",
                        "Put quotes around values that hold the separator, such as 1,234.5.",
                    )
                yield chunk


def plain(name: str) -> str:
    """A column name without case, brackets, spaces or punctuation."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def frame_as_table(frame: Frame) -> Table:
    """A polars or pandas frame as a table. A pandas index counts as columns."""
    with _reading("The frame"):
        if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
            frame = pl.from_pandas(frame.reset_index())
        return Table("The frame", *_numbered(frame.lazy()))


def open_table(file: File, knows: Knows) -> Table:
    """The table in a file, whose first bytes tell its format."""
    return replace(_open(file, knows), stem=file.stem)


def _open(file: File, knows: Knows) -> Table:
    with _reading(file.name):
        with file.path.open("rb") as content:
            start = content.read(256)
        if start.startswith(b"PAR1"):
            return _open_parquet(file)
        if re.match(rb"(\xef\xbb\xbf)?\s*(\{|\[\s*[{\]])", start):
            return _open_json(file)
        return _open_text(file, knows)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        csv.Error,
        ValueError,
        TypeError,
        RecursionError,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        reason = getattr(error, "strerror", None) or str(error).strip().split("\n")[0][:200]
        raise DataError(f"{name} cannot be read: {reason}.", "Check that the file is whole and readable.") from error


def _numbered(frame: pl.LazyFrame) -> tuple[list[str], pl.LazyFrame]:
    header = frame.collect_schema().names()
    return header, frame.rename({name: str(index) for index, name in enumerate(header)})


def _open_parquet(file: File) -> Table:
    header, frame = _numbered(pl.scan_parquet(file.path, glob=False, hive_partitioning=False))
    with file.path.open("rb") as content:
        return Table(
            file.name,
            header,
            frame,
            metadata=pl.read_parquet_metadata(content),
            is_parquet=True,
            is_seekable=file.lasting,
        )


def _open_json(file: File) -> Table:
    if file.path.stat().st_size > MOST_JSON_BYTES:
        raise DataError(f"{file.name} is over the limit of 256 MiB for JSON.", "Split it, or save it as CSV.")
    content = file.path.read_bytes()
    one_a_line = file.name.lower().endswith((".jsonl", ".ndjson"))
    document = (
        [json.loads(line) for line in content.splitlines() if line.strip()] if one_a_line else json.loads(content)
    )
    if not (columns := to_columns(document, MOST_COLUMNS)):
        raise DataError(f"{file.name} holds no list of records.", "Check that it is a chain and not an error reply.")
    return Table(file.name, *_numbered(pl.LazyFrame(columns, dict.fromkeys(columns, pl.String))))


def _open_text(file: File, knows: Knows) -> Table:
    with file.path.open(encoding="utf-8-sig", errors="replace") as text:
        lines = text.read(_HEAD_CHARACTERS).split("\n")[:_HEAD_LINES]
        line_end = "\r" if text.newlines == "\r" else "\n"
    if "\0" in lines[0]:
        raise DataError(f"{file.name} is not UTF-8 text.", "Save it as CSV in UTF-8.")
    splits = {separator: [_cells(line, separator) for line in lines] for separator in ",;\t|"}

    def merit(candidate: tuple[str, int]) -> tuple[int, int, int]:
        cells = splits[candidate[0]][candidate[1]]
        return sum(map(knows, cells)), sum(map(bool, cells)), -candidate[1]

    separator, position = max(((separator, row) for separator in splits for row in range(len(lines))), key=merit)
    header = splits[separator][position]
    if not 2 <= len(header) <= MOST_COLUMNS:
        raise DataError(
            f"{file.name} holds no table with a header.",
            "Give a CSV (with commas, semicolons, tabs or bars), parquet or JSON file.",
        )
    frame = pl.scan_csv(
        file.path,
        glob=False,
        has_header=False,
        skip_lines=position + 1,
        separator=separator,
        eol_char=line_end,
        encoding="utf8-lossy",
        schema=dict.fromkeys([*map(str, range(len(header))), _OVERFLOW], pl.String),
        truncate_ragged_lines=True,
        missing_columns="insert",
        raise_if_empty=False,
    )
    return Table(file.name, header, frame, preamble=splits[separator][:position])


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
