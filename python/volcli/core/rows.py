"""Small tools for the rows of tables."""

import datetime as dt
from collections.abc import Callable, Mapping

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli.core.units import Ints


def repeated(table: pl.DataFrame, times: npt.ArrayLike) -> pl.DataFrame:
    """Each row so many times. Plain columns go through NumPy, which is several times faster at this than a gather."""

    def repeat(column: pl.Series) -> pl.Series:
        if (column.dtype.is_numeric() or column.dtype == pl.Date) and not column.has_nulls():
            return pl.Series(column.name, np.repeat(column.to_physical().to_numpy(), times)).cast(column.dtype)  # type: ignore[arg-type]
        return column.rechunk().gather(np.repeat(np.arange(len(column)), times))  # type: ignore[arg-type]

    return pl.DataFrame(list(map(repeat, table)))


def rows_between(starts: Ints, ends: Ints) -> Ints:
    """The positions from each start up to its end, one run after another."""
    sizes = ends - starts
    return np.repeat(ends - sizes.cumsum(), sizes) + np.arange(sizes.sum())


class Runs:
    """Cells as runs of equal values. A chain has millions of rows and a few thousand dates."""

    def __init__(self, cells: pl.Series) -> None:
        runs = cells.rle().struct.unnest()
        self.heads, self.lengths = runs["value"], runs["len"].to_numpy().astype(np.int64)
        self.heads = self.heads.cast(pl.String) if cells.dtype == pl.Categorical else self.heads
        self.distinct = self.heads.unique(maintain_order=True).drop_nulls()

    def spread(self, of_distinct: pl.DataFrame) -> pl.DataFrame:
        """A row for each cell, from a table with one for each of the `distinct` values. A null cell gets nulls."""
        heads = of_distinct
        if len(self.heads) > len(self.distinct):
            places = pl.int_range(len(self.distinct), dtype=pl.UInt32, eager=True)
            rows = self.heads.replace_strict(self.distinct, places, default=None, return_dtype=pl.UInt32)
            heads = heads.select(pl.all().gather(rows))
        if len(heads) == 1:
            return pl.DataFrame([column.new_from_index(0, self.lengths[0]) for column in heads])
        return repeated(heads, self.lengths)


def by_distinct(cells: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """The cells converted, with each distinct value converted only once."""
    runs = Runs(cells)
    return runs.spread(convert(runs.distinct).to_frame(cells.name)).to_series()


def first_true(tests: Mapping[str, pl.Expr], kind: pl.DataType | None = None) -> pl.Expr:
    """The name of the first test that each row passes, or null."""
    return pl.coalesce(pl.when(test).then(pl.lit(name, kind)) for name, test in tests.items())


def first_and_last(rows: pl.DataFrame) -> tuple[dt.date, dt.date]:
    """The earliest and the latest `date` of some rows."""
    first, last = rows.select(first=pl.min("date"), last=pl.max("date")).row(0)
    return first, last


def in_blocks(dates: pl.Series, sizes: pl.Series, about: int) -> list[tuple[dt.date, dt.date]]:
    """Days in order, cut into spans whose sizes add up to about so much. The rows of one day stay together."""
    days = pl.DataFrame({"date": dates, "size": sizes}).group_by("date", maintain_order=True).agg(pl.sum("size"))
    spans = days.group_by(span=pl.col("size").cum_sum() // about, maintain_order=True)
    return spans.agg(first=pl.min("date"), last=pl.max("date")).drop("span").rows()
