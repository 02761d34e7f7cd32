"""A history: the earlier days that a model may read, handed to it as frames."""

import datetime as dt
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from volcli.core.errors import DataError
from volcli.core.units import SESSIONS_PER_YEAR, Flags, Ints
from volcli.features.chains import CHAIN_COLUMNS, Chains
from volcli.features.rolled import LONGEST_MEMORY as LONGEST_MEMORY
from volcli.features.rolled import REACH, Outlook, Recent
from volcli.features.stock_splits import Jump, jumps
from volcli.market.events import EVENT_SCHEMA
from volcli.market.filters import Filters
from volcli.market.series import INDICES, as_known_on
from volcli.market.snapshot import Snapshot
from volcli.market.venue import Venue

POINT_COLUMNS = ("date", "strike", "tau", "spot", "forward", "iv")
BLOCK_QUOTES = 400_000
REALIZED_WINDOW = 20
ONE_DAY = dt.timedelta(days=1)
_INDEX_ZONE, _INDEX_CLOSE = ZoneInfo("America/New_York"), dt.time(16)


class Source(Protocol):
    """Where a history reads one underlying's days from, as they are needed."""

    @property
    def name(self) -> str: ...

    @property
    def symbol(self) -> str | None: ...

    @property
    def simulated(self) -> bool: ...

    @property
    def venue(self) -> Venue: ...

    @property
    def filters(self) -> Filters: ...

    @property
    def closes(self) -> pl.DataFrame: ...

    def counts(self) -> pl.DataFrame: ...

    def fingerprint(self, first: dt.date = ..., last: dt.date = ...) -> str: ...

    def read(
        self, first: dt.date, last: dt.date, *, columns: Sequence[str], only: pl.Series | None = ...
    ) -> pl.DataFrame: ...

    def read_all(
        self, first: dt.date, last: dt.date, *, columns: Sequence[str], only: pl.Series | None = ...
    ) -> pl.DataFrame: ...

    def snapshots(self, first: dt.date, last: dt.date) -> Iterator[Snapshot]: ...


class StaleSeries(DataError):
    """A market series that a model cannot do without, and that is missing on a day."""


@dataclass
class _Loaded:
    """What all the views of one history have read so far."""

    source: Source
    load_series: Callable[[], pl.DataFrame]
    load_events: Callable[[], pl.DataFrame]
    load_pool: "Callable[[], History | None] | None"
    find_splits: Callable[[dt.date, dt.date], pl.DataFrame] | None
    """Given for a pool of underlyings, and for nothing else."""
    recent: dict[tuple[dt.date, dt.date], Recent] = field(default_factory=dict)
    jumps: dict[tuple[dt.date, dt.date], list[Jump]] = field(default_factory=dict)
    snapshots: dict[dt.date, Snapshot] = field(default_factory=dict)

    @cached_property
    def series(self) -> pl.DataFrame:
        """The market series, without the indices where they close after the venue does, and so are not known yet."""
        venue, series = self.source.venue, self.load_series()
        day = dt.date(2020, 1, 2)
        closes = dt.datetime.combine(day, venue.closes, ZoneInfo(venue.zone))
        if closes >= dt.datetime.combine(day, _INDEX_CLOSE, _INDEX_ZONE):
            return series
        return series.filter(~pl.col("series").is_in(INDICES))

    @cached_property
    def events(self) -> pl.DataFrame:
        return self.load_events()

    @cached_property
    def pool(self) -> "History | None":
        return self.load_pool() if self.load_pool else None

    @cached_property
    def counts(self) -> pl.DataFrame:
        """`date`, the quotes `kept` on it, and the position of its first among all."""
        return self.source.counts().select("date", "kept", start=pl.col("kept").cum_sum() - pl.col("kept"))


@dataclass(frozen=True)
class History:
    """One underlying's days from `first` to `last`, and the market series. Nothing outside them can be read."""

    _loaded: _Loaded = field(repr=False)
    first: dt.date = dt.date.min
    last: dt.date = dt.date.max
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
        return cls(_Loaded(source, load_series, load_events, load_pool, find_splits))

    @property
    def is_pool(self) -> bool:
        """Whether it holds several underlyings, whose quotes have a `symbol`."""
        return self._loaded.find_splits is not None

    def pooled(self) -> "History":
        """The same days of all the underlyings in its pool. One that is alone is its own pool."""
        pool = self._loaded.pool
        return replace(self, _loaded=pool._loaded, _hidden=pool._hidden) if pool else self

    @property
    def origin(self) -> tuple[object, ...]:
        """What is equal for two views if they read the same of the days that both have."""
        return id(self._loaded), self.first, len(self._hidden)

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
        return replace(self, _hidden=rows + self._position_of(first))

    def with_gaps(self, names: Sequence[str], dates: pl.Series) -> "History":
        """The history as if these series had not been published on these dates."""
        return replace(self, _gaps=pl.col("series").is_in(names) & pl.col("public").is_in(dates.implode()))

    @property
    def name(self) -> str:
        """The data set's name."""
        return self._loaded.source.name

    @property
    def symbol(self) -> str | None:
        return self._loaded.source.symbol

    @property
    def simulated(self) -> bool:
        return self._loaded.source.simulated

    @property
    def venue(self) -> Venue:
        return self._loaded.source.venue

    @property
    def filters(self) -> Filters:
        return self._loaded.source.filters

    def dates(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> pl.Series:
        """The days that have quotes to read."""
        return self._dates.filter(self._dates.is_between(first, last))

    def span(self, first: dt.date, last: dt.date) -> tuple[dt.date, dt.date]:
        """The first and last day with quotes in a range, which must have some."""
        if not len(dates := self.dates(first, last)):
            every = self._loaded.counts["date"]
            raise DataError(
                f"Data set {self.name!r} has no quotes in that range.", f"Its days run from {every[0]} to {every[-1]}."
            )
        return dates[0], dates[-1]

    def counts(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> pl.DataFrame:
        """Each `date` with its number of `kept` quotes."""
        return self._loaded.counts.filter(pl.col("date").is_between(*self._within(first, last))).drop("start")

    def days_before(self, date: dt.date, count: int) -> dt.date:
        """The earliest of the `count` days with quotes before the date, or the date itself."""
        earlier = self._dates.filter(self._dates < date).tail(count)
        return earlier[0] if len(earlier) else date

    def blocks(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> list[tuple[dt.date, dt.date]]:
        """The range in spans of days small enough to work on at once."""
        spans = self.counts(first, last).group_by(block=pl.col("kept").cum_sum() // BLOCK_QUOTES, maintain_order=True)
        return spans.agg(first=pl.min("date"), last=pl.max("date")).drop("block").rows()

    def quotes(
        self, first: dt.date = dt.date.min, last: dt.date = dt.date.max, columns: Sequence[str] = POINT_COLUMNS
    ) -> pl.DataFrame:
        """The kept quotes in order of date, with any of the columns that `volcli.quotes` gives."""
        first, last = self._within(first, last)
        quotes, start = self._loaded.source.read(first, last, columns=columns), self._position_of(first)
        low, high = np.searchsorted(self._hidden, [start, start + len(quotes)])
        if low == high:
            return quotes
        visible = np.ones(len(quotes), np.bool_)
        visible[self._hidden[low:high] - start] = False
        return quotes.filter(visible)

    def quotes_on(self, dates: pl.Series, columns: Sequence[str] = POINT_COLUMNS) -> pl.DataFrame:
        """The kept quotes of some days, which are given in order."""
        return self._loaded.source.read(*self._within(dates[0], dates[-1]), columns=columns, only=dates)

    def take(self, first: dt.date, last: dt.date, rows: Ints, columns: Sequence[str] = POINT_COLUMNS) -> pl.DataFrame:
        """Kept quotes by their sorted positions in a range, without holding the whole range in memory."""
        offset, parts = 0, []
        for start, end in self.blocks(first, last):
            size = int(self.counts(start, end)["kept"].sum())
            low, high = np.searchsorted(rows, [offset, offset + size])
            if low < high:
                parts.append(self._loaded.source.read(start, end, columns=columns)[rows[low:high] - offset])
            offset += size
        return pl.concat(parts, rechunk=True)

    def snapshots(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> Iterator[Snapshot]:
        """Each day's snapshot, in order."""
        if len(dates := self.dates(first, last)):
            yield from self._loaded.source.snapshots(dates[0], dates[-1])

    def previous(self, date: dt.date) -> Snapshot | None:
        """The snapshot of the last day before the date, if that is recent."""
        day, loaded = self.days_before(date, 1), self._loaded
        if not dt.timedelta(0) < date - day <= LONGEST_MEMORY:
            return None
        if day not in (kept := loaded.snapshots):
            # One read costs more than a fit, so when days are asked for in a row the next ones are read along.
            ahead = loaded.counts.filter(pl.col("date") >= day).head(20 if kept else 1)["date"]
            kept = {
                **dict(list(kept.items())[-20:]),
                **{one.date: one for one in loaded.source.snapshots(day, ahead[-1])},
            }
            loaded.snapshots = kept
        return kept[day]

    def returns(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> pl.DataFrame:
        """Each `date` of a range with its `daily_return`, `realized` vol, and spot `unsplit`, as if never split.

        A return over a gap is scaled to one session's. On the day of a split it is what is left after the strikes'
        ratio, or null if that is unknown. `realized` and `unsplit` pass over that day. Realized vol is that of the
        last 20 days, and early on of as few as five.
        """
        closes, move, scale = self._closes, pl.col("spot").log().diff(), pl.col("sessions").sqrt()
        splits = self._splits(closes, first, last)
        is_split = pl.col("date").is_in(list(splits))
        adjustment = pl.col("date").replace_strict(splits, default=1.0, return_dtype=pl.Float64).log() if splits else 0
        table = closes.select(
            "date",
            daily_return=(move - adjustment) / scale,
            realized=pl.when(~is_split).then(move / scale).rolling_std(REALIZED_WINDOW, min_samples=5)
            * SESSIONS_PER_YEAR**0.5,
            unsplit=pl.col("spot") / pl.when(is_split).then(move).otherwise(0).cum_sum().exp(),
        )
        return table.filter(pl.col("date").is_between(first, last))

    def moves(self, dates: pl.Series) -> pl.DataFrame:
        """For sorted dates: `realized` vol, the `previous` day with quotes, and `move`, the log return since then."""
        closes = self.returns(dates[0] - LONGEST_MEMORY, dates[-1]).select("date", "unsplit", "realized")
        before = closes.filter(pl.col("date").is_in(self._dates.implode())).select(previous="date", before="unsplit")
        table = dates.to_frame("date").join(closes, on="date", how="left", maintain_order="left")
        table = table.join_asof(
            before,
            left_on="date",
            right_on="previous",
            allow_exact_matches=False,
            tolerance=LONGEST_MEMORY,
            coalesce=False,
        )
        return table.select("date", "realized", "previous", move=(pl.col("unsplit") / pl.col("before")).log())

    @property
    def events(self) -> pl.DataFrame:
        """The calendar's scheduled events, which are known in advance: `symbol`, `date`, `when`, `zone` and `name`."""
        return self._loaded.events.filter("scheduled")

    def outlook(self, days: pl.DataFrame, *, pooled: bool) -> Outlook:
        """What is known on sorted days, with `date`, `spot` and in a pool `symbol`, without their own quotes."""
        if not self.is_pool:
            days = days.with_columns(symbol=pl.lit(self.symbol or ""))
        history = self.pooled() if pooled else self
        first, last = max(days["date"][0] - REACH, self.first), min(days["date"][-1], self._known_on)
        rows = days.select(pl.col("symbol").cast(pl.String), "date", "spot")
        return history._recent(first, last).on(rows, self._unclosed)

    def _recent(self, first: dt.date, last: dt.date) -> Recent:
        """The chains of a range. Only a pool reads the last day's, each underlying's for the sake of the others."""
        loaded = self._loaded
        if not loaded.find_splits:
            # A split on a day without quotes shows on the next day with some.
            seen = self.dates(first, last).append(pl.Series([last]))
            found = [
                seen.filter(seen >= day)[0] for day in self._splits(self._closes, first, last) if first <= day <= last
            ]
            splits = pl.DataFrame({"date": found}, {"date": pl.Date}).with_columns(symbol=pl.lit(self.symbol or ""))
            return Recent(Chains.of(self.quotes(first, last - ONE_DAY, CHAIN_COLUMNS), self.events, self.venue), splits)
        if len(self._hidden) or (recent := loaded.recent.get((first, last))) is None:
            chains = Chains.of(replace(self, last=last).quotes(first, last, CHAIN_COLUMNS), self.events, self.venue)
            recent = Recent(chains, loaded.find_splits(first, last))
        if not len(self._hidden):
            loaded.recent = {**dict(list(loaded.recent.items())[-8:]), (first, last): recent}
        return recent

    @cached_property
    def series(self) -> pl.DataFrame:
        """The market series: each one's name as `series`, and its `value` by `date`, `public` from that day on."""
        series = self._loaded.series.filter(pl.col("public") <= self._known_on)
        return series if self._gaps is None else series.remove(self._gaps)

    @cached_property
    def series_by_day(self) -> pl.DataFrame:
        """Each `date` on which a value became public, with a column for each series as it was known then."""
        names = self._loaded.series["series"].unique().sort().to_list()
        return self.series_on(self.series["public"].unique().sort(), optional=names)

    def series_begun_by(self, date: dt.date) -> set[str]:
        """The names of the series that had a public value by the date."""
        return set(self.series.filter(pl.col("public") <= date)["series"].unique())

    def series_on(self, dates: pl.Series, required: Sequence[str] = (), optional: Sequence[str] = ()) -> pl.DataFrame:
        """`date`, and each series as it was known then. An optional one is null where it is stale."""
        names = [*required, *optional]
        table = dates.to_frame("date").with_columns(as_known_on(dates, self.series, names))
        gapped = [name for name in names if table[name].has_nulls()]
        cure = "Load newer files with `load_market()` or `fetch_market()`, narrow the dates, or use `anchor='chain'`."
        if absent := [name for name in gapped if name in required and name not in self._loaded.series["series"]]:
            raise StaleSeries(
                f"The market series {', '.join(absent)} {'is' if len(absent) == 1 else 'are'} missing.", cure
            )
        for name in filter(required.__contains__, gapped):
            lacking, own = dates.filter(table[name].is_null()), self._loaded.series.filter(series=name)["date"].sort()
            span = f"{lacking[0]}" if len(lacking) == 1 else f"{len(lacking):,} days from {lacking[0]} to {lacking[-1]}"
            raise StaleSeries(
                f"The market series {name} is missing or stale on {span}; it runs from {own[0]} to {own[-1]}.", cure
            )
        return table

    def has_series(self, dates: pl.Series, names: Sequence[str]) -> Flags:
        """Whether each date has a value of every one of the series."""
        days = dates.unique()
        known = days.to_frame("date").with_columns(as_known_on(days, self.series, names)).drop_nulls()
        return dates.is_in(known["date"].implode()).to_numpy()

    def quotes_fingerprint(self) -> str:
        """A digest that changes when, and only when, its quotes do."""
        return self._loaded.source.fingerprint(self.first, self.last)

    def fingerprint(self) -> str:
        """A digest that changes when anything that a model could learn from it does."""
        terms = self.name, self.symbol, self.venue, self.quotes_fingerprint()
        digest = hashlib.sha256(repr(terms).encode())
        digest.update(self.series["series"].rle().struct.unnest().write_csv().encode())
        is_ours = pl.col("symbol").is_null() | self.is_pool | (pl.col("symbol") == (self.symbol or ""))
        digest.update(self.events.filter(is_ours).write_csv().encode())
        closes = self._loaded.source.closes.filter(pl.col("date") <= self._known_on)
        for column in (*self.series["date", "public", "value"], *closes["date", "spot"]):
            digest.update(column.to_physical().to_numpy().tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def _dates(self) -> pl.Series:
        days = self._loaded.counts.filter(pl.col("date").is_between(self.first, self.last))
        starts, sizes = days["start"].to_numpy(), days["kept"].to_numpy()
        unseen = np.searchsorted(self._hidden, starts + sizes) - np.searchsorted(self._hidden, starts)
        return days["date"].filter(sizes > unseen)

    @cached_property
    def _closes(self) -> pl.DataFrame:
        """`date`, `spot`, and the `sessions` since the close before."""
        closes = self._loaded.source.closes.select("date", "spot").filter(pl.col("date") <= self._known_on)
        if self._spot is not None:
            today = pl.DataFrame([(self._known_on, self._spot)], closes.schema, orient="row")
            closes = pl.concat([closes.filter(pl.col("date") < self._known_on), today])
        if closes.is_empty():
            return closes.with_columns(sessions=1)
        calendar = self.venue.sessions(closes["date"][0], closes["date"][-1])
        closes = closes.filter(np.is_busday(closes["date"].to_numpy(), busdaycal=calendar))
        dates = closes["date"].to_numpy()
        return closes.with_columns(sessions=np.busday_count(np.roll(dates, 1), dates, busdaycal=calendar).clip(1))

    def _splits(self, closes: pl.DataFrame, first: dt.date, last: dt.date) -> dict[dt.date, float | None]:
        """The strikes' ratio at each split that bears on a range, by the day of the greatest move across it."""
        earlier, known = closes["date"].filter(closes["date"] < first), self._loaded.jumps
        # More than is needed is read, as the next question is as a rule about the days just before.
        start, further = (
            earlier[-rows] if len(earlier) >= rows else dt.date.min for rows in (REALIZED_WINDOW, 2 * REALIZED_WINDOW)
        )
        span = next((span for span in list(known) if span[0] <= start and last <= span[1]), (further, last))
        if span not in known:
            known[span] = jumps(self._loaded.source, *span)
        splits: dict[dt.date, float | None] = {}
        for jump in known[span]:
            if jump.is_split and start <= jump.after <= min(last, self._known_on):
                moves = closes.with_columns(move=pl.col("spot").log().diff().abs())
                across = moves.filter(pl.col("date").is_between(jump.before, jump.after, "right"))
                splits |= dict.fromkeys(across.top_k(1, by="move")["date"], jump.strike_ratio)
        return splits

    def _within(self, first: dt.date, last: dt.date) -> tuple[dt.date, dt.date]:
        return max(first, self.first), min(last, self.last)

    def _position_of(self, date: dt.date) -> int:
        """The number of kept quotes before the date."""
        return int(self._loaded.counts.filter(pl.col("date") < date)["kept"].sum())
