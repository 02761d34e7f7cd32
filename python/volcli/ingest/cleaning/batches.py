"""Quotes regrouped into batches of whole days, so that memory stays flat however many there are.

A day may be spread over files (calls in one, puts in another), and a file over years.
"""

import datetime as dt
import secrets
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from volcli.core.atomic import cannot_write
from volcli.core.errors import DataError
from volcli.core.rows import in_blocks

BATCH_QUOTES = 1_000_000
MOST_QUOTES_A_DAY = 5_000_000
"""The quotes of one day in one import, of any number of underlyings."""
_MOST_QUOTES_IN_PLACE = 3_200_000
_HELD_BATCHES = 2
"""The batches that may wait in memory. A whole market's day is a little over one, and not worth a trip to the disk."""

Batch = Callable[[], pl.DataFrame]
"""A function that reads a batch, so that only those being cleaned are in memory."""


@dataclass
class _InPlace:
    """Quotes that are still in their own file. `begun` is their reading in another thread, if it has started."""

    read: Callable[[], Iterable[pl.DataFrame]]
    begun: Future[list[pl.DataFrame]] | None = None

    def begin(self, pool: Executor) -> None:
        self.begun = pool.submit(lambda: list(self.read()))

    def take(self) -> Iterable[pl.DataFrame]:
        """The quotes, which are then held here no longer."""
        begun, self.begun = self.begun, None
        return begun.result() if begun else self.read()


@dataclass(frozen=True)
class _Piece:
    """Quotes that are in memory, set aside on the disk, or still unread in their own file."""

    first: dt.date
    last: dt.date
    size: int
    content: pl.LazyFrame | _InPlace
    sizes_by_day: pl.DataFrame | None = None


class Batcher:
    """The quotes of an import, until they are cleaned. Those beyond `_HELD_BATCHES` wait in `scratch`."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._pieces: list[_Piece] = []
        self._unread = deque[_Piece]()
        self._held = 0

    def add(self, quotes: pl.DataFrame) -> None:
        """Takes quotes of any days."""
        self._pieces.append(self._set_aside(quotes))

    def add_in_place(
        self, runs: pl.DataFrame, quotes_per_row: int, read: Callable[[range], Iterable[pl.DataFrame]]
    ) -> bool:
        """Takes a file by its `runs` of dates, cut between days into even pieces. False if it cannot be cut so."""
        rows = int(runs["len"].sum())
        count = -(-rows * quotes_per_row // (2 * BATCH_QUOTES))
        day = pl.col("date").forward_fill().backward_fill()
        runs = runs.with_columns(date=day, start=pl.col("len").cum_sum() - pl.col("len"))
        piece = (pl.col("start").first().over(day.rle_id()) * count // rows).alias("piece")
        cuts = runs.group_by(piece, maintain_order=True).agg(
            first=pl.min("date"), last=pl.max("date"), start=pl.first("start"), rows=pl.sum("len")
        )
        pieces = [
            _Piece(first, last, size * quotes_per_row, _InPlace(partial(read, range(start, start + size))))
            for _, first, last, start, size in cuts.rows()
        ]
        if any(piece.size > _MOST_QUOTES_IN_PLACE for piece in pieces):
            return False
        self._pieces += pieces
        self._unread += pieces
        return True

    def read_ahead(self, pool: Executor) -> None:
        """Starts to read the first quotes that are in place, as far as they may be held in memory."""
        while self._unread and self._held <= _HELD_BATCHES * BATCH_QUOTES:
            piece = self._unread.popleft()
            assert isinstance(piece.content, _InPlace)
            piece.content.begin(pool)
            self._held += piece.size

    def add_written(self, name: str, sizes: list[tuple[str, int]]) -> None:
        """Takes a file that a `SharedBatcher` has `written` in the same folder."""
        days = pl.DataFrame(sizes, {"date": pl.String, "len": pl.UInt32}, orient="row")
        self._pieces.append(_piece(_scan(self._scratch / name), days.with_columns(pl.col("date").str.to_date())))

    def span(self) -> tuple[dt.date, dt.date]:
        """The first and the last day of the quotes."""
        days = [day for piece in self._pieces for day in (piece.first, piece.last)]
        return min(days, default=dt.date.max), max(days, default=dt.date.min)

    def batches(self) -> list[Batch]:
        """The batches, in order of date."""
        groups: list[list[_Piece]] = []
        for cluster in _overlapping(self._pieces):
            if groups and sum(piece.size for piece in groups[-1] + cluster) <= BATCH_QUOTES:
                groups[-1] += cluster
            else:
                groups.append(cluster)
        return [batch for group in groups for batch in self._split(group)]

    def _split(self, group: list[_Piece]) -> list[Batch]:
        if len(group) == 1 or sum(piece.size for piece in group) <= BATCH_QUOTES:
            return [lambda: _joined(frame for piece in group for frame in _frames(piece))]
        pieces = [piece for piece in group if piece.sizes_by_day is not None]
        pieces += [
            self._set_aside(quotes) for piece in group if piece.sizes_by_day is None for quotes in _frames(piece)
        ]
        days = pl.concat(piece.sizes_by_day for piece in pieces if piece.sizes_by_day is not None)
        days = days.group_by("date").agg(pl.col("len").cast(pl.Int64).sum()).sort("date")
        if len(huge := days.filter(pl.col("len") > MOST_QUOTES_A_DAY)):
            raise DataError(
                f"{huge['date'][0]} has over {MOST_QUOTES_A_DAY:,} quotes.",
                "Import fewer of its snapshots or underlyings at a time.",
            )

        def between(first: dt.date, last: dt.date) -> Batch:
            near = (piece.content for piece in pieces if piece.first <= last and first <= piece.last)
            scans = [
                scan.filter(pl.col("date").is_between(first, last)) for scan in near if isinstance(scan, pl.LazyFrame)
            ]
            return lambda: _joined(pl.collect_all(scans))

        return [between(*span) for span in in_blocks(days["date"], days["len"], BATCH_QUOTES)]

    def _set_aside(self, quotes: pl.DataFrame) -> _Piece:
        self._held += len(quotes)
        content = _scan(self._write(quotes)) if self._held > _HELD_BATCHES * BATCH_QUOTES else quotes.lazy()
        return _piece(content, _sizes_by_day(quotes))

    def _write(self, quotes: pl.DataFrame) -> Path:
        path = self._scratch / f"{secrets.token_hex(6)}.parquet"
        try:
            ordered = quotes if quotes["date"].is_sorted() else quotes.sort("date", maintain_order=True)
            ordered.write_parquet(path, compression="lz4", row_group_size=50_000)
        except (OSError, pl.exceptions.ComputeError) as error:
            raise cannot_write(path, error) from error
        return path


class SharedBatcher(Batcher):
    """A batcher that writes all quotes into its folder, for another process to clean."""

    def __init__(self, scratch: Path) -> None:
        super().__init__(scratch)
        self.written: dict[str, list[tuple[dt.date, int]]] = {}
        """The number of quotes on each day, in each file."""

    def add(self, quotes: pl.DataFrame) -> None:
        self.written[self._write(quotes).name] = _sizes_by_day(quotes).rows()

    def add_in_place(self, *_: object, **__: object) -> bool:
        return False


def _sizes_by_day(quotes: pl.DataFrame) -> pl.DataFrame:
    return quotes["date"].value_counts(name="len").sort("date")


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _piece(content: pl.LazyFrame, sizes: pl.DataFrame) -> _Piece:
    return _Piece(sizes["date"][0], sizes["date"][-1], int(sizes["len"].sum()), content, sizes)


def _frames(piece: _Piece) -> Iterable[pl.DataFrame]:
    return [piece.content.collect()] if isinstance(piece.content, pl.LazyFrame) else piece.content.take()


def _overlapping(pieces: list[_Piece]) -> list[list[_Piece]]:
    clusters: list[list[_Piece]] = []
    reach = dt.date.min
    for piece in sorted(pieces, key=lambda piece: piece.first):
        if not clusters or piece.first > reach:
            clusters.append([])
        clusters[-1].append(piece)
        reach = max(reach, piece.last)
    return clusters


def _joined(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(list(frames) or [pl.DataFrame()], how="diagonal").rechunk()
