"""The screen of a chain file or frame, with history borrowed from the store."""

import math
from dataclasses import replace

import polars as pl

from volcli.analysis.screen import PickFilters
from volcli.api.data import open_whole
from volcli.api.screen import Request, Screen, screen_snapshot, stored_context
from volcli.core import defaults
from volcli.core.errors import DataError, StoreError
from volcli.core.machine import thread_count
from volcli.core.notes import Note
from volcli.core.units import DAYS_PER_YEAR
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import ONE_DAY
from volcli.ingest.cleaning.in_memory import last_snapshot, read_alone
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.files.sources import Source
from volcli.market.snapshot import Snapshot
from volcli.models.protocol import ModelLike, ModelOptions
from volcli.store.catalogue import names
from volcli.store.datasets import Dataset, open_catalogue
from volcli.store.series import history_of

_LEAST_JUMP, _MOST_DEVIATIONS = 0.2, 6
"""The log move of the spot, and its standard deviations, beyond both of which it is another underlying or a split."""


def read_snapshot(
    source: Source, options: ImportOptions | None = None, *, threads: int | None = None, watch: Watch = UNWATCHED
) -> Snapshot:
    """The last day of chain files or a frame, with every sound quote. Nothing is stored."""
    from volcli.store.importer import known_exchanges, series_of

    with read_alone(source, options or ImportOptions(), known_exchanges(), series_of, watch) as reading:
        return last_snapshot(reading, None, thread_count(threads))[0]


def screen_file(
    source: Source,
    options: ImportOptions | None = None,
    *,
    top: int = defaults.SCREEN_TOP,
    run: str | None = None,
    model: ModelLike | None = None,
    model_options: ModelOptions | None = None,
    filters: PickFilters | None = None,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Screen:
    """The screen of the last day of a chain file or frame, which is not stored.

    A data set of the same underlying lends its history, and its dividends unless others are given.
    """
    from volcli.store.importer import known_exchanges, series_of

    request = Request.checked(top, run, filters, threads, model, model_options, watch)
    options = options or ImportOptions()
    with read_alone(source, options, known_exchanges(), series_of, watch) as reading:
        snapshot, assumptions = last_snapshot(reading, None, request.threads)
        simulated = reading.settings.simulated
        lender, notes = _lender(snapshot, data, simulated=simulated)
        if lender and not options.dividends and (dividends := lender.table("dividends")) is not None:
            dividends = dividends.with_columns(symbol=pl.lit(snapshot.symbol or ""))
            snapshot, assumptions = last_snapshot(reading, dividends, request.threads)
            notes.append(Note(f"The dividends given are those of data set {lender.name!r}.", "dividends lent"))
    history, evidence = history_of(lender, snapshot) if lender else None, None
    if lender and (earlier := lender.dates(last=snapshot.date - ONE_DAY)):
        last = lender.find(earlier[-1])
        evidence = stored_context(lender.catalogue, lender.symbol or "", last, None, request.threads, watch).evidence
    result = screen_snapshot(snapshot, history, request, watch, reading.name, simulated, evidence=evidence)
    return replace(result, notes=[*result.notes, *notes, *assumptions])


def _lender(snapshot: Snapshot, name: str | None, *, simulated: bool) -> tuple[Dataset | None, list[Note]]:
    """The data set that has the snapshot's history, with a note on each that could not be used."""
    if name is not None:
        catalogue = open_whole(name)
        if snapshot.symbol and not (snapshot.symbol in catalogue.venues and catalogue.settings.simulated == simulated):
            raise DataError(
                f"The file holds {snapshot.symbol}, and data set {catalogue.name!r} does not.",
                "Leave out `data`, or name another.",
            )
        if mismatch := _spot_mismatch(snapshot, lender := Dataset(catalogue, snapshot.symbol)):
            raise DataError(mismatch, "Leave out `data`, or name a data set of the same underlying.")
        return lender, []
    holders, notes = [], []
    for other in names() if snapshot.symbol else ():
        try:
            catalogue = open_catalogue(other)
            if snapshot.symbol in catalogue.venues and catalogue.settings.simulated == simulated:
                holders.append(catalogue)
        except StoreError as error:
            notes.append(Note(f"Data set {other!r} is passed over. {error}"))
    if not holders:
        return None, notes
    lender = Dataset(max(holders, key=lambda catalogue: catalogue.imported_at), snapshot.symbol)
    if mismatch := _spot_mismatch(snapshot, lender):
        return None, [*notes, Note(f"{mismatch} Its history is not used.", "other underlying")]
    return lender, notes


def _spot_mismatch(snapshot: Snapshot, lender: Dataset) -> str | None:
    """Why the two cannot be one underlying, if so. A file may name no symbol, so its spot has to vouch for it."""
    closes = lender.closes.filter(pl.col("date") <= snapshot.date)
    if closes.is_empty():
        return None
    then, close = closes.select("date", "spot").row(-1)
    vol = snapshot.quotes.select(pl.median("iv")).item()
    deviation = vol * math.sqrt((snapshot.date - then).days / DAYS_PER_YEAR)
    if abs(math.log(snapshot.spot / close)) <= max(_LEAST_JUMP, min(_MOST_DEVIATIONS * deviation, 1)):
        return None
    return f"The file's spot is {snapshot.spot:,.2f}, and data set {lender.name!r} has {close:,.2f} on {then}."
