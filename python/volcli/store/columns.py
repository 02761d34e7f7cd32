"""Files of bare columns of numbers, from which any run of rows is read without decoding the others.

They are safetensors files. A missing number is NaN.

- A column of exact decimals, as prices are, holds counts of a unit, and the metadata gives the units in one under its
  name. They are unsigned 16-bit numbers with the greatest for a missing one, or else signed 32-bit ones with the least.
- A column that is mostly missing, as the vols of quotes in the money are, holds only the numbers that it has. Their
  rows are in another, whose name ends in `.rows`.
"""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import polars as pl
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from volcli import _core
from volcli.core.atomic import replacing
from volcli.core.rows import rows_between
from volcli.core.units import Floats

RowRanges = list[tuple[int, int]]
"""The starts and ends of some runs of rows."""

_ROWS = ".rows"
_MOSTLY = 2 / 3
"""The share of a column that must be missing for a list of the other rows to be worth its room."""
_SAMPLE_ROWS = 1000


def write_columns(path: Path, table: pl.DataFrame) -> None:
    """Writes a table of numbers and flags."""
    arrays, scales = {column.name: column.to_numpy() for column in table}, {}
    for name, numbers in list(arrays.items()):
        if numbers.dtype.kind == "f" and _is_mostly_missing(numbers):
            rows = table[name].is_not_nan().arg_true().to_numpy()
            arrays[name], arrays[name + _ROWS] = numbers[rows], rows
        if numbers.dtype == np.float64 and (counted := _as_counts(arrays[name])):
            arrays[name], scales[name] = counted
    with replacing(path, SafetensorError) as draft:
        save_file(arrays, draft, scales or None)


def _is_mostly_missing(numbers: np.ndarray) -> bool:
    # An odd stride, as calls and puts alternate.
    sample = numbers[:: len(numbers) // _SAMPLE_ROWS | 1]
    return len(sample[np.isnan(sample)]) > _MOSTLY * len(sample)


def _as_counts(numbers: Floats) -> tuple[np.ndarray, str] | None:
    """The narrowest counts that hold the numbers exactly, and their units in one."""
    for counts in (np.empty(len(numbers), np.uint16), np.empty(len(numbers), np.int32)):
        if scale := _core.to_counts(numbers, counts):
            return counts, str(scale)
    return None


def read_columns(path: Path, runs: RowRanges, columns: Collection[str] | None) -> pl.DataFrame:
    """Some rows, with those of the `columns` that the file has, or with all."""
    with safe_open(path, "numpy") as file:
        stored = file.offset_keys()
        names = [name for name in stored if not name.endswith(_ROWS) and (columns is None or name in columns)]
        return pl.DataFrame(
            {name: (_sparse_column if name + _ROWS in stored else _column)(file, name, runs) for name in names}
        )


def _sparse_column(file: safe_open, name: str, runs: RowRanges) -> np.ndarray:
    rows = file.get_tensor(name + _ROWS).astype(np.int64)
    starts, ends = np.array(runs).T
    held_starts, held_ends = rows.searchsorted(starts), rows.searchsorted(ends)
    held = [(start, end) for start, end in zip(held_starts.tolist(), held_ends.tolist(), strict=True) if start < end]
    present = _column(file, name, held or [(0, 0)])
    shifts = np.repeat((ends - starts).cumsum() - ends, held_ends - held_starts)
    numbers = np.full((ends - starts).sum(), np.nan, present.dtype)
    numbers[rows[rows_between(held_starts, held_ends)] + shifts] = present
    return numbers


def _column(file: safe_open, name: str, runs: RowRanges) -> np.ndarray:
    stored = file.get_slice(name)
    if stored.get_shape() == [0]:
        stored = file.get_tensor(name)  # The library refuses to slice an empty column.
    pieces: list[np.ndarray] = [stored[start:end] for start, end in runs]
    numbers = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    if scale := (file.metadata() or {}).get(name):
        counts, numbers = numbers, np.empty(len(numbers))
        _core.from_counts(counts, float(scale), numbers)
    return numbers
