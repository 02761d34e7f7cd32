"""An import from start to end: read, clean, compare with what is stored, commit."""

import datetime as dt
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path

import polars as pl

from volcli.core.errors import DataError, UsageError
from volcli.core.notes import Note, counted, one_of_each_kind
from volcli.core.watch import Watch
from volcli.demo.market import simulate_market
from volcli.demo.stocks import earnings_dates
from volcli.ingest.cleaning.batches import Batch, Batcher
from volcli.ingest.cleaning.carry import Surroundings, describe_carry
from volcli.ingest.cleaning.cleaning import clean
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.cleaning.reading import Origin, Reading, first_underlyings
from volcli.ingest.cleaning.report import ImportReport, Tally
from volcli.ingest.cleaning.settings import check_continues, differs, is_simulated, new_settings
from volcli.ingest.cleaning.solving import Sightings
from volcli.ingest.cleaning.underlyings import UNNAMED, Underlyings
from volcli.ingest.files.sources import Source
from volcli.ingest.vendors.reader import ChainFile, open_chains
from volcli.market.quotes import SEED_KEY
from volcli.market.venue_files import Exchange, read_exchanges, shipped_exchanges
from volcli.store.catalogue import DEMO_STOCKS, DEMOS, exists
from volcli.store.datasets import open_catalogue
from volcli.store.home import home, scratch_folder
from volcli.store.overlap import against_stored
from volcli.store.parts import Contents, Part
from volcli.store.series import load_series
from volcli.store.transaction import Transaction, changing, spans_of

MARKET = "market"
"""The default name of a data set of several underlyings."""
_BATCHES_AT_ONCE = 3
"""Further batches fill the cores while one is in a serial step or waits for the disk. More would only cost memory."""
_CLOSES_KEPT_BEFORE = dt.timedelta(days=400)
_MOST_JUMP, _SUDDEN = 1.8, dt.timedelta(days=10)
"""The factor by which a spot may move within so many days. A two-for-one split is just beyond it."""


class _SeveralUnderlyings(Exception):
    """A second underlying, in files whose data set was named after their first."""


def known_exchanges() -> dict[str, Exchange]:
    """The venue files in the store's `venues` folder, and then those that come with volcli."""
    own = read_exchanges(sorted((home() / "venues").glob("*.toml")))
    return own | {name: exchange for name, exchange in shipped_exchanges().items() if name not in own}


def series_of(file: ChainFile) -> pl.DataFrame:
    """The market series that go with a file: the stored ones, or for simulated quotes those of their own market."""
    seed = file.metadata.get(SEED_KEY)
    return load_series() if seed is None else simulate_market(int(seed)).series


def import_chains(source: Source, options: ImportOptions, threads: int, watch: Watch) -> ImportReport:
    """Reads the source into the data set that the options name, or else into that of its underlying."""
    try:
        return _import(source, options.checked(), threads, watch)
    except _SeveralUnderlyings:
        return _import(source, replace(options.checked(), name=MARKET), threads, watch)


def _import(source: Source, options: ImportOptions, threads: int, watch: Watch) -> ImportReport:
    with scratch_folder() as scratch:
        files, exchanges = open_chains(source, options.hints(), scratch, watch), known_exchanges()
        first = next(files)
        seen = first_underlyings(first, options, exchanges)
        name = _name(options, seen.met, first)
        if exists(name):
            open_catalogue(name)
        with changing(name, watch) as change:
            job = _Import(change, options, first, seen, scratch)
            for file in chain([first], files):
                for _ in job.reading.add(file):
                    watch.check()
                    if options.name is None and name != MARKET and job.has_several_underlyings():
                        raise _SeveralUnderlyings
            return job.finish(threads, watch)


def _name(options: ImportOptions, symbols: list[str], first: ChainFile) -> str:
    if options.name is not None:
        name = options.name
    elif is_simulated(first):
        name = "simulated"
    elif len(symbols) > 1:
        name = MARKET
    else:
        named = next(iter(symbols), options.symbol) or first.stem or "frame"
        name = re.sub(r"[^\w-]+", "-", named, flags=re.ASCII)[:60].strip("-_") or "chain"
    if name.lower() in DEMOS and not is_simulated(first):
        raise UsageError(f"The name {name!r} is kept for the simulated market.", "Give another `name`.")
    return name


@dataclass(frozen=True)
class _Outcome:
    """What became of one batch."""

    tally: Tally
    part: Part | None
    written: pl.DataFrame
    """The rows of the snapshots in that part."""
    superseded: pl.DataFrame | None


class _Import:
    def __init__(
        self, change: Transaction, options: ImportOptions, first: ChainFile, seen: Underlyings, scratch: Path
    ) -> None:
        self._change, self._options, self._stored = change, options, change.before
        if self._stored:
            check_continues(self._stored.settings, change.name, options, first)
            self._settings, self._notes = self._stored.settings, list[Note]()
        else:
            self._settings, self._notes = new_settings(options, first, seen.venues.values())
        underlyings = Underlyings(options, seen.exchanges, change.name, self._stored.venues if self._stored else {})
        self.reading = Reading(
            options, self._settings, underlyings, series_of(first), Batcher(scratch), Origin.of(first)
        )

    def has_several_underlyings(self) -> bool:
        return not self._settings.simulated and len(self.reading.underlyings.met) > 1

    def finish(self, threads: int, watch: Watch) -> ImportReport:
        """Cleans and writes what was read, and commits it."""
        self._check_named()
        around = self.reading.surroundings(self._stored.table("dividends") if self._stored else None)
        around = replace(around, last_rates=self._change.last_rates)
        batches, outcomes = self.reading.batcher.batches(), []
        sightings = [
            Sightings.among(self._stored.snapshots() if self._stored else None),
            *(Sightings() for _ in batches),
        ]

        def process(batch: Batch, relay: tuple[Sightings, Sightings]) -> _Outcome | None:
            with relay[1].following(relay[0]):
                return self._process(batch, around, threads, relay)

        pool = ThreadPoolExecutor(_BATCHES_AT_ONCE if threads > 1 else 1)
        try:
            watch.report("Cleaning quotes", 0, len(batches))
            for outcome in pool.map(process, batches, pairwise(sightings)):
                outcomes.append(outcome)
                watch.report("Cleaning quotes", len(outcomes), len(batches))
        finally:
            pool.shutdown(cancel_futures=True)
        return self._commit([outcome for outcome in outcomes if outcome], around)

    def _check_named(self) -> None:
        """Refuses an underlying without a name beside others, as it could be any of them."""
        symbols = {*self.reading.underlyings.venues, *self.reading.underlyings.stored}
        if UNNAMED not in symbols or len(symbols) == 1:
            return
        named = min(symbols - {UNNAMED})
        if UNNAMED in self.reading.underlyings.stored:
            raise differs(self._change.name, "the symbol", "(none)", named)
        raise DataError(
            f"Some of the files hold {named}, and others do not say which underlying they hold.",
            "Import each underlying's files on their own, with `symbol`.",
        )

    def _process(
        self, batch: Batch, around: Surroundings, threads: int, relay: tuple[Sightings, Sightings]
    ) -> _Outcome | None:
        if (quotes := batch()).is_empty():
            return None
        keep_all, venues = self._options.snapshots == "all", self.reading.underlyings.venues
        cleaned = clean(quotes, self._settings, venues, around, keep_all=keep_all, threads=threads, relay=relay)
        contents, superseded = Contents.split(cleaned.snapshots, cleaned.quotes, cleaned.verdicts), None
        if self._stored:
            overlap = against_stored(contents, self._stored, keep_all=keep_all, replacing=self._options.replace)
            contents, superseded = overlap.contents, overlap.superseded
        part = self._change.write_part(contents) if len(contents.snapshots) else None
        return _Outcome(Tally.of(cleaned), part, contents.snapshots, superseded)

    def _commit(self, outcomes: list[_Outcome], around: Surroundings) -> ImportReport:
        change, reading, tally = self._change, self.reading, Tally.sum([outcome.tally for outcome in outcomes])
        left_out = tally.checked(reading)
        written = pl.concat((outcome.written for outcome in outcomes), how="diagonal_relaxed")
        added, notes, stored_days = written.filter(pl.col("sound") > 0), list[Note](), set[dt.date]()
        underlyings = self._stored.underlyings.drop("venue") if self._stored else spans_of(added)
        if len(added):
            if self._stored:
                stored_days = self._supersede([outcome.superseded for outcome in outcomes], added)
            change.parts += [outcome.part for outcome in outcomes if outcome.part]
            carry = describe_carry(added, tally.forwards, self._settings, dividends_given=around.dividends is not None)
            notes = one_of_each_kind([*reading.notes, *self._notes, *tally.notes, *carry, *left_out])
            change.notes = list({note.kind: note for note in [*change.notes, *notes]}.values())
            self._keep_what_was_given(around, added)
            spans = pl.concat([underlyings, spans_of(added)])
            underlyings = spans.group_by("symbol").agg(pl.min("first"), pl.max("last")).sort("symbol")
        change.commit(self._settings, underlyings, {**reading.underlyings.stored, **reading.underlyings.venues})
        return self._report(tally, set(added["date"]), stored_days, notes)

    def _supersede(self, superseded: list[pl.DataFrame | None], added: pl.DataFrame) -> set[dt.date]:
        """Forgets the stored snapshots that new ones take the place of, and returns the days that had quotes."""
        assert self._stored
        if not (self._options.replace or self.reading.underlyings.are_named_by_files):
            for (symbol,), own in added.partition_by("symbol", as_dict=True).items():
                _check_joins_up(own, self._stored.snapshots(str(symbol)))
        gone = pl.concat((rows for rows in superseded if rows is not None), how="diagonal_relaxed")
        self._change.forget(gone)
        return set(gone.filter(pl.col("sound") > 0)["date"])

    def _keep_what_was_given(self, around: Surroundings, added: pl.DataFrame) -> None:
        change, tables = self._change, {}
        first, last = added.select(pl.min("date").alias("first"), pl.max("date")).row(0)
        if isinstance(around.spot, pl.DataFrame):
            # Realized vol then has every session, also where the chain has only some.
            closes = [around.spot.filter(pl.col("date").is_between(first - _CLOSES_KEPT_BEFORE, last))]
            if self._stored and (earlier := self._stored.table("closes")) is not None:
                closes.insert(0, earlier)
            tables["closes"] = pl.concat(closes).unique(["symbol", "date"], keep="last").sort("symbol", "date")
        if self._options.dividends and around.dividends is not None:
            tables["dividends"] = around.dividends
        if self._settings.simulated:
            tables["series"] = around.series
        if change.name == DEMO_STOCKS:
            tables["events"] = earnings_dates()
        change.tables |= {kind: change.write_table(kind, table) for kind, table in tables.items()}
        if around.rate is not None:
            currencies = {venue.currency for venue in self.reading.underlyings.venues.values()}
            change.last_rates |= dict.fromkeys(sorted(currencies), (last, around.rate))

    def _report(self, tally: Tally, added: set[dt.date], stored: set[dt.date], notes: list[Note]) -> ImportReport:
        usable, underlyings = tally.usable, self.reading.underlyings
        symbols, days = usable["symbol"].unique().sort(), usable["date"].unique().sort()
        if unchanged := len(days) - len(added):
            start = "The data set" if added else "Nothing changed: the data set"
            words = f"{start} already has {counted(unchanged, 'day')} of these, with the rate and spot of that time."
            notes = [Note(words, "unchanged", "replace", days=unchanged), *notes]
        if others := sorted(underlyings.others):
            words = f"Only {', '.join(symbols)} is imported. The files also hold {', '.join(others[:8])}"
            notes = [Note(words + (" and more." if len(others) > 8 else "."), "other symbols", "symbol"), *notes]
        return ImportReport(
            dataset=self._change.name,
            simulated=self._settings.simulated,
            symbol=symbols[0] or None if len(symbols) == 1 else None,
            symbols=len(symbols),
            venue=", ".join(sorted({underlyings.venues[symbol].name for symbol in symbols})),
            days=len(days),
            snapshots=len(usable),
            first=days[0],
            last=days[-1],
            new_days=len(added - stored),
            replaced_days=len(added & stored),
            unchanged_days=unchanged,
            read=tally.read(self.reading),
            kept=int(usable["kept"].cast(pl.Int64).sum()),
            sound=int(usable["sound"].cast(pl.Int64).sum()),
            dropped=tally.dropped(self.reading),
            skipped=tally.skipped(self.reading),
            assumptions=notes,
        )


def _check_joins_up(added: pl.DataFrame, stored: pl.DataFrame) -> None:
    """Refuses new days whose spot jumps from that of the stored days beside them."""
    parts = [days.select("date", "spot", new=days is added) for days in (stored, added)]
    days = pl.concat(parts).drop_nulls().unique("date", keep="last").sort("date")
    jumps = days.with_columns(pl.all().shift().name.suffix("_before")).filter(
        pl.col("new") != pl.col("new_before"),
        pl.col("date") - pl.col("date_before") <= _SUDDEN,
        ~(pl.col("spot") / pl.col("spot_before")).is_between(1 / _MOST_JUMP, _MOST_JUMP),
    )
    if len(jumps):
        date, spot, _, date_before, spot_before, _ = jumps.row(0)
        raise DataError(
            f"The spot goes from {spot_before:g} on {date_before} to {spot:g} on {date}, "
            "so these files look like another underlying.",
            "Give another `name`. If it is a split or a crash, add `replace=True`.",
        )
