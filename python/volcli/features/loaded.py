"""What has been read from a source, which all the views of its history share."""

import datetime as dt
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from volcli.core.memo import Spans
from volcli.features.series import KnownSeries
from volcli.features.source import Source
from volcli.features.stock_splits import KnownSplits
from volcli.market.snapshot import Snapshot

if TYPE_CHECKING:
    from volcli.features.history import History

_BLOCK_QUOTES = 600_000
_SNAPSHOTS_AT_ONCE = 20


@dataclass
class Loaded:
    """What all the views of one history have read so far."""

    source: Source
    load_series: Callable[[], pl.DataFrame]
    load_events: Callable[[], pl.DataFrame]
    load_pool: "Callable[[], History | None] | None"
    find_splits: Callable[[dt.date, dt.date], pl.DataFrame] | None
    """Given for a pool of underlyings, and for nothing else."""
    spans: dict[Hashable, Spans[Any]] = field(default_factory=dict)
    """What has been worked out for spans of days, by its name and by what was hidden from it."""
    snapshots: dict[dt.date, Snapshot] = field(default_factory=dict)

    @cached_property
    def market(self) -> KnownSeries:
        return KnownSeries.of(self.load_series(), self.source.venue, self.counts["date"].to_numpy())

    @cached_property
    def splits(self) -> KnownSplits:
        return KnownSplits(self.source)

    @cached_property
    def events(self) -> pl.DataFrame:
        return self.load_events()

    @cached_property
    def pool(self) -> "History | None":
        return self.load_pool() if self.load_pool else None

    @cached_property
    def counts(self) -> pl.DataFrame:
        """`date`, the quotes `kept` on it, the position of its first among all, and the number of its `block`."""
        year, kept = pl.col("date").dt.year(), pl.col("kept").cast(pl.Int64)
        block = pl.struct(year, kept.cum_sum().over(year) // _BLOCK_QUOTES).rle_id()
        return self.source.counts().select("date", "kept", start=kept.cum_sum() - kept, block=block)

    def snapshot(self, day: dt.date) -> Snapshot:
        """A day's snapshot. One read costs more than a fit, so from the second on the next days are read along."""
        if day not in (kept := self.snapshots):
            ahead = self.counts_between(day, dt.date.max).head(_SNAPSHOTS_AT_ONCE if kept else 1)["date"]
            read = {one.date: one for one in self.source.snapshots(day, ahead[-1])}
            kept = self.snapshots = dict(list(kept.items())[-_SNAPSHOTS_AT_ONCE:]) | read
        return kept[day]

    def position_of(self, date: dt.date) -> int:
        """The number of kept quotes before the date."""
        earlier = np.searchsorted(self.counts["date"].to_numpy(), np.datetime64(date))
        return int(self.counts["kept"].head(int(earlier)).sum())

    def counts_between(self, first: dt.date, last: dt.date) -> pl.DataFrame:
        """The rows of `counts` in a range."""
        dates = self.counts["date"].to_numpy()
        start, end = np.searchsorted(dates, np.datetime64(first)), np.searchsorted(dates, np.datetime64(last), "right")
        return self.counts[int(start) : int(max(start, end))]
