"""Wide rows, with a call and a put each, as one row for each quote."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from volcli.core.rows import repeated
from volcli.ingest.vendors.fields import SIDED


def melted(wide: pl.DataFrame, kinds: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Each row's call and then its put, which keeps a file that is in order of strike in that order."""
    shared = [name for name in wide.columns if name in kinds and name not in (*SIDED, "is_call")]
    # Most files have one time of day, which then takes no memory.
    constants = [name for name in shared if name.endswith(("hour", "offset")) and _is_constant(wide[name])]
    shared = [name for name in shared if name not in constants]
    columns = {name: _interleaved(wide[name], wide[name], kinds[name]) for name in shared}
    columns |= {
        name: columns[name].fill_nan(None) for name in shared if wide[name].has_nulls() and kinds[name].is_float()
    }
    for name in SIDED:
        if name in kinds and f"call_{name}" in wide and f"put_{name}" in wide:
            columns[name] = _interleaved(wide[f"call_{name}"], wide[f"put_{name}"], kinds[name])
    return pl.DataFrame(columns).with_columns(
        *(pl.lit(wide[name][0], kinds[name]).alias(name) for name in constants),
        is_call=np.frombuffer(b"\1\0" * len(wide), np.bool_),
    )


def _is_constant(column: pl.Series) -> bool:
    return len(column) > 0 and not column.has_nulls() and column.min() == column.max()


def _interleaved(calls: pl.Series, puts: pl.Series, kind: pl.DataType) -> pl.Series:
    if kind.is_float():
        both = np.empty((len(calls), 2), np.float32 if kind == pl.Float32 else np.float64)
    elif kind == pl.Date and not calls.has_nulls():
        both, calls, puts = np.empty((len(calls), 2), np.int32), calls.to_physical(), puts.to_physical()
    else:
        return repeated(calls.cast(kind).to_frame(), 2).to_series()
    for side, column in enumerate((calls, puts)):
        # Polars hands over each of a column's chunks without a copy, but not the whole, nor one with nulls.
        start = 0
        for chunk in column.get_chunks():
            filled = chunk.fill_null(np.nan) if chunk.has_nulls() else chunk
            both[start : start + len(chunk), side] = filled.to_numpy()
            start += len(chunk)
    return pl.Series(both.ravel()).cast(kind)
