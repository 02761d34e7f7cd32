"""A stored data set as a whole: its manifest, its underlyings and the snapshots of all of them.

`dataset.json` names every file that belongs to it, and is replaced last. Files are never changed once written, so a
reader sees one whole version even while an import runs.
"""

import datetime as dt
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import polars as pl

from volcli.core.atomic import discard_folder
from volcli.core.checks import as_names
from volcli.core.errors import DataError, StoreError, UsageError
from volcli.core.notes import Note
from volcli.market.filters import FilterOptions, Filters, Settings
from volcli.market.quotes import SNAPSHOT_KEY, PackedQuotes
from volcli.market.venue import Venue, clean_symbol
from volcli.store.home import Format, checked_name, home, lock_for, locked
from volcli.store.parts import QUOTE_FILES, Contents, Part, read_expiries, read_quotes

DEMO, DEMO_STOCKS = DEMOS = ("demo", "demo-stocks")
"""The simulated data sets, which are made on first use: an index, and several stocks."""
MANIFEST = "dataset.json"
DERIVED = "derived"
"""The folder, within a data set's, of what can be computed again from its quotes."""
FORMAT = 2


def folder_of(name: str) -> Path:
    return home() / "datasets" / checked_name("data set", name)


def lock_of(name: str) -> Path:
    return lock_for(f"dataset-{folder_of(name).name}")


def format_of(name: str) -> Format:
    return Format(FORMAT, f"Run `remove_dataset('{name}')`, and import its files again.")


def read_manifest(name: str) -> dict[str, Any]:
    """A data set's manifest, in whichever format it is."""
    if not exists(name):
        known = ", ".join(names())
        step = f"Choose from {known}." if known else "Run `import_chains(PATH)`."
        raise DataError(f"There is no data set {name!r}.", step)
    return format_of(folder_of(name).name).read_json(folder_of(name) / MANIFEST)


class Catalogue:
    """One version of a data set. `open_catalogue` also opens one of an earlier format."""

    def __init__(self, name: str, manifest: dict[str, Any]) -> None:
        self.folder = folder_of(name)
        self.name, self.format = self.folder.name, format_of(self.folder.name)
        with self.format.reading(self.folder / MANIFEST):
            self.settings = Settings(**manifest["settings"] | {"filters": Filters(**manifest["settings"]["filters"])})
            self.parts = [Part(**part) for part in manifest["parts"]]
            self.tables: dict[str, str] = manifest["tables"]
            self.notes = [Note(**note) for note in manifest["notes"]]
            self.last_rates = {
                currency: (dt.date.fromisoformat(day), float(rate))
                for currency, (day, rate) in manifest["rates"].items()
            }
            self.imported_at: str = manifest["imported_at"]
            self._venues = [Venue.from_record(record) for record in manifest["venues"]]
        self._held = frozenset[str](), pl.DataFrame()

    def table(self, kind: str) -> pl.DataFrame | None:
        """One of `underlyings`, `skipped`, `closes`, `dividends`, `series` and `events`, if the data set has it."""
        if kind not in self.tables:
            return None
        with self._still_stored():
            return self.format.read_table(self.folder / self.tables[kind])

    @cached_property
    def underlyings(self) -> pl.DataFrame:
        """Each one's `symbol`, the number of its `venue`, and its `first` and `last` day with a sound quote."""
        with self._still_stored():
            return self.format.read_table(self.folder / self.tables["underlyings"])

    @cached_property
    def venues(self) -> dict[str, Venue]:
        """Each underlying's terms, by its symbol. One that nothing names has the empty symbol."""
        return {symbol: self._venues[number] for symbol, number in self.underlyings.select("symbol", "venue").rows()}

    def span(self, symbol: str | None = None) -> tuple[dt.date, dt.date]:
        """The first and last day with a sound quote, of one underlying or of any."""
        first, last = self.underlyings.filter(is_of(symbol)).select(pl.min("first"), pl.max("last")).row(0)
        return first, last

    def filters_with(self, changes: FilterOptions | None) -> Filters:
        """Its filters, with any changes."""
        return (changes or FilterOptions()).applied_to(self.settings.filters)

    def covers_several(self, symbol: str | None) -> bool:
        """Whether a job that is given this symbol, or none, is for more than one underlying."""
        return symbol is None and len(self.underlyings) > 1

    def underlying(self, symbol: str | None) -> str:
        """The stored symbol that the user means. One underlying alone needs none."""
        if symbol is None and len(self.venues) == 1:
            return next(iter(self.venues))
        if symbol is not None and (stored := self.stored_symbol(symbol)) is not None:
            return stored
        listed = ", ".join(list(self.venues)[:6]) + (" and more" if len(self.venues) > 6 else "")
        if symbol is None:
            cause = f"Data set {self.name!r} holds {len(self.venues):,} underlyings: {listed}."
            raise UsageError(cause, "Choose one with `symbol`.")
        step = f"It holds {listed}." if listed else "Its underlying has no name: leave out `symbol`."
        if others := [name for name in names() if name != self.name]:
            step += f" `data` picks another data set: {', '.join(others[:8])}."
        raise DataError(f"Data set {self.name!r} has no underlying {clean_symbol(symbol)!r}.", step)

    def stored_symbol(self, name: str) -> str | None:
        """The underlying that a symbol, a root such as SPXW or an alias such as ODAX stands for, if it is stored."""
        if name in self.venues or (name := clean_symbol(name).lstrip("/")) in self.venues:
            return name
        from volcli.market.venue_files import shipped_exchanges  # Only another name than a stored one needs the files.

        aliases = {(exchange.name, exchange.symbols.get(name)) for exchange in shipped_exchanges().values()}
        found = (own for own, venue in self.venues.items() if name in venue.roots or (venue.name, own) in aliases)
        return next(found, None)

    def stale_symbols(self) -> list[str]:
        """The underlyings whose quotes end before the last day of the others on their venue."""
        names = pl.Series([venue.name for venue in self.venues.values()])
        return self.underlyings.filter(pl.col("last") < pl.max("last").over(names))["symbol"].to_list()

    def snapshots(
        self,
        symbols: str | Collection[str] | None = None,
        first: dt.date = dt.date.min,
        last: dt.date = dt.date.max,
        columns: Collection[str] = (),
    ) -> pl.DataFrame:
        """A row for each snapshot in a range, in order, with its counts, its carry and the number of its `part`."""
        wanted = pl.col("date").is_between(first, last) & is_of(symbols)
        held, index = self._held
        if symbols and held.issuperset(as_names(symbols)) and not columns:
            return index.filter(wanted)
        numbers = [
            number for number, part in enumerate(self.parts) if part.first <= str(last) and str(first) <= part.last
        ]
        scans = []
        for number in numbers or [0]:
            part = self.parts[number]
            with self._still_stored(), self.format.reading(path := self.folder / part.snapshots):
                rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
                rows.collect_schema()  # This reads the footer, so that a file which is cut short is named.
            # Even a test that every row passes makes the scan a third slower.
            if part.first < str(first) or str(last) < part.last:
                rows = rows.filter(wanted)
            elif symbols is not None:
                rows = rows.filter(is_of(symbols))
            if columns:
                rows = rows.select(pl.selectors.by_name({*SNAPSHOT_KEY, *columns}, require_all=False))
            scans.append(rows.with_columns(part=number))
        with self._still_stored(), self.format.reading(self.folder):
            # A lazy union of the scans takes twice as long.
            return pl.concat(pl.collect_all(scans), how="diagonal_relaxed").sort(SNAPSHOT_KEY)

    def hold_snapshots_of(self, symbols: Collection[str]) -> None:
        """Keeps some underlyings' `snapshots` in memory, for a job that asks often: each read opens every part."""
        if not self._held[0].issuperset(symbols):
            self._held = frozenset(symbols), self.snapshots(symbols)

    def expiries(self, snapshots: pl.DataFrame) -> pl.DataFrame:
        """The expiries of some of the `snapshots`, in their order. `kept` and `rest` count each one's quotes."""
        return pl.concat(self._read(read_expiries, part.expiries, rows) for part, rows in self._by_part(snapshots))

    def quotes(self, snapshots: pl.DataFrame, kind: str, columns: Collection[str] | None = None) -> PackedQuotes:
        """The quotes that some of the `snapshots` have in one of `QUOTE_FILES`, in their order."""
        return self._packed(snapshots, self.expiries(snapshots), kind, columns)

    def contents(self, snapshots: pl.DataFrame, columns: Collection[str] | None = None) -> Contents:
        """Some of the `snapshots`, with all their quotes, of which only some `columns` may be wanted."""
        expiries = self.expiries(snapshots)
        return Contents(snapshots, *(self._packed(snapshots, expiries, kind, columns) for kind in QUOTE_FILES))

    def bare_quotes(self, snapshots: pl.DataFrame, kind: str, columns: Collection[str] | None) -> pl.DataFrame:
        """The `quotes` of some snapshots without their expiries. Each has `kept_rows` or `rest_rows` of them."""
        read = partial(read_quotes, kind=kind, columns=columns)
        return pl.concat(
            (self._read(read, getattr(part, kind), rows) for part, rows in self._by_part(snapshots)), how="diagonal"
        )

    def _packed(
        self, snapshots: pl.DataFrame, expiries: pl.DataFrame, kind: str, columns: Collection[str] | None
    ) -> PackedQuotes:
        return PackedQuotes(
            expiries.with_columns(size=kind).drop(QUOTE_FILES), self.bare_quotes(snapshots, kind, columns)
        )

    def _read(
        self, read: Callable[[Path, pl.DataFrame], pl.DataFrame], name: str, snapshots: pl.DataFrame
    ) -> pl.DataFrame:
        """The rows that some of a part's snapshots have in one of its files."""
        with self._still_stored(), self.format.reading(self.folder / name):
            return read(self.folder / name, snapshots)

    @contextmanager
    def _still_stored(self) -> Iterator[None]:
        """A read that must not pass for damage if later changes have cleared this version's files away."""
        try:
            yield
        except StoreError as error:
            if read_manifest(self.name)["tables"] == self.tables:
                raise
            cause = f"Data set {self.name!r} was changed more than once while this was reading it."
            raise StoreError(cause, "Try again. Nothing is lost.") from error

    def _by_part(self, snapshots: pl.DataFrame) -> Iterator[tuple[Part, pl.DataFrame]]:
        """Runs of snapshots that are in one part."""
        if snapshots.is_empty():
            yield self.parts[0], snapshots
        start = 0
        for length, number in snapshots["part"].rle().struct.unnest().iter_rows():
            yield self.parts[number], snapshots.slice(start, length)
            start += length


def open_catalogue(name: str) -> Catalogue:
    """A data set, brought up to the present format first if an earlier release stored it."""
    if "parts" not in (manifest := read_manifest(name)):
        from volcli.store.migration import migrate  # It loads the writing side, which no other reader needs.

        migrate(name)
        manifest = read_manifest(name)
    return Catalogue(name, manifest)


def is_of(symbols: str | Collection[str] | None) -> pl.Expr:
    """Whether a row is of one underlying, of some, or with None of any."""
    return pl.lit(True) if symbols is None else pl.col("symbol").is_in(as_names(symbols))


def sole_symbol(symbols: list[str]) -> str | None:
    """The name of the only underlying. None if there are several, or it has no name."""
    return symbols[0] if len(symbols) == 1 and symbols[0] else None


def exists(name: str) -> bool:
    return (folder_of(name) / MANIFEST).exists()


def names() -> list[str]:
    return sorted(path.parent.name for path in (home() / "datasets").glob(f"[!.]*/{MANIFEST}"))


def last_imported() -> str:
    """The name of the default data set."""

    def imported_at(name: str) -> str:
        try:
            return str(read_manifest(name)["imported_at"])
        except (StoreError, KeyError):
            # Passing over it could silently answer from another underlying, so it is chosen and then reported.
            return dt.datetime.max.isoformat()

    return max((name for name in names() if name not in DEMOS), key=imported_at, default=DEMO)


def remove(name: str) -> None:
    """Deletes a data set."""
    with locked(lock_of(name)):
        if not exists(name):
            raise DataError(f"There is no data set {name!r}.", "See `list_datasets()`.")
        discard_folder(folder_of(name))
