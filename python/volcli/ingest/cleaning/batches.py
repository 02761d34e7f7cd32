"""Files regrouped into batches of whole days, so that memory stays flat however many there are.

A day may be spread over files (calls in one, puts in another), and a file over years.
"""

import datetime as dt
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from volcli.core.atomic import cannot_write
from volcli.core.errors import DataError
from volcli.ingest.cleaning.roots import underlying_of, with_underlying
from volcli.ingest.vendors.reader import ChainFile
from volcli.market.calendar import in_blocks

BATCH_QUOTES = 1_000_000
MOST_QUOTES_A_DAY = 5_000_000
_MOST_QUOTES_IN_PLACE = 3_200_000

Batch = Callable[[], pl.DataFrame]


@dataclass(frozen=True)
class _Piece:
    """Quotes that are in memory, set aside on the disk, or still unread in a parquet file."""

    first: dt.date
    last: dt.date
    size: int
    content: pl.LazyFrame | tuple[ChainFile, range]
    sizes_by_day: pl.DataFrame | None = None


class Batcher:
    """Also keeps the count of quotes that belong to no day of the data set."""

    def __init__(self, scratch: Path, symbol: str | None, *, with_vols: bool) -> None:
        self.symbol = symbol and underlying_of(symbol)
        self.dropped: Counter[str] = Counter()
        self.other_symbols: set[str] = set()
        self._scratch, self._with_vols = scratch, with_vols
        self._pieces: list[_Piece] = []
        self._held = 0
        self._lock = threading.Lock()

    def add(self, file: ChainFile) -> Iterator[None]:
        """Yields after each step. A parquet file that will last is only looked at now, and read with its batch."""
        if pieces := _in_place(file):
            self._pieces += pieces
            return
        for quotes in self._usable(file):
            self._pieces.append(self._set_aside(quotes))
            yield

    def batches(self) -> list[Batch]:
        groups: list[list[_Piece]] = []
        for cluster in _overlapping(self._pieces):
            if groups and sum(piece.size for piece in groups[-1] + cluster) <= BATCH_QUOTES:
                groups[-1] += cluster
            else:
                groups.append(cluster)
        return [batch for group in groups for batch in self._split(group)]

    def _split(self, group: list[_Piece]) -> list[Batch]:
        if len(group) == 1 or sum(piece.size for piece in group) <= BATCH_QUOTES:
            return [lambda: _joined(frame for piece in group for frame in self._frames(piece))]
        pieces = [piece for piece in group if piece.sizes_by_day is not None]
        pieces += [
            self._set_aside(quotes) for piece in group if piece.sizes_by_day is None for quotes in self._frames(piece)
        ]
        days = pl.concat(piece.sizes_by_day for piece in pieces if piece.sizes_by_day is not None)
        days = days.group_by("date").agg(pl.col("len").cast(pl.Int64).sum()).sort("date")
        if len(huge := days.filter(pl.col("len") > MOST_QUOTES_A_DAY)):
            raise DataError(
                f"{huge['date'][0]} has over {MOST_QUOTES_A_DAY:,} quotes.", "Give end-of-day files, not intraday ones."
            )

        def between(first: dt.date, last: dt.date) -> Batch:
            near = (piece.content for piece in pieces if piece.first <= last and first <= piece.last)
            scans = [
                scan.filter(pl.col("date").is_between(first, last)) for scan in near if isinstance(scan, pl.LazyFrame)
            ]
            return lambda: _joined(pl.collect_all(scans))

        return [between(*span) for span in in_blocks(days["date"], days["len"], BATCH_QUOTES)]

    def _frames(self, piece: _Piece) -> Iterable[pl.DataFrame]:
        return self._usable(*piece.content) if isinstance(piece.content, tuple) else [piece.content.collect()]

    def _set_aside(self, quotes: pl.DataFrame) -> _Piece:
        sizes = quotes.group_by("date").len().sort("date")
        content = quotes.lazy()
        self._held += len(quotes)
        if self._held > BATCH_QUOTES:
            path = self._scratch / f"{secrets.token_hex(6)}.parquet"
            try:
                ordered = quotes if quotes["date"].is_sorted() else quotes.sort("date", maintain_order=True)
                ordered.write_parquet(path, compression="lz4", row_group_size=50_000)
            except (OSError, pl.exceptions.ComputeError) as error:
                raise cannot_write(path, error) from error
            content = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        return _Piece(sizes["date"][0], sizes["date"][-1], len(quotes), content, sizes)

    def _usable(self, file: ChainFile, only: range | None = None) -> Iterator[pl.DataFrame]:
        for quotes in file.quotes(with_vols=self._with_vols, only=only):
            quotes = with_underlying(quotes)
            strike = "strike" if "strike" in quotes else "strike_ratio"
            keys = [name for name in ("date", "expiry", strike, "is_call") if name in quotes]
            readable = pl.all_horizontal(pl.col(keys).is_not_null()) & (pl.col(strike) > 0)
            quotes = self._keep(quotes, readable, "unreadable row")
            if "symbol" in quotes:
                quotes = self._keep(quotes, self._is_ours(quotes), "other symbol")
            if len(quotes):
                yield quotes.drop("symbol", strict=False)

    def _is_ours(self, quotes: pl.DataFrame) -> pl.Expr:
        found = set(quotes["symbol"].unique().drop_nulls()) - {""}
        with self._lock:
            self.symbol = self.symbol or min(found, default=None)
            others = found - {self.symbol}
            self.other_symbols |= others
        return ~pl.col("symbol").is_in(sorted(others)).fill_null(False) if others else pl.lit(True)

    def _keep(self, quotes: pl.DataFrame, test: pl.Expr, reason: str) -> pl.DataFrame:
        passes = quotes.select(test.fill_null(False)).to_series()
        if passes.all():
            return quotes
        with self._lock:
            self.dropped[reason] += int((~passes).sum())
        return quotes.filter(passes)


def _in_place(file: ChainFile) -> list[_Piece]:
    """A parquet file cut between days into even pieces, or nothing if that cannot be done."""
    if (runs := file.runs_of_days()) is None or not (rows := int(runs["len"].sum())):
        return []
    count = -(-rows * file.quotes_per_row // (2 * BATCH_QUOTES))
    day = pl.col("date").forward_fill().backward_fill()
    runs = runs.with_columns(date=day, start=pl.col("len").cum_sum() - pl.col("len"))
    cuts = runs.group_by(
        (pl.col("start").first().over(day.rle_id()) * count // rows).alias("piece"), maintain_order=True
    ).agg(first=pl.min("date"), last=pl.max("date"), start=pl.first("start"), rows=pl.sum("len"))
    pieces = [
        _Piece(first, last, size * file.quotes_per_row, (file, range(start, start + size)))
        for _, first, last, start, size in cuts.rows()
    ]
    return pieces if all(piece.first and piece.size <= _MOST_QUOTES_IN_PLACE for piece in pieces) else []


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
