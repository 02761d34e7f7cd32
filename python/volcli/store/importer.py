"""An import from start to end: read, clean, compare with what is stored, commit."""

import datetime as dt
import re
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from typing import cast

import polars as pl

from volcli.core.cluster import Cluster, connected
from volcli.core.errors import DataError, UsageError
from volcli.core.notes import Note, counted, one_of_each_kind
from volcli.core.rows import first_and_last
from volcli.core.watch import Watch
from volcli.demo.market import simulate_market
from volcli.demo.stocks import earnings_dates
from volcli.ingest.cleaning.batches import Batcher
from volcli.ingest.cleaning.carry import GivenCarry, describe_carry
from volcli.ingest.cleaning.intake import Intake, Origin, first_underlyings
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.cleaning.settings import check_continues, differs, is_simulated, new_settings
from volcli.ingest.cleaning.tally import Tally
from volcli.ingest.cleaning.underlyings import UNNAMED, Underlyings
from volcli.ingest.files.sources import Paths, Source, are_files
from volcli.ingest.report import ImportReport
from volcli.ingest.vendors.reader import ChainFile, open_chains
from volcli.market.quotes import IS_USABLE, SEED_KEY
from volcli.market.venue_files import Exchange, read_exchanges, shipped_exchanges
from volcli.store.batch_writer import BatchWriter, LocalImport, WrittenBatch
from volcli.store.catalogue import DEMOS, exists, last_imported, open_catalogue, sole_symbol
from volcli.store.cluster_import import ClusterImport
from volcli.store.home import home, scratch_folder
from volcli.store.overlap import check_joins_up
from volcli.store.series import load_series
from volcli.store.transaction import Transaction, changing, spans_of

MARKET = "market"
"""The default name of a data set of several underlyings."""
_CLOSES_KEPT_BEFORE = dt.timedelta(days=400)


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


def import_chains(
    source: Source, options: ImportOptions, threads: int, watch: Watch, scheduler: str | None = None
) -> ImportReport:
    """Reads the source into the data set that the options name, or else into that of its underlying."""
    options = options.checked()
    if scheduler and not are_files(source):
        raise UsageError("A cluster reads files, and no frame or pipe.", "Give files, or leave out `scheduler`.")
    with connected(scheduler) if scheduler else nullcontext() as cluster:
        try:
            return _import(source, options, cluster, threads, watch)
        except _SeveralUnderlyings:
            return _import(source, replace(options, name=MARKET), cluster, threads, watch)


def _import(
    source: Source, options: ImportOptions, cluster: Cluster | None, threads: int, watch: Watch
) -> ImportReport:
    with scratch_folder() as scratch:
        files, exchanges = open_chains(source, options.hints(), scratch, watch), known_exchanges()
        first = next(files)
        seen, series = first_underlyings(first, options, exchanges), series_of(first)
        name = _name(options, seen.met, first)
        if exists(name):
            open_catalogue(name)
        with changing(name, watch) as change:
            steps: LocalImport | ClusterImport = LocalImport(chain([first], files), scratch, threads)
            if cluster:
                steps = ClusterImport(cluster, cast(Paths, source), options, change, series)
            try:
                report = _Import(change, options, first, seen, series, steps).run(watch)
            except (DataError, _SeveralUnderlyings):
                steps.discard()
                raise
            steps.discard()
            return report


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


class _Import:
    """One import into a data set whose lock is held."""

    def __init__(
        self,
        change: Transaction,
        options: ImportOptions,
        first: ChainFile,
        seen: Underlyings,
        series: pl.DataFrame,
        steps: LocalImport | ClusterImport,
    ) -> None:
        self._change, self._options, self._stored, self._steps = change, options, change.before, steps
        self._displaced = None if self._stored or (default := last_imported()) in DEMOS else default
        """The data set that commands used before this new one."""
        if self._stored:
            check_continues(self._stored.settings, change.name, options, first)
            self._settings, self._notes = self._stored.settings, list[Note]()
        else:
            self._settings, self._notes = new_settings(options, first, seen.venues.values())
        underlyings = Underlyings(options, seen.exchanges, change.name, self._stored.venues if self._stored else {})
        self.intake = Intake(options, self._settings, underlyings, series, Batcher(steps.folder), Origin.of(first))

    def run(self, watch: Watch) -> ImportReport:
        """Reads, cleans and writes the quotes, and commits them."""
        change, intake, stored = self._change, self.intake, self._stored
        is_named_after_one = self._options.name is None and change.name != MARKET and not self._settings.simulated
        for _ in self._steps.read(intake, watch):
            if is_named_after_one and len(intake.underlyings.met) > 1:
                raise _SeveralUnderlyings
        self._check_named()
        given_carry = intake.given_carry(stored.table("dividends") if stored else None)
        given_carry = replace(given_carry, last_rates=change.last_rates)
        venues, days = intake.underlyings.venues, intake.batcher.span()
        writer = BatchWriter(
            self._options, self._settings, venues, given_carry, stored, days, change.folder, change.format
        )
        return self._commit(self._steps.write(writer, intake.batcher.batches(), watch), given_carry)

    def _check_named(self) -> None:
        """Refuses an underlying without a name beside others, as it could be any of them."""
        underlyings = self.intake.underlyings
        if UNNAMED in underlyings.stored and (named := set(underlyings.venues) - {UNNAMED}):
            raise differs(self._change.name, "the symbol", "(none)", min(named))
        underlyings.check_nameless_file()

    def _commit(self, outcomes: list[WrittenBatch], given_carry: GivenCarry) -> ImportReport:
        change, intake, tally = self._change, self.intake, Tally.sum([outcome.tally for outcome in outcomes])
        left_out = tally.checked(intake)
        written = pl.concat((outcome.written for outcome in outcomes), how="diagonal_relaxed")
        added, notes, stored_days = written.filter(IS_USABLE), list[Note](), set[dt.date]()
        underlyings = self._stored.underlyings.drop("venue") if self._stored else spans_of(added)
        if len(added):
            if self._stored:
                stored_days = self._supersede([outcome.superseded for outcome in outcomes], added)
            change.parts += [outcome.part for outcome in outcomes if outcome.part]
            carry = describe_carry(
                added, tally.forwards, self._settings, dividends_given=given_carry.dividends is not None
            )
            notes = one_of_each_kind([*intake.notes, *self._notes, *tally.notes, *carry, *left_out])
            change.notes = list({note.kind: note for note in [*change.notes, *notes]}.values())
            self._keep_what_was_given(given_carry, added)
            spans = pl.concat([underlyings, spans_of(added)])
            underlyings = spans.group_by("symbol").agg(pl.min("first"), pl.max("last")).sort("symbol")
        skipped = tally.skipped(intake)
        self._keep_skipped(skipped, underlyings)
        change.commit(self._settings, underlyings, {**intake.underlyings.stored, **intake.underlyings.venues})
        return self._report(tally, added, stored_days, notes, skipped)

    def _supersede(self, superseded: list[pl.DataFrame | None], added: pl.DataFrame) -> set[dt.date]:
        """Forgets the stored snapshots that new ones take the place of, and returns the days that had quotes."""
        assert self._stored
        if not (self._options.replace or self.intake.underlyings.are_named_by_files):
            for (symbol,), own in added.partition_by("symbol", as_dict=True).items():
                check_joins_up(own, self._stored.snapshots(str(symbol)))
        gone = pl.concat((rows for rows in superseded if rows is not None), how="diagonal_relaxed")
        self._change.forget(gone)
        return set(gone.filter(IS_USABLE)["date"])

    def _keep_what_was_given(self, given_carry: GivenCarry, added: pl.DataFrame) -> None:
        change, tables = self._change, {}
        first, last = first_and_last(added)
        if isinstance(given_carry.spot, pl.DataFrame):
            # Realized vol then has every session, also where the chain has only some.
            closes = [given_carry.spot.filter(pl.col("date").is_between(first - _CLOSES_KEPT_BEFORE, last))]
            if self._stored and (earlier := self._stored.table("closes")) is not None:
                closes.insert(0, earlier)
            tables["closes"] = pl.concat(closes).unique(["symbol", "date"], keep="last").sort("symbol", "date")
        if self._options.dividends and given_carry.dividends is not None:
            tables["dividends"] = given_carry.dividends
        if self._settings.simulated:
            tables["series"] = given_carry.series
            if earnings_dates()["symbol"].is_in(list(self.intake.underlyings.venues)).any():
                tables["events"] = earnings_dates()
        change.tables |= {kind: change.write_table(kind, table) for kind, table in tables.items()}
        if given_carry.rate is not None:
            currencies = {venue.currency for venue in self.intake.underlyings.venues.values()}
            change.last_rates |= dict.fromkeys(sorted(currencies), (last, given_carry.rate))

    def _keep_skipped(self, skipped: dict[str, str], underlyings: pl.DataFrame) -> None:
        """Keeps the latest reason for each underlying of which no import could use anything."""
        earlier = self._stored.table("skipped") if self._stored else None
        if reasons := (dict(earlier.rows()) if earlier is not None else {}) | skipped:
            table = pl.DataFrame(sorted(reasons.items()), ["symbol", "reason"], orient="row")
            table = table.join(underlyings, on="symbol", how="anti", maintain_order="left")
            self._change.tables["skipped"] = self._change.write_table("skipped", table)

    def _days_stored_for_all(self, written: pl.DataFrame) -> set[dt.date]:
        """The days on which each underlying of some new snapshots had another already."""
        if not (self._stored and len(written) and self._options.snapshots == "all"):
            return set()
        earlier = self._stored.snapshots(None, *first_and_last(written), columns=["sound"]).filter(IS_USABLE)
        return set(written["date"]) - set(written.join(earlier, on=["symbol", "date"], how="anti")["date"])

    def _report(
        self, tally: Tally, written: pl.DataFrame, rewritten: set[dt.date], notes: list[Note], skipped: dict[str, str]
    ) -> ImportReport:
        usable, underlyings = tally.usable, self.intake.underlyings
        symbols, days = usable["symbol"].unique().sort(), usable["date"].unique().sort()
        added = set(written["date"])
        # Without `replace`, a stored day is only written again to take in more expiries.
        replaced = rewritten if self._options.replace else set()
        extended = (self._days_stored_for_all(written) | (added & rewritten)) - replaced
        if unchanged := len(days) - len(added):
            start = "The data set" if added else "Nothing changed: the data set"
            words = f"{start} already has {counted(unchanged, 'day')} of these, with the rate and spot of that time."
            notes = [Note(words, "unchanged", "replace", days=unchanged), *notes]
        if others := sorted(underlyings.others):
            words = f"Only {', '.join(symbols)} is imported. The files also hold {', '.join(others[:8])}"
            notes = [Note(words + (" and more." if len(others) > 8 else "."), "other symbols", "symbol"), *notes]
        if self._displaced and self._options.name is None:
            words = f"These go into a new data set, which commands now use, and not into {self._displaced!r}."
            notes = [Note(words, "new data set", "name", earlier=self._displaced), *notes]
        return ImportReport(
            dataset=self._change.name,
            simulated=self._settings.simulated,
            symbol=sole_symbol(symbols.to_list()),
            symbols=len(symbols),
            venue=", ".join(sorted({underlyings.venues[symbol].name for symbol in symbols})),
            days=len(days),
            snapshots=len(usable),
            first=days[0],
            last=days[-1],
            new_days=len(added - replaced - extended),
            replaced_days=len(added & replaced),
            extended_days=len(extended),
            unchanged_days=unchanged,
            read=tally.read(self.intake),
            kept=int(usable["kept"].cast(pl.Int64).sum()),
            sound=int(usable["sound"].cast(pl.Int64).sum()),
            dropped=tally.dropped(self.intake),
            skipped=skipped,
            assumptions=notes,
        )
