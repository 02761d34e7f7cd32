"""A table, whatever format it came in."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl
import polars.selectors as cs

from volcli.core.errors import DataError

CHUNK_ROWS = 800_000
SAMPLE_ROWS = 2000
SMALL_ROWS = 10_000
"""The rows under which a table is read just once. In a folder of daily files, each query costs more than its rows."""
OVERFLOW = "overflow"
"""The column of a text file that catches cells beyond the header's."""

_READING_ERRORS = (
    OSError, csv.Error, ValueError, TypeError, RecursionError, pl.exceptions.PolarsError, pl.exceptions.PanicException,
)  # fmt: skip

Knows = Callable[[str], bool]
"""A test of whether a cell is a column name that the caller understands."""


class WrongTable(DataError):
    """A sound file that does not hold the kind of table wanted. In a folder it is passed over by name."""


@dataclass(frozen=True)
class Table:
    """A header and its rows. The columns of `frame` are named "0", "1" and so on, as a header may repeat a name."""

    name: str
    header: list[str]
    frame: pl.LazyFrame
    preamble: list[list[str]] = field(default_factory=list)
    """The cells of the lines above the header."""
    last_line: str = ""
    """The last line of a text file or a sheet, which may be a footer."""
    is_cut_off: bool = False
    """Whether a text file stops inside a row, short of its last cells."""
    metadata: dict[str, str] = field(default_factory=dict)
    is_parquet: bool = False
    known: Sequence[int] = ()
    """The columns of a Parquet file that are likely to be wanted. Others may be of types that cannot be decoded."""
    is_seekable: bool = False
    """Whether any range of rows can be read cheaply, and for as long as the import lasts."""
    stem: str = ""
    """The file's name without its folder and endings, followed by the sheet's if it has several."""
    folder: str = ""
    """The name of the folder that holds the file."""

    @cached_property
    def _samples(self) -> dict[str, pl.Series]:
        return {}

    @cached_property
    def _written(self) -> dict[int, pl.Series]:
        return {}

    @cached_property
    def _head(self) -> pl.DataFrame:
        """The first rows. Parquet reads one column at a time, so a long file has none here."""
        if self.is_parquet and not self.is_small:
            return pl.DataFrame()
        frame = self.frame.select(map(str, self.known)) if self.is_parquet else self.frame
        with reading(self.name):
            return frame.head(SMALL_ROWS).collect()

    @property
    def is_small(self) -> bool:
        return (self.row_count if self.is_parquet else len(self._head)) < SMALL_ROWS

    def sample(self, column: int) -> pl.Series:
        """A column's first cells."""
        if (name := str(column)) in self._head:
            return self._head[name].head(SAMPLE_ROWS)
        if name not in self._samples:
            with reading(self.name):
                self._samples[name] = self.frame.select(name).head(SAMPLE_ROWS).collect().to_series()
        return self._samples[name]

    def written(self, column: int) -> pl.Series:
        """The distinct values in a column's first cells, as text and without blanks."""
        if (cells := self.sample(column)).dtype.is_nested():
            return pl.Series(dtype=pl.String)
        if column not in self._written:
            text = cells.unique(maintain_order=True).cast(pl.String, strict=False).str.strip_chars()
            self._written[column] = text.filter((text != "") & (text != "NaN"))
        return self._written[column]

    @cached_property
    def row_count(self) -> int:
        with reading(self.name):
            return int(self.frame.select(pl.len()).collect().item())

    def require_whole(self) -> None:
        """Refuses a file that is cut off: its last number may have lost digits, and its later rows are gone."""
        if self.is_cut_off:
            raise DataError(
                f"{self.name} ends in the middle of a row, so it looks cut off.",
                "Download or copy it again. If it is whole, end its last line with a line break.",
            )

    def where(self, column: int) -> str:
        """A column as a message names it."""
        return f"Column {self.header[column]!r} of {self.name}"

    def distinct(self, column: int) -> pl.Series:
        """The distinct cells of a whole column."""
        parts = [chunk[str(column)].unique() for chunk in self.chunks([column])]
        return pl.concat(parts).unique().drop_nulls() if parts else pl.Series(dtype=pl.String)

    def chunks(
        self, columns: Sequence[int], only: range | None = None, repetitive: Sequence[int] = ()
    ) -> Iterator[pl.DataFrame]:
        """All the rows, or `only` some, which then come at once."""
        names = [str(column) for column in sorted(set(columns))]
        is_text = OVERFLOW in self.frame.collect_schema()
        for chunk in self._read([*names, OVERFLOW] if is_text else names, only, repetitive):
            if is_text and len(extra := chunk[OVERFLOW].filter(chunk[OVERFLOW].str.strip_chars() != "")):
                raise DataError(
                    f"A row of {self.name} has more cells than the header; the first extra one is {extra[0]!r}.",
                    "Put quotes around values that hold the separator, such as 1,234.5.",
                )
            yield chunk

    def _read(self, names: list[str], only: range | None, repetitive: Sequence[int]) -> Iterator[pl.DataFrame]:
        if self.is_small and all(name in self._head for name in names):
            yield self._head[names].slice(only.start, len(only)) if only else self._head[names]
            return
        wanted = self.frame.select(names)
        if self.is_parquet:
            # Parquet stores repetitive text as a dictionary, so it can come as categories, which are cheap to compare.
            wanted = wanted.with_columns((cs.by_name([*map(str, repetitive)]) & cs.string()).cast(pl.Categorical))
        wanted = wanted.slice(only.start, len(only)) if only else wanted
        with reading(self.name):
            whole = only or (self.is_parquet and self.row_count <= 2 * CHUNK_ROWS)
            yield from [wanted.collect()] if whole else wanted.collect_batches(chunk_size=CHUNK_ROWS)


def plain(name: str) -> str:
    """A column name without case, brackets, spaces or punctuation."""
    # Other letters count only in a name of another script. Beside Latin ones they are units or a garbled mark.
    return re.sub(r"[^a-z0-9]", "", name.lower()) or re.sub(r"[\W_]", "", name.lower())


def any_matches(cells: pl.Series, pattern: str) -> bool:
    """Whether one of a few `written` cells holds the pattern. Polars would compile it anew for every file."""
    return any(map(re.compile(pattern).search, cells.to_list()))


@contextmanager
def reading(name: str, *library_errors: type[Exception]) -> Iterator[None]:
    """A context in which a library's failure to read a file becomes an error that names the file."""
    errors: tuple[type[BaseException], ...] = (*_READING_ERRORS, *library_errors)
    try:
        yield
    except errors as error:
        reason = getattr(error, "strerror", None) or str(error).strip().split("\n")[0][:200]
        raise DataError(f"{name} cannot be read: {reason}.", "Check that the file is whole and readable.") from error
