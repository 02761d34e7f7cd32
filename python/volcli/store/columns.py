"""Files of bare columns of numbers, from which any run of rows is read without decoding the others.

They are safetensors files. A missing number is NaN. A column of exact decimals, as prices are, holds 32-bit counts of a
unit, with the least count for a missing one; the metadata gives the units in one under the column's name.
"""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import polars as pl
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from volcli import _core
from volcli.core.atomic import replacing

RowRanges = list[tuple[int, int]]
"""The starts and ends of some runs of rows."""


def write_columns(path: Path, table: pl.DataFrame) -> None:
    """Writes a table of numbers and flags."""
    arrays, scales = {column.name: column.to_numpy() for column in table}, {}
    for name in table.select(pl.col(pl.Float64)).columns:
        counts = np.empty(len(table), np.int32)
        if scale := _core.to_counts(arrays[name], counts):
            arrays[name], scales[name] = counts, str(scale)
    with replacing(path, SafetensorError) as draft:
        save_file(arrays, draft, scales or None)


def read_columns(path: Path, runs: RowRanges, columns: Collection[str] | None) -> pl.DataFrame:
    """Some rows, with those of the `columns` that the file has, or with all."""
    with safe_open(path, "numpy") as file:
        names = [name for name in file.offset_keys() if columns is None or name in columns]
        return pl.DataFrame({name: _column(file, name, runs) for name in names})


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
