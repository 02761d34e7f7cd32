"""The last snapshot of files or a frame, made without a store."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from volcli.core.errors import UsageError
from volcli.core.notes import Note, one_of_each_kind
from volcli.core.watch import Watch
from volcli.ingest.cleaning.batches import Batcher
from volcli.ingest.cleaning.carry import describe_carry
from volcli.ingest.cleaning.cleaning import clean
from volcli.ingest.cleaning.intake import Intake, Origin, SeriesOf, first_underlyings
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.cleaning.settings import new_settings
from volcli.ingest.cleaning.solving import ImpliedDividends
from volcli.ingest.cleaning.tally import Tally
from volcli.ingest.cleaning.underlyings import Underlyings
from volcli.ingest.files.sources import Source
from volcli.ingest.vendors.reader import open_chains
from volcli.market.quotes import SLICE_KEY, PackedQuotes
from volcli.market.snapshot import CHAIN_COLUMNS, Snapshot, snapshots_of
from volcli.market.venue_files import Exchange


@contextmanager
def read_alone(
    source: Source, options: ImportOptions, exchanges: Mapping[str, Exchange], series_of: SeriesOf, watch: Watch
) -> Iterator[Intake]:
    """The files of one underlying, read. The system's temporary folder holds whatever has to be unpacked."""
    with TemporaryDirectory() as folder:
        options, scratch = options.checked(), Path(folder)
        files = open_chains(source, options.hints(), scratch, watch)
        first = next(files)
        settings, notes = new_settings(options, first, first_underlyings(first, options, exchanges).venues.values())
        underlyings = Underlyings(options, exchanges, notes=notes)
        intake = Intake(options, settings, underlyings, series_of(first), Batcher(scratch), Origin.of(first))
        for file in chain([first], files):
            for _ in intake.add(file):
                watch.check()
        if len(symbols := sorted(intake.underlyings.met)) > 1:
            raise UsageError(
                f"The files hold {len(symbols):,} underlyings, such as {', '.join(symbols[:6])}.",
                "Choose one with `symbol`, or import them all first.",
            )
        yield intake


def last_snapshot(
    intake: Intake, dividends: pl.DataFrame | None, threads: int, seen: ImpliedDividends | None = None
) -> tuple[Snapshot, list[Note]]:
    """The last day's closing snapshot, with every sound quote, and what was assumed to make it.

    `seen` are the dividends that earlier days' quotes showed.
    """
    settings, venues, given_carry = intake.settings, intake.underlyings.venues, intake.given_carry(dividends)
    cleaned, tallies = None, []
    for batch in reversed(intake.batcher.batches()):
        if not (quotes := batch()).is_empty():
            relay = (seen, ImpliedDividends()) if seen else None
            cleaned = clean(quotes, settings, venues, given_carry, threads=threads, relay=relay)
            tallies.append(Tally.of(cleaned))
            if len(tallies[-1].usable):
                break
    tally = Tally.sum(tallies)
    left_out = tally.checked(intake)
    assert cleaned
    row = tallies[-1].usable.tail(1)
    is_last = cleaned.kept.expiries["snapshot"] == row["snapshot"][0]
    kept, rest = cleaned.kept.of_expiries(is_last), cleaned.rest.of_expiries(is_last)
    packed = PackedQuotes.joined([kept, rest])
    quotes = packed.with_verdicts(settings.filters.every_sound_quote(), is_grid=settings.is_grid, columns=CHAIN_COLUMNS)
    quotes = quotes.sort(*SLICE_KEY, "strike", "right")
    snapshot = next(snapshots_of(row, kept.expiries, quotes, venues[row["symbol"][0]], given_carry.dividends))
    carry = describe_carry(row, tally.forwards, settings, dividends_given=given_carry.dividends is not None)
    return snapshot, one_of_each_kind([*intake.notes, *tally.notes, *carry, *left_out])
