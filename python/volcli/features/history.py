"""A history: the earlier days that a model may read, handed to it as frames."""

import datetime as dt
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.memo import Spans
from volcli.core.units import ONE_DAY, Ints
from volcli.features.loaded import Loaded
from volcli.features.series import KnownSeries
from volcli.features.source import Source
from volcli.features.spots import Spots
from volcli.market.events import EVENT_SCHEMA, plain_spelling
from volcli.market.filters import Filters
from volcli.market.quotes import PackedQuotes
from volcli.market.series import INDICES
from volcli.market.snapshot import Snapshot
from volcli.market.venue import Dates, Venue

T = TypeVar("T")
POINT_COLUMNS = ("date", "strike", "tau", "spot", "forward", "iv")
LONGEST_MEMORY = dt.timedelta(days=_core.Chains.LONGEST_MEMORY)
"""The age beyond which quotes say little about today."""


@dataclass(frozen=True)
class History:
    """One underlying's days from `first` to `last`, and the market series. Nothing outside them can be read."""

    _loaded: Loaded = field(repr=False)
    first: dt.date = dt.date.min
    """The first day that can be read."""
    last: dt.date = dt.date.max
    """The last day that can be read."""
    _known_on: dt.date = dt.date.max
    """The last day whose spot and series can be read."""
    _spot: float | None = None
    """That day's spot, where it is not the stored close."""
    _hidden: Ints = field(default_factory=lambda: np.empty(0, np.int64), repr=False)
    """The quotes that cannot be read, by their sorted positions among all."""
    _gaps: pl.Expr | None = None
    """The values of series that cannot be read."""
    _unclosed: dt.date | None = None
    """A day on which it is not yet the close."""

    @classmethod
    def of(
        cls,
        source: Source,
        load_series: Callable[[], pl.DataFrame],
        load_events: Callable[[], pl.DataFrame] = EVENT_SCHEMA.to_frame,
        load_pool: "Callable[[], History | None] | None" = None,
        find_splits: Callable[[dt.date, dt.date], pl.DataFrame] | None = None,
    ) -> "History":
        """All the days of a source. `load_pool` gives those of the underlyings that it is pooled with, itself too."""
        return cls(Loaded(source, load_series, load_events, load_pool, find_splits))

    @property
    def is_pool(self) -> bool:
        """Whether it holds several underlyings, whose quotes have a `symbol`."""
        return self._loaded.find_splits is not None

    def pooled(self) -> "History":
        """The same days of all the underlyings in its pool. One that is alone is its own pool."""
        pool = self._loaded.pool
        return replace(self, _loaded=pool._loaded, _hidden=pool._hidden) if pool else self

    @cached_property
    def origin(self) -> tuple[object, ...]:
        """What is equal for two views if they read the same of the days that both have."""
        return id(self._loaded), self.first, hash(self._hidden.tobytes())

    @property
    def last_closed(self) -> dt.date:
        """The last day whose close is known."""
        return self._unclosed - ONE_DAY if self._unclosed and self._unclosed <= self._known_on else self._known_on

    def between(self, first: dt.date, last: dt.date) -> "History":
        """The part from one day to another, as it was known on the last."""
        first, last = max(first, self.first), min(last, self.last)
        return replace(self, first=first, last=last, _known_on=last, _spot=None)

    def before(self, snapshot: Snapshot) -> "History":
        """What is known at a snapshot without its quotes: the earlier days, its spot, and the series public by then."""
        if (date := snapshot.date) > self._known_on:
            return self
        known = replace(self, last=min(date - ONE_DAY, self.last), _known_on=date, _spot=snapshot.spot)
        if snapshot.is_intraday:
            return replace(known.with_gaps(INDICES, pl.Series([date])), _unclosed=date)
        return known

    def hiding(self, first: dt.date, rows: Ints) -> "History":
        """The history without some quotes, given by their sorted positions from a day on."""
        return replace(self, _hidden=rows + self._loaded.position_of(first))

    def with_gaps(self, names: Sequence[str], dates: pl.Series) -> "History":
        """The history as if these series had not been published on these dates."""
        return replace(self, _gaps=pl.col("series").is_in(names) & pl.col("public").is_in(dates.implode()))

    @property
    def name(self) -> str:
        """The data set's name."""
        return self._loaded.source.name

    @property
    def symbol(self) -> str | None:
        """The underlying's symbol, if it has one."""
        return self._loaded.source.symbol

    @property
    def simulated(self) -> bool:
        """Whether the quotes are simulated."""
        return self._loaded.source.simulated

    @property
    def venue(self) -> Venue:
        """The terms of its options."""
        return self._loaded.source.venue

    def venue_of(self, symbol: str) -> Venue:
        """The terms of one of a pool's underlyings."""
        return self._loaded.source.venues[symbol]

    @property
    def filters(self) -> Filters:
        """The filters that its quotes are read through."""
        return self._loaded.source.filters

    def dates(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> pl.Series:
        """The days that have quotes to read."""
        return self._dates.filter(self._dates.is_between(first, last))

    def span(self, first: dt.date, last: dt.date) -> tuple[dt.date, dt.date]:
        """The first and last day with quotes in a range, which must have some."""
        if not len(dates := self.dates(first, last)):
            raise self._loaded.source.no_quotes_in_range()
        return dates[0], dates[-1]

    def counts(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> pl.DataFrame:
        """Each `date` with its number of `kept` quotes."""
        return self._loaded.counts_between(*self._within(first, last)).select("date", "kept")

    def days_before(self, date: dt.date, count: int) -> dt.date:
        """The earliest of the `count` days with quotes before the date, or the date itself."""
        earlier = self._dates.filter(self._dates < date).tail(count)
        return earlier[0] if len(earlier) else date

    def blocks(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> list[tuple[dt.date, dt.date]]:
        """The range in spans of days that are small enough to work on at once, and lie within a year."""
        days = self._loaded.counts_between(*self._within(first, last))
        return days.group_by("block", maintain_order=True).agg(first=pl.min("date"), last=pl.max("date"))[:, 1:].rows()

    def in_blocks(self, points: pl.DataFrame) -> list[pl.DataFrame]:
        """Points in order of date, cut where its blocks start."""
        first, last = points["date"][0], points["date"][-1]
        if first == last:
            return [points]
        starts = pl.Series([start for start, _ in self.blocks(first, last)], dtype=pl.Date)
        edges = sorted({0, *points["date"].search_sorted(starts, "left"), len(points)})
        return [points[start:end] for start, end in pairwise(edges)]

    def quotes(
        self, first: dt.date = dt.date.min, last: dt.date = dt.date.max, columns: Sequence[str] = POINT_COLUMNS
    ) -> pl.DataFrame:
        """The kept quotes in order of date, with any of the columns that `volcli.quotes` gives."""
        return self.unpacked(self.packed(first, last, columns), columns)

    def packed(self, first: dt.date, last: dt.date, columns: Sequence[str]) -> PackedQuotes:
        """The kept quotes in order of date, with what an expiry's quotes share held once."""
        first, last = self._within(first, last)
        packed, start = self._loaded.source.packed(first, last, columns), self._loaded.position_of(first)
        low, high = np.searchsorted(self._hidden, [start, start + len(packed.quotes)])
        if low == high:
            return packed
        return packed.at(np.delete(np.arange(len(packed.quotes)), self._hidden[low:high] - start))

    def unpacked(self, packed: PackedQuotes, columns: Sequence[str]) -> pl.DataFrame:
        """A row for each of some of its quotes, which in a pool always has its `symbol`."""
        return packed.unpacked(self._with_symbol(columns))

    def quotes_on(self, dates: pl.Series, columns: Sequence[str] = POINT_COLUMNS) -> pl.DataFrame:
        """The kept quotes of some days, which are given in order."""
        return self._loaded.source.read(
            *self._within(dates[0], dates[-1]), columns=self._with_symbol(columns), only=dates
        )

    def take(self, first: dt.date, last: dt.date, rows: Ints, columns: Sequence[str] = POINT_COLUMNS) -> pl.DataFrame:
        """Kept quotes by their sorted positions in a range, without holding the whole range in memory."""
        offset, parts = 0, []
        for start, end in self.blocks(first, last):
            size = int(self.counts(start, end)["kept"].sum())
            low, high = np.searchsorted(rows, [offset, offset + size])
            if low < high:
                packed = self._loaded.source.packed(start, end, columns)
                parts.append(self.unpacked(packed.at(rows[low:high] - offset), columns))
            offset += size
        return pl.concat(parts, rechunk=True)

    def snapshots(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> Iterator[Snapshot]:
        """Each day's snapshot, in order."""
        if len(dates := self.dates(first, last)):
            yield from self._loaded.source.snapshots(dates[0], dates[-1])

    def previous(self, date: dt.date) -> Snapshot | None:
        """The snapshot of the last day before the date, if that is recent."""
        day = self.days_before(date, 1)
        return self._loaded.snapshot(day) if dt.timedelta(0) < date - day <= LONGEST_MEMORY else None

    def covering(self, name: str, first: dt.date, last: dt.date, work: "Callable[[History, dt.date, dt.date], T]") -> T:
        """The result of some work on a span of days, which all views of the history share.

        It may cover more days than were asked for, even ones that this view cannot read. Nothing of those may be used.
        """
        whole = History(self._loaded, self.first, _hidden=self._hidden)
        spans: Spans[T] = self._loaded.spans.setdefault((name, self.origin), Spans())
        return spans.covering(max(first, self.first), last, lambda start, end: work(whole, start, end))

    def returns(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> pl.DataFrame:
        """Each `date` of a range with its `daily_return`, and its spot `unsplit`, as if there had been no split.

        A return over a gap is scaled to one session's. On the day of a split it is what is left after the strikes'
        ratio, or null if that is unknown.
        """
        return self._spots.returns(self._split_ratios(first, last)).filter(pl.col("date").is_between(first, last))

    def moves(self, dates: Dates) -> dict[str, np.ndarray]:
        """For sorted dates: `realized` vol, the `previous` day with quotes, and `move`, the log return since then."""
        quoted = self._dates.to_numpy()
        previous = np.append(quoted, np.datetime64("NaT"))[np.searchsorted(quoted, dates) - 1]
        previous[dates - previous > np.timedelta64(LONGEST_MEMORY)] = np.datetime64("NaT")
        splits = self._split_ratios(self._spots.window_start(dates[0].item() - LONGEST_MEMORY), dates[-1].item())
        realized, move = self._spots.realized(dates, splits), self._spots.log_returns(previous, dates, splits)
        return {"realized": realized, "previous": previous, "move": move}

    def splits(self, first: dt.date, last: dt.date) -> pl.DataFrame:
        """The `symbol` and `date` of each stock split in a range."""
        if self._loaded.find_splits:
            return self._loaded.find_splits(first, min(last, self._known_on))
        dates = pl.Series("date", list(self._split_ratios(first, last)), pl.Date)
        return dates.to_frame().with_columns(symbol=pl.lit(self.symbol or ""))

    @property
    def events(self) -> pl.DataFrame:
        """The calendar's scheduled events, which are known in advance: `symbol`, `date`, `when`, `zone` and `name`."""
        return self._loaded.events.filter("scheduled")

    @cached_property
    def market(self) -> KnownSeries:
        """The market series, as they were known on each day."""
        return self._loaded.market.until(self._known_on, self._gaps)

    @property
    def series(self) -> pl.DataFrame:
        """The market series: each one's name as `series`, and its `value` by `date`, `public` from that day on."""
        return self.market.table

    def series_on(self, dates: pl.Series, names: Sequence[str]) -> pl.DataFrame:
        """`date`, and each of some market series as it was known then, or null where it is stale."""
        values = {name: self.market.on(name, dates.to_numpy()) for name in names}
        return pl.DataFrame({"date": dates} | values, nan_to_null=True)

    def quotes_fingerprint(self) -> str:
        """A digest that changes when, and only when, its quotes do."""
        return self._loaded.source.fingerprint(self.first, self.last)

    def fingerprint(self) -> str:
        """A digest that changes when anything that a model could learn from it does."""
        terms = self.name, self.symbol, self.venue, self.quotes_fingerprint()
        digest = hashlib.sha256(repr(terms).encode())
        digest.update(self.series["series"].rle().struct.unnest().write_csv().encode())
        is_own = plain_spelling(pl.col("symbol")) == plain_spelling(pl.lit(self.symbol or ""))
        is_ours = pl.col("symbol").is_null() | self.is_pool | is_own
        digest.update(self.events.filter(is_ours).write_csv().encode())
        closes = self._loaded.source.closes.filter(pl.col("date") <= self._known_on)
        for column in (*self.series["date", "public", "value"], *closes["date", "spot"]):
            digest.update(column.to_physical().to_numpy().tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def _dates(self) -> pl.Series:
        days = self._loaded.counts_between(self.first, self.last)
        starts, sizes = days["start"].to_numpy(), days["kept"].to_numpy()
        unseen = np.searchsorted(self._hidden, starts + sizes) - np.searchsorted(self._hidden, starts)
        return days["date"].filter(sizes > unseen)

    @cached_property
    def _spots(self) -> Spots:
        closes = self._loaded.source.closes.select("date", "spot").filter(pl.col("date") <= self._known_on)
        if self._spot is not None:
            today = pl.DataFrame([(self._known_on, self._spot)], closes.schema, orient="row")
            closes = pl.concat([closes.filter(pl.col("date") < self._known_on), today])
        rolls = self._loaded.source.rolls
        return Spots.of(closes.join(rolls, on="date", how="left", maintain_order="left"), self.venue)

    def _split_ratios(self, first: dt.date, last: dt.date) -> dict[dt.date, float | None]:
        """The strikes' ratio at each split in a range, by its day."""
        splits = self._loaded.splits.between(first, min(last, self._known_on))
        return {self._spots.day_of(jump): jump.strike_ratio for jump in splits}

    def _with_symbol(self, columns: Sequence[str]) -> Sequence[str]:
        return list(dict.fromkeys(["symbol", *columns])) if self.is_pool else columns

    def _within(self, first: dt.date, last: dt.date) -> tuple[dt.date, dt.date]:
        return max(first, self.first), min(last, self.last)
