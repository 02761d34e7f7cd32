"""The findings of a chain file or frame, with history borrowed from the store."""

import math
from dataclasses import replace
from pathlib import Path

import polars as pl

from volcli.analysis.screen.edges import judge
from volcli.analysis.screen.events import check_calendar
from volcli.analysis.screen.evidence import no_evidence
from volcli.analysis.screen.levels import expiry_gaps, no_figures, surface_gaps
from volcli.analysis.screen.models import Judge, quotes_to_judge
from volcli.analysis.screen.request import PickFilters, Request, findings_for
from volcli.analysis.screen.survey import Survey
from volcli.core.errors import DataError, StoreError
from volcli.core.notes import Note, counted
from volcli.core.units import DAYS_PER_YEAR, ONE_DAY
from volcli.core.watch import Watch
from volcli.features.history import History
from volcli.ingest.cleaning.in_memory import last_snapshot, read_alone
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.cleaning.solving import ImpliedDividends
from volcli.ingest.files.sources import STANDARD_INPUT, Source
from volcli.market.events import EVENT_SCHEMA
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.market.snapshot import Snapshot
from volcli.store.catalogue import Catalogue, names, open_catalogue
from volcli.store.datasets import Dataset
from volcli.store.events import loaded_events
from volcli.store.importer import known_exchanges, series_of
from volcli.store.runs import find_run
from volcli.store.screens import Findings
from volcli.store.series import history_of

_LEAST_JUMP, _MOST_DEVIATIONS = 0.2, 6
"""The log move of the spot, and its standard deviations, beyond both of which it is another underlying or a split."""


def file_findings(
    source: Source, options: ImportOptions | None, named: Catalogue | None, request: Request, watch: Watch
) -> Findings:
    """The findings of a file's last day. History is lent by the data set that is `named`, or else by one that fits."""
    options = options or ImportOptions()
    with read_alone(source, options, known_exchanges(), series_of, watch) as reading:
        snapshot, assumptions = last_snapshot(reading, None, request.threads)
        simulated = reading.settings.simulated
        lender, notes = _lender(snapshot, named, simulated=simulated)
        if lender and not options.dividends:
            symbol = pl.lit(snapshot.symbol or "").alias("symbol")
            if (dividends := lender.table("dividends")) is not None:
                snapshot, assumptions = last_snapshot(reading, dividends.with_columns(symbol), request.threads)
                notes.append(Note(f"The dividends given are those of data set {lender.name!r}.", "dividends lent"))
            elif len((seen := _dividends_seen(lender, snapshot, symbol)).table()):
                snapshot, assumptions = last_snapshot(reading, None, request.threads, seen)
    history, evidence = None, None
    if lender:
        history = history_of(lender, snapshot, find_run(request.run).record.pool if request.run else None)
        if earlier := lender.dates(last=snapshot.date - ONE_DAY):
            plain = replace(request, model=None, run=None, filters=PickFilters())
            found = findings_for(lender.catalogue, lender.symbol, earlier[-1], plain, watch, with_network=False)
            evidence = found.evidence
    found = snapshot_findings(snapshot, history, request, watch, _name_of(source) or reading.name, simulated, evidence)
    return replace(found, notes=[*found.notes, *notes, *assumptions])


def snapshot_findings(
    snapshot: Snapshot,
    history: History | None,
    request: Request,
    watch: Watch,
    name: str,
    simulated: bool,
    evidence: pl.DataFrame | None = None,
) -> Findings:
    """The findings of a snapshot that need not be stored. It has no surface to rank, and no `evidence` of its own."""
    venue, venues = snapshot.venue, {snapshot.symbol or "": snapshot.venue}
    chain = judge(quotes_to_judge(snapshot), venue, request.threads).with_columns(snapshot=pl.lit(0, pl.UInt32))
    rows = chain.head(1).select(*SNAPSHOT_KEY, "snapshot", spot=snapshot.spot, on_futures=venue.on_futures)
    rows, calendar = rows.cast({"symbol": pl.String}), EVENT_SCHEMA.to_frame() if simulated else loaded_events()
    if request.filters.events:
        check_calendar(calendar)
    survey = Survey.of(rows, chain, expiry_gaps(chain, venues), surface_gaps(no_figures(rows)), calendar, venues)
    about = {"dataset": name, "simulated": simulated, "symbol": snapshot.symbol, "snapshot": snapshot}
    found = survey.findings(0, 0, no_evidence() if evidence is None else evidence, about)
    return Judge(request.model, request.run, request.threads, watch).one(found, snapshot, history)


def _name_of(source: Source) -> str | None:
    """What to call the files as they were given. The first that is read need not hold the quotes that are screened."""
    match source:
        case str() | Path() if source != STANDARD_INPUT:
            return Path(source).absolute().name
        case [one]:
            return _name_of(one)
        case [*several]:
            return counted(len(several), "file")
    return None


def _dividends_seen(lender: Dataset, snapshot: Snapshot, symbol: pl.Expr) -> ImpliedDividends:
    """The dividends that a data set's quotes showed before a snapshot's day, which an import would go by too."""
    return ImpliedDividends.among(lender.index.filter(pl.col("date") < snapshot.date).with_columns(symbol))


def _lender(snapshot: Snapshot, catalogue: Catalogue | None, *, simulated: bool) -> tuple[Dataset | None, list[Note]]:
    """The data set that has the snapshot's history, with a note on each that could not be used."""
    if catalogue is not None:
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
            notes.append(Note(f"Data set {other!r} is passed over. {error}", "data set passed over", dataset=other))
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
