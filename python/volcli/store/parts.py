"""A part: the four files in which a data set holds a batch of snapshots, of any underlyings and days.

Rows are in order of symbol, day and instant, so one underlying's history is one run of rows in each file.
"""

import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.rows import first_and_last
from volcli.market.filters import Filters
from volcli.market.quotes import SNAPSHOT_KEY, PackedQuotes, digests_of
from volcli.store.columns import RowRanges, read_columns, write_columns
from volcli.store.home import Format

QUOTE_FILES = ("kept", "rest")
"""The quotes that pass the data set's filters, and all others. Most jobs read only the first, and so read less."""
_ROWS_IN_A_GROUP = {"snapshots": (4096, 512), "expiries": (65_536, 2048)}
"""The rows of a Parquet group in a part of one underlying, and in one of several, of which a reader wants few."""
_SHORT_GAPS = {"expiries": 8192, **dict.fromkeys(QUOTE_FILES, 1024)}
"""The rows of each file that are rather read in vain than skipped by a second read."""


@dataclass(frozen=True)
class Part:
    """A part's entry in the manifest: the names of its files, its range of days and its number of quotes."""

    snapshots: str
    expiries: str
    kept: str
    rest: str
    first: str
    last: str
    quotes: int

    @property
    def files(self) -> set[str]:
        return {self.snapshots, self.expiries, self.kept, self.rest}


@dataclass(frozen=True)
class Contents:
    """What a part holds. `kept` and `rest` have the same expiries."""

    snapshots: pl.DataFrame
    kept: PackedQuotes
    rest: PackedQuotes

    @classmethod
    def merged(cls, parts: Sequence["Contents"]) -> "Contents":
        """Several parts' contents as one, in order."""
        snapshots = pl.concat((part.snapshots for part in parts), how="diagonal_relaxed").sort(SNAPSHOT_KEY)
        kept, rest = (PackedQuotes.joined([getattr(part, kind) for part in parts]).sorted() for kind in QUOTE_FILES)
        return cls(snapshots, kept, rest)

    def only(self, snapshots: pl.DataFrame) -> "Contents":
        """The contents of the snapshots whose keys are given."""
        keys = snapshots.select(pl.struct(SNAPSHOT_KEY)).to_series().implode()
        is_wanted = pl.struct(SNAPSHOT_KEY).is_in(keys)
        wanted = self.kept.expiries.select(is_wanted).to_series()
        return Contents(self.snapshots.filter(is_wanted), self.kept.of_expiries(wanted), self.rest.of_expiries(wanted))

    def refiltered(self, filters: Filters, *, is_grid: bool) -> "Contents":
        """The same quotes, divided and counted by other filters."""
        expiries = self.kept.expiries.with_columns(snapshot=pl.struct(SNAPSHOT_KEY).rle_id())
        slices = [
            np.repeat(np.arange(len(expiries)), one.expiries["size"].to_numpy()) for one in (self.kept, self.rest)
        ]
        quotes = PackedQuotes.joined([self.kept, self.rest]).quotes.with_columns(slice=np.concatenate(slices))
        quotes = quotes.sort("slice", "strike", ~pl.col("is_call")).drop("slice")
        whole = PackedQuotes(expiries.with_columns(size=pl.col("size") + self.rest.expiries["size"]), quotes)
        sifted = whole.sifted(filters, is_grid=is_grid)
        judged = expiries.hstack(sifted.expiries)
        counts = judged.group_by(SNAPSHOT_KEY, maintain_order=True).agg(pl.sum(*_core.VERDICTS, "sound"))
        counts = counts.hstack(digests_of(judged, "digest"))
        snapshots = self.snapshots.with_columns(
            pl.lit(0, pl.UInt32).alias(name) for name in _core.VERDICTS if name not in self.snapshots
        )
        snapshots = snapshots.update(counts, on=SNAPSHOT_KEY, maintain_order="left")
        return Contents(snapshots, *whole.divided(sifted, np.ones(len(expiries), np.bool_)))


def write_part(folder: Path, stored_as: Format, contents: Contents) -> Part:
    """Writes the contents under new names. They are no part of the data set until its manifest names them."""
    is_market = contents.snapshots["symbol"].n_unique() > 1
    sizes = {kind: getattr(contents, kind).expiries["size"] for kind in QUOTE_FILES}
    expiries = contents.kept.expiries.drop("size", "snapshot", strict=False).with_columns(**sizes)
    snapshots = with_positions(contents.snapshots.drop("snapshot", "part", strict=False), expiries)
    stem, names = secrets.token_hex(6), {}
    for kind, table in {"expiries": expiries, "snapshots": snapshots}.items():
        names[kind] = f"{stem}.{kind}.parquet"
        stored_as.write_table(folder / names[kind], table, group_rows=_ROWS_IN_A_GROUP[kind][is_market])
    names |= {kind: write_quotes(folder, kind, getattr(contents, kind).quotes) for kind in QUOTE_FILES}
    first, last = first_and_last(snapshots)
    return Part(**names, first=str(first), last=str(last), quotes=len(contents.kept.quotes) + len(contents.rest.quotes))


def write_quotes(folder: Path, kind: str, quotes: pl.DataFrame) -> str:
    """Writes one of `QUOTE_FILES` under a new name, and returns that."""
    name = f"{secrets.token_hex(6)}.{kind}.safetensors"
    write_columns(folder / name, quotes)
    return name


def read_quotes(path: Path, snapshots: pl.DataFrame, kind: str, columns: Collection[str] | None) -> pl.DataFrame:
    """The rows that some of a part's snapshots have in one of `QUOTE_FILES`."""
    return _rows(snapshots, kind, lambda runs: read_columns(path, runs, columns))


def read_expiries(path: Path, snapshots: pl.DataFrame) -> pl.DataFrame:
    """The expiries of some of a part's snapshots."""
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    return _rows(snapshots, "expiries", lambda runs: pl.concat(scan[start:end] for start, end in runs).collect())


def _rows(snapshots: pl.DataFrame, kind: str, read: Callable[[RowRanges], pl.DataFrame]) -> pl.DataFrame:
    """The rows of some snapshots in one file, in their order. The file is read in its own, and in few runs."""
    starts, lengths = (snapshots[f"{kind}_{name}"].to_numpy().astype(np.int64) for name in ("start", "rows"))
    starts, lengths = starts[lengths > 0], lengths[lengths > 0]
    order = np.argsort(starts, kind="stable")
    gaps = starts[order] - np.append(0, (starts + lengths)[order])[:-1]
    heads = np.flatnonzero((gaps < 0) | (gaps > _SHORT_GAPS[kind]) | (np.arange(len(gaps)) == 0))
    gaps[heads] = 0
    spans, firsts = gaps + lengths[order], starts[order][heads]
    rows = read(list(zip(firsts.tolist(), (firsts + np.add.reduceat(spans, heads)).tolist(), strict=True)) or [(0, 0)])
    if len(rows) != spans.sum():
        raise ValueError("the part's files do not match")
    shifts = np.empty_like(starts)
    shifts[order] = spans.cumsum()
    shifts -= lengths.cumsum()
    return rows[np.repeat(shifts, lengths) + np.arange(lengths.sum())] if shifts.any() else rows


def with_positions(snapshots: pl.DataFrame, expiries: pl.DataFrame) -> pl.DataFrame:
    """The snapshots with the start and the number of their rows in each of the other three files."""
    lengths = {"expiries_rows": pl.len(), **{f"{kind}_rows": pl.sum(kind) for kind in QUOTE_FILES}}
    starts = {name.replace("rows", "start"): pl.col(name).cum_sum() - pl.col(name) for name in lengths}
    positions = expiries.group_by(SNAPSHOT_KEY, maintain_order=True).agg(**lengths).with_columns(**starts)
    snapshots = snapshots.drop(*lengths, *starts, strict=False).join(
        positions, on=SNAPSHOT_KEY, how="left", maintain_order="left"
    )
    return snapshots.with_columns(pl.col(*lengths, *starts).fill_null(0))
