"""The steps of an import on one machine, and the one that a cluster shares: making a part of each batch of days."""

import datetime as dt
import math
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise, repeat
from pathlib import Path

import polars as pl

from volcli.core.watch import Watch
from volcli.ingest.cleaning.batches import Batch
from volcli.ingest.cleaning.carry import GivenCarry
from volcli.ingest.cleaning.cleaning import Cleaned, clean
from volcli.ingest.cleaning.intake import Intake
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.cleaning.solving import SIGHTING_COLUMNS, SIGHTINGS_LAST, ImpliedDividends
from volcli.ingest.cleaning.tally import Tally
from volcli.ingest.vendors.reader import ChainFile
from volcli.market.filters import Settings
from volcli.market.venue import Venue
from volcli.store.catalogue import Catalogue
from volcli.store.home import Format
from volcli.store.overlap import against_stored
from volcli.store.parts import Contents, Part, write_part

_BATCHES_AT_ONCE = 3
"""Further batches fill the cores while one is in a serial step or waits for the disk. More would only cost memory."""


@dataclass(frozen=True)
class WrittenBatch:
    """What became of one batch."""

    tally: Tally
    part: Part | None
    written: pl.DataFrame
    """The rows of the snapshots in that part."""
    superseded: pl.DataFrame | None


@dataclass(frozen=True)
class BatchWriter:
    """All that is needed to clean a batch and write it into `folder`, in any thread or on any machine."""

    options: ImportOptions
    settings: Settings
    venues: Mapping[str, Venue]
    given_carry: GivenCarry
    stored: Catalogue | None
    days: tuple[dt.date, dt.date]
    """The first and the last of all the batches."""
    folder: Path
    format: Format

    @property
    def solves_in_turn(self) -> bool:
        """Whether a batch waits for the dividends that the one before it shows, as computing American vols does."""
        return self.settings.iv == "recomputed" and any(venue.is_american for venue in self.venues.values())

    def stored_sightings(self) -> ImpliedDividends:
        """The dividends that the data set's own days showed."""
        if not (self.stored and self.solves_in_turn):
            return ImpliedDividends.among(None)
        first, last = self.days
        return ImpliedDividends.among(
            self.stored.snapshots(None, first - SIGHTINGS_LAST, last, columns=SIGHTING_COLUMNS)
        )

    def write(
        self, batch: Batch, relay: tuple[ImpliedDividends, ImpliedDividends], threads: int
    ) -> WrittenBatch | None:
        """Writes what is new in a batch as a part. None if the batch is empty."""
        with relay[1].following(relay[0]):
            if (cleaned := self._cleaned(batch(), relay, threads)) is None:
                return None
        contents, superseded = Contents(cleaned.snapshots, cleaned.kept, cleaned.rest), None
        if self.stored:
            overlap = against_stored(contents, self.stored, keep_all=self._keeps_all, replacing=self.options.replace)
            contents, superseded = overlap.contents, overlap.superseded
        part = write_part(self.folder, self.format, contents) if len(contents.snapshots) else None
        return WrittenBatch(Tally.of(cleaned), part, contents.snapshots, superseded)

    @property
    def _keeps_all(self) -> bool:
        return self.options.snapshots == "all"

    def _cleaned(
        self, quotes: pl.DataFrame, relay: tuple[ImpliedDividends, ImpliedDividends], threads: int
    ) -> Cleaned | None:
        """The quotes as snapshots. They are freed on return, as writing may wait for the disk."""
        if quotes.is_empty():
            return None
        return clean(
            quotes, self.settings, self.venues, self.given_carry, keep_all=self._keeps_all, threads=threads, relay=relay
        )


@dataclass(frozen=True)
class LocalImport:
    """The steps of an import, in this process. Quotes that do not fit in memory wait in `folder`."""

    files: Iterator[ChainFile]
    folder: Path
    threads: int

    def read(self, intake: Intake, watch: Watch) -> Iterator[None]:
        """Reads the files into `intake`, and yields after each piece."""
        pool = ThreadPoolExecutor(1)
        try:
            for file in self.files:
                if self.threads > 1:
                    # Looking a file over keeps only one core busy.
                    intake.batcher.read_ahead(pool)
                for _ in intake.add(file):
                    watch.check()
                    yield
            pool.shutdown()  # The caller goes on to use `intake` without its lock.
        finally:
            pool.shutdown(cancel_futures=True)

    def write(self, writer: BatchWriter, batches: list[Batch], watch: Watch) -> list[WrittenBatch]:
        """Makes a part of each batch."""
        sightings, outcomes = [writer.stored_sightings(), *(ImpliedDividends() for _ in batches)], []
        at_once = min(_BATCHES_AT_ONCE, len(batches)) if batches and self.threads > 1 else 1
        # Batches that are solved in turn need all the threads. Others only get in each other's way with them.
        share = self.threads if writer.solves_in_turn else math.ceil(self.threads / at_once)
        threads = [*repeat(share, len(batches) - 1), self.threads]  # The last one has the cores to itself.
        pool = ThreadPoolExecutor(at_once)
        try:
            watch.report("Cleaning quotes", 0, len(batches))
            for outcome in pool.map(writer.write, batches, pairwise(sightings), threads):
                outcomes.append(outcome)
                watch.report("Cleaning quotes", len(outcomes), len(batches))
        finally:
            pool.shutdown(cancel_futures=True)
        return list(filter(None, outcomes))

    def discard(self) -> None:
        """Nothing is kept to resume from."""
