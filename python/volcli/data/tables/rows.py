"""Rows, repeated."""

import numpy as np
import numpy.typing as npt
import polars as pl


def repeated(table: pl.DataFrame, times: npt.ArrayLike) -> pl.DataFrame:
    """Each row so many times. Plain columns go through NumPy, which is several times faster at this than a gather."""

    def repeat(column: pl.Series) -> pl.Series:
        if (column.dtype.is_numeric() or column.dtype == pl.Date) and not column.has_nulls():
            return pl.Series(column.name, np.repeat(column.to_physical().to_numpy(), times)).cast(column.dtype)  # type: ignore[arg-type]
        return column.rechunk().gather(np.repeat(np.arange(len(column)), times))  # type: ignore[arg-type]

    return pl.DataFrame(list(map(repeat, table)))
