"""The findings of a chain file or frame, with history borrowed from the store."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from volcli.analysis.screen.edges import judge
from volcli.analysis.screen.events import check_calendar
from volcli.analysis.screen.evidence import no_evidence
from volcli.analysis.screen.lending import dividends_seen, figures_after, find_lender
from volcli.analysis.screen.levels import expiry_gaps, no_figures, surface_gaps
from volcli.analysis.screen.models import Judge, quotes_to_judge
from volcli.analysis.screen.request import PickFilters, Request, findings_for
from volcli.analysis.screen.survey import Survey
from volcli.core.notes import Note, counted
from volcli.core.units import ONE_DAY
from volcli.core.watch import Watch
from volcli.features.history import History
from volcli.ingest.cleaning.in_memory import last_snapshot, read_alone
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.files.sources import STANDARD_INPUT, Source
from volcli.market.events import EVENT_SCHEMA
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.market.snapshot import Snapshot
from volcli.store.catalogue import Catalogue
from volcli.store.events import loaded_events
from volcli.store.histories import history_of
from volcli.store.importer import known_exchanges, series_of
from volcli.store.runs import find_run
from volcli.store.screens import Findings


def file_findings(
    source: Source, options: ImportOptions | None, named: Catalogue | None, request: Request, watch: Watch
) -> Findings:
    """The findings of a file's last day. History is lent by the data set that is `named`, or else by one that fits."""
    options = options or ImportOptions()
    with read_alone(source, options, known_exchanges(), series_of, watch) as reading:
        snapshot, assumptions = last_snapshot(reading, None, request.threads)
        simulated = reading.settings.simulated
        lender, notes = find_lender(snapshot, named, simulated=simulated)
        if lender and not options.dividends:
            symbol = pl.lit(snapshot.symbol or "").alias("symbol")
            if (dividends := lender.table("dividends")) is not None:
                snapshot, assumptions = last_snapshot(reading, dividends.with_columns(symbol), request.threads)
                notes.append(Note(f"The dividends given are those of data set {lender.name!r}.", "dividends lent"))
            elif len((seen := dividends_seen(lender, snapshot, symbol)).table()):
                snapshot, assumptions = last_snapshot(reading, None, request.threads, seen)
    history, evidence, figures = None, None, None
    if lender:
        history = history_of(lender, snapshot, find_run(request.run).record.pool if request.run else None)
        if earlier := lender.dates(last=snapshot.date - ONE_DAY):
            plain = replace(request, model=None, run=None, filters=PickFilters())
            found = findings_for(lender.catalogue, lender.symbol, earlier[-1], plain, watch, with_network=False)
            evidence, figures = found.evidence, figures_after(lender, snapshot, request.threads, watch)
    name = _name_of(source) or reading.name
    found = snapshot_findings(snapshot, history, request, watch, name, simulated, evidence, figures)
    return replace(found, notes=[*found.notes, *notes, *assumptions])


def snapshot_findings(
    snapshot: Snapshot,
    history: History | None,
    request: Request,
    watch: Watch,
    name: str,
    simulated: bool,
    evidence: pl.DataFrame | None = None,
    figures: pl.DataFrame | None = None,
) -> Findings:
    """The findings of a snapshot that need not be stored. Its `evidence` and `figures` rest on earlier days."""
    venue, venues = snapshot.venue, {snapshot.symbol or "": snapshot.venue}
    chain = judge(quotes_to_judge(snapshot), venue, request.threads).with_columns(snapshot=pl.lit(0, pl.UInt32))
    rows = chain.head(1).select(*SNAPSHOT_KEY, "snapshot", spot=snapshot.spot, on_futures=venue.on_futures)
    rows, calendar = rows.cast({"symbol": pl.String}), EVENT_SCHEMA.to_frame() if simulated else loaded_events()
    if request.filters.events:
        check_calendar(calendar)
    surfaces = surface_gaps(no_figures(rows) if figures is None else figures)
    survey = Survey.of(rows, chain, expiry_gaps(chain, venues), surfaces, calendar, venues)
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
