"""A stored data set as jobs read it: through filters, for all its underlyings or for one."""

import datetime as dt
import hashlib
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import polars as pl

from volcli.core.checks import DateLike, to_moment
from volcli.core.errors import DataError, UsageError, no_quotes_in_range
from volcli.core.notes import Note
from volcli.core.rows import in_blocks
from volcli.market.filters import Filters
from volcli.market.quotes import ALL_COLUMNS, SLICE_KEY, SNAPSHOT_KEY, PackedQuotes, stored_columns
from volcli.market.snapshot import CHAIN_COLUMNS, Snapshot, snapshots_of
from volcli.market.venue import Venue
from volcli.store.catalogue import Catalogue, names, read_manifest
from volcli.store.parts import Contents

_QUOTES_AT_ONCE = 500_000
_LONGEST_CLOSURE = dt.timedelta(days=5)
"""How long before a given moment its last snapshot may be."""


def open_catalogue(name: str) -> Catalogue:
    """A data set, brought up to the present format first if an earlier release stored it."""
    if "parts" not in (manifest := read_manifest(name)):
        from volcli.store.migration import migrate  # It loads the writing side, which no other reader needs.

        migrate(name)
        manifest = read_manifest(name)
    return Catalogue(name, manifest)


class Universe:
    """All the underlyings of a data set, read through filters."""

    def __init__(self, catalogue: Catalogue, filters: Filters | None = None) -> None:
        self.catalogue, self.name, self.settings = catalogue, catalogue.name, catalogue.settings
        self.filters = filters or self.settings.filters

    def closing(self, first: dt.date, last: dt.date, symbols: Collection[str] | None = None) -> pl.DataFrame:
        """The row of each underlying's closing snapshot on each day of a range, in order of date."""
        return self._nearest_the_close(self.catalogue.snapshots(symbols, first, last)).sort("date", "symbol")

    def at(self, when: DateLike) -> pl.DataFrame:
        """A row for each underlying that has one: its `latest` snapshot, a day's close, or its last by a time."""
        underlyings = self.catalogue.underlyings
        if when == "latest":
            current = underlyings.filter(~pl.col("symbol").is_in(self.catalogue.stale_symbols()))
            rows = self.catalogue.snapshots(None, current.select(pl.min("last")).item())
            rows = rows.filter(pl.col("sound") > 0, pl.col("symbol").is_in(current["symbol"].implode()))
            return rows.unique("symbol", keep="last", maintain_order=True)
        date, time = to_moment(when)
        rows = self.catalogue.snapshots(None, date - _LONGEST_CLOSURE if time else date, date).filter(
            pl.col("sound") > 0
        )
        if time:
            rows = rows.filter(pl.col("time") <= dt.datetime.combine(date, time))
            rows = rows.filter(date=pl.max("date")).unique("symbol", keep="last", maintain_order=True)
        if rows.is_empty():
            first, last = underlyings.select(pl.min("first"), pl.max("last")).row(0)
            raise DataError(f"Data set {self.name!r} has no quotes on {when}.", f"Its days run from {first} to {last}.")
        return self._nearest_the_close(rows)

    def kept_quotes(self, snapshots: pl.DataFrame, columns: Sequence[str] = ALL_COLUMNS) -> pl.DataFrame:
        """The kept quotes of some snapshots, which are in order of date."""
        return self._kept(snapshots, columns).unpacked(columns)

    def _kept(self, snapshots: pl.DataFrame, columns: Sequence[str]) -> PackedQuotes:
        wanted = stored_columns(columns)
        if self.filters == self.settings.filters:
            return self.catalogue.quotes(snapshots, "kept", wanted)
        own = pl.selectors.by_name(wanted, require_all=False)
        blocks = (block.kept for block in self._refiltered(snapshots))
        return PackedQuotes.joined([PackedQuotes(kept.expiries, kept.quotes.select(own)) for kept in blocks])

    def kept_in_any_order(self, snapshots: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        """The kept quotes of some snapshots. It spares their sorting."""
        contents, parts = self.catalogue.contents(snapshots.sort("part", *SNAPSHOT_KEY)), []
        for quotes in (contents.kept, contents.rest):
            kept = quotes.only(quotes.sifted(self.filters, is_grid=self.settings.is_grid).verdicts == 0)
            parts.append(kept.unpacked(columns))
        return pl.concat(parts)

    def all_quotes(self, snapshots: pl.DataFrame, columns: Sequence[str] = ALL_COLUMNS) -> pl.DataFrame:
        """Every quote of some snapshots, in no order, with its `status` under the filters."""
        return self._with_verdicts(self.catalogue.contents(snapshots), columns)

    def _nearest_the_close(self, snapshots: pl.DataFrame) -> pl.DataFrame:
        """The snapshot of each underlying's day that an import of closes alone would keep, if it has sound quotes."""
        if not snapshots.select(pl.struct("symbol", "date").is_duplicated().any()).item():
            return snapshots
        best = {
            symbol: self.catalogue.venues[symbol].best_hour
            for symbol in snapshots.filter(pl.col("sound") > 0)["symbol"].unique()
        }
        hour = (pl.col("time") - pl.col("date").cast(pl.Datetime("ms"))).dt.total_seconds() / 3600
        distance = (hour - pl.col("symbol").replace_strict(best, default=0.0, return_dtype=pl.Float64)).abs()
        ranked = snapshots.sort("symbol", "date", pl.col("sound") == 0, distance, "time")
        return ranked.unique(["symbol", "date"], keep="first", maintain_order=True)

    def _with_verdicts(self, contents: Contents, columns: Sequence[str]) -> pl.DataFrame:
        return pl.concat(
            quotes.with_verdicts(self.filters, is_grid=self.settings.is_grid, columns=columns)
            for quotes in (contents.kept, contents.rest)
        )

    def _recounted(self, days: pl.DataFrame) -> pl.DataFrame:
        days = days.with_columns(digest=pl.lit(0, pl.UInt64))
        return pl.concat(block.snapshots for block in self._refiltered(days))

    def _refiltered(self, snapshots: pl.DataFrame) -> Iterator[Contents]:
        for block in list(_blocks(snapshots)) or [snapshots]:
            yield self.catalogue.contents(block).refiltered(self.filters, is_grid=self.settings.is_grid)


class Closes(Universe):
    """Some underlyings' closing snapshots, which are read by the day."""

    @property
    def venues(self) -> dict[str, Venue]:
        """The terms of each of the data set's underlyings."""
        return self.catalogue.venues

    @cached_property
    def _closing(self) -> pl.DataFrame:
        """The row of each, in order of date."""
        raise NotImplementedError

    def read(
        self,
        first: dt.date = dt.date.min,
        last: dt.date = dt.date.max,
        *,
        columns: Sequence[str] = ALL_COLUMNS,
        only: pl.Series | None = None,
    ) -> pl.DataFrame:
        """The kept quotes of a range, or of `only` some of its days, in order of date, expiry, root and strike."""
        return self.kept_quotes(self._chosen(first, last, only), columns)

    def packed(self, first: dt.date, last: dt.date, columns: Sequence[str]) -> PackedQuotes:
        """The kept quotes of a range, from which these columns can be unpacked."""
        return self._kept(self._chosen(first, last, None), columns)

    def read_all(
        self, first: dt.date, last: dt.date, *, columns: Sequence[str] = ALL_COLUMNS, only: pl.Series | None = None
    ) -> pl.DataFrame:
        """Every quote of those days, in no order, with its `status` under the filters."""
        return self.all_quotes(self._chosen(first, last, only), columns)

    def _chosen(self, first: dt.date, last: dt.date, only: pl.Series | None) -> pl.DataFrame:
        days = self._closing.filter(pl.col("date").is_between(first, last))
        return days if only is None else days.filter(pl.col("date").is_in(only.implode()))


class Dataset(Closes):
    """The history of one underlying. Whatever is read by the day is that day's closing snapshot."""

    def __init__(self, source: str | Catalogue, symbol: str | None = None, filters: Filters | None = None) -> None:
        super().__init__(open_catalogue(source) if isinstance(source, str) else source, filters)
        self._key = _find_underlying(self.catalogue, symbol)
        self.symbol, self.venue = self._key or None, self.catalogue.venues[self._key]

    @property
    def simulated(self) -> bool:
        return self.settings.simulated

    def through(self, filters: Filters) -> "Dataset":
        """The same underlying, read through other filters."""
        other = Dataset(self.catalogue, self._key, filters)
        other.index = self.index
        return other

    def table(self, kind: str) -> pl.DataFrame | None:
        """The `closes` or `dividends` that were given for it, or a simulated data set's own `series`."""
        table = self.catalogue.table(kind)
        if table is None or "symbol" not in table:
            return table
        own = table.filter(symbol=self._key).drop("symbol")
        return own if len(own) else None

    @cached_property
    def index(self) -> pl.DataFrame:
        """A row for each snapshot that was read. Those of closed days are here too, with nothing sound."""
        return self.catalogue.snapshots(self._key)

    @cached_property
    def _closing(self) -> pl.DataFrame:
        return self._nearest_the_close(self.index)

    @cached_property
    def days(self) -> pl.DataFrame:
        """The row of each day's closing snapshot, whose `kept` counts the quotes that pass these filters."""
        if self.filters == self.settings.filters:
            return self._closing
        if self.filters == self.settings.filters.every_sound_quote():
            return self._closing.with_columns(kept="sound").drop("digest")
        return self._recounted(self._closing)

    @cached_property
    def closes(self) -> pl.DataFrame:
        """`date` and `spot`, also of the sessions without quotes for which closes were given."""
        closes, given = self._closing.select("date", "spot").drop_nulls(), self.table("closes")
        return closes if given is None else pl.concat([given, closes]).unique("date", keep="last").sort("date")

    def dates(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> list[dt.date]:
        """The days that have kept quotes."""
        return self._between(first, last)["date"].to_list()

    def span(self, first: dt.date, last: dt.date) -> tuple[dt.date, dt.date]:
        """The first and last day with kept quotes in a range, which must have some."""
        if dates := self.dates(first, last):
            return dates[0], dates[-1]
        if every := self.dates():
            raise no_quotes_in_range(self.name, every[0], every[-1])
        raise self._filtered_out("")

    def counts(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> pl.DataFrame:
        """`date` and `kept`, for the days that have kept quotes."""
        return self._between(first, last).select("date", "kept")

    def fingerprint(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> str:
        """A checksum that changes when, and only when, the kept quotes in the range do."""
        days = self._between(first, last)
        days = days if "digest" in days else self._recounted(days)
        return hashlib.sha256(days.select("date", "kept", "digest").write_csv().encode()).hexdigest()[:16]

    def expiries(self, first: dt.date, last: dt.date) -> pl.DataFrame:
        """Every expiry of a range that has a forward, also those without a kept quote."""
        expiries = self.catalogue.expiries(self._chosen(first, last, None))
        return expiries.with_columns(pl.col("root").cast(pl.Categorical))

    def snapshot(self, when: DateLike = "latest") -> Snapshot:
        """The `latest` snapshot, a day's closing one, or for a date with a time the last at or before it."""
        row = self.find(when)
        for snapshot in self.snapshots_at(row):
            return snapshot
        raise self._filtered_out(f" on {row['date'][0]}")

    def sound_snapshot(self, time: dt.datetime) -> Snapshot:
        """The snapshot that was taken at a moment, with every sound quote."""
        sound = self.through(self.filters.every_sound_quote())
        for snapshot in sound.snapshots_at(self.index.filter(time=time)):
            return snapshot
        raise DataError(f"{self._title} no longer has the quotes of {time}.", "Screen that day again.")

    def snapshots(self, first: dt.date, last: dt.date) -> Iterator[Snapshot]:
        """The closing snapshot of each day with kept quotes in a range."""
        return self.snapshots_at(self._chosen(first, last, None))

    def snapshots_at(self, rows: pl.DataFrame) -> Iterator[Snapshot]:
        """The snapshots of some rows of `index`, but for any without a kept quote."""
        dividends = self.table("dividends")
        for block in _blocks(rows.filter(pl.col("sound") > 0)):
            contents = self.catalogue.contents(block)
            chains = self._with_verdicts(contents, CHAIN_COLUMNS).sort("time", *SLICE_KEY, "strike", "right")
            yield from snapshots_of(block, contents.kept.expiries, chains, self.venue, dividends)

    def find(self, when: DateLike) -> pl.DataFrame:
        """The row of `index` that `snapshot` reads. If there is none, the error names the nearest days."""
        usable = self.index.filter(pl.col("sound") > 0)
        if when == "latest":
            return usable.tail(1)
        date, time = to_moment(when)
        if time is None:
            found = self._closing.filter(pl.col("sound") > 0, date=date)
        else:
            moment = dt.datetime.combine(date, time)
            found = usable.filter(pl.col("time").is_between(moment - _LONGEST_CLOSURE, moment)).tail(1)
        if len(found):
            return found
        dates = usable["date"].unique(maintain_order=True)
        if date in dates:
            first = usable.filter(date=date)["time"][0]
            raise DataError(f"{self._title} has no quotes by {when}.", f"That day's first are of {first:%H:%M}.")
        nearest = [*dates.filter(dates < date).tail(1), *dates.filter(dates > date).head(1)]
        raise DataError(
            f"{self._title} has no quotes on {date}.",
            f"The nearest {'dates are' if len(nearest) > 1 else 'date is'} {' and '.join(map(str, nearest))}.",
        )

    def stale_notes(self, when: DateLike) -> list[Note]:
        """A note if the `latest` snapshot is asked for, and the other underlyings have later ones."""
        if when != "latest" or self._key not in self.catalogue.stale_symbols():
            return []
        last, others = self.find(when)["date"][0], self.catalogue.underlyings["last"].max()
        return [
            Note(
                f"{self.symbol} is stale: its quotes end on {last}, and others' on {others!s}.", "stale", last=str(last)
            )
        ]

    @property
    def _title(self) -> str:
        is_alone = len(self.catalogue.underlyings) == 1
        return f"Data set {self.name!r}" if is_alone else f"{self.symbol} in data set {self.name!r}"

    def _filtered_out(self, when: str) -> DataError:
        return DataError(
            f"{self._title} has no quotes{when} that pass the filters ({self.filters}).",
            "Widen them, as with `min_days=0` or a larger `max_days`.",
        )

    def _between(self, first: dt.date, last: dt.date) -> pl.DataFrame:
        return self.days.filter(pl.col("date").is_between(first, last), pl.col("kept") > 0)


def _blocks(snapshots: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Snapshots in order of date, in groups that are small enough to read at once."""
    for first, last in in_blocks(snapshots["date"], snapshots["read"], _QUOTES_AT_ONCE):
        yield snapshots.filter(pl.col("date").is_between(first, last))


def stored_symbol(catalogue: Catalogue, name: str) -> str | None:
    """The underlying that a symbol, a root such as SPXW or an alias such as ODAX stands for, if it is stored."""
    if name in catalogue.venues:
        return name
    from volcli.market.venue_files import shipped_exchanges  # Only another name than the stored one needs the files.

    aliases = {(exchange.name, exchange.symbols.get(name)) for exchange in shipped_exchanges().values()}
    found = (
        stored for stored, venue in catalogue.venues.items() if name in venue.roots or (venue.name, stored) in aliases
    )
    return next(found, None)


def _find_underlying(catalogue: Catalogue, symbol: str | None) -> str:
    """The stored symbol that the user means, who may give a root such as SPXW."""
    venues = catalogue.venues
    if symbol is None and len(venues) == 1:
        return next(iter(venues))
    listed = ", ".join(list(venues)[:6]) + (" and more" if len(venues) > 6 else "")
    if symbol is None:
        raise UsageError(
            f"Data set {catalogue.name!r} holds {len(venues):,} underlyings: {listed}.", "Choose one with `symbol`."
        )
    wanted = symbol.strip().upper().lstrip("^$/")
    if (stored := stored_symbol(catalogue, wanted)) is not None:
        return stored
    step = f"It holds {listed}." if listed else "Its underlying has no name: leave out `symbol`."
    if others := [name for name in names() if name != catalogue.name]:
        step += f" `data` picks another data set: {', '.join(others[:8])}."
    raise DataError(f"Data set {catalogue.name!r} has no underlying {wanted!r}.", step)
