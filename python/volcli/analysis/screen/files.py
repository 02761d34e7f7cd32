"""The findings of a chain file or frame, with history borrowed from the store."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from volcli.analysis.figures.table import Figures
from volcli.analysis.figures.tenors import event_figures, with_tenors
from volcli.analysis.figures.trailing import trailing_figures
from volcli.analysis.screen.edges import judge
from volcli.analysis.screen.events import check_calendar
from volcli.analysis.screen.evidence import no_evidence
from volcli.analysis.screen.levels import FIGURES, LONGEST_RECALL, expiry_gaps, no_figures, surface_gaps
from volcli.analysis.screen.models import Judge, quotes_to_judge
from volcli.analysis.screen.request import PickFilters, Request, findings_for
from volcli.analysis.screen.survey import Survey
from volcli.core.errors import DataError, FitError, StoreError
from volcli.core.notes import Note, counted
from volcli.core.units import ONE_DAY, POINTS
from volcli.core.watch import Watch
from volcli.features.history import History
from volcli.features.spots import futures_rolls
from volcli.ingest.cleaning.in_memory import last_snapshot, read_alone
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.cleaning.solving import ImpliedDividends
from volcli.ingest.files.sources import STANDARD_INPUT, Source
from volcli.market.clock import term_structure
from volcli.market.events import EVENT_SCHEMA
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.market.snapshot import Snapshot
from volcli.models.mixture import Mixture
from volcli.store.catalogue import Catalogue, names, open_catalogue
from volcli.store.datasets import Dataset
from volcli.store.events import events_for, loaded_events
from volcli.store.importer import known_exchanges, series_of
from volcli.store.overlap import is_a_break
from volcli.store.runs import find_run
from volcli.store.screens import Findings
from volcli.store.series import history_of

_TRAILED = [*SNAPSHOT_KEY, "spot", "split", "events", *FIGURES]
"""The columns of earlier days' figures from which a later day's look back."""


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
    history, evidence, figures = None, None, None
    if lender:
        history = history_of(lender, snapshot, find_run(request.run).record.pool if request.run else None)
        if earlier := lender.dates(last=snapshot.date - ONE_DAY):
            plain = replace(request, model=None, run=None, filters=PickFilters())
            found = findings_for(lender.catalogue, lender.symbol, earlier[-1], plain, watch, with_network=False)
            evidence, figures = found.evidence, _figures_after(lender, snapshot, request.threads, watch)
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


def _figures_after(lender: Dataset, snapshot: Snapshot, threads: int, watch: Watch) -> pl.DataFrame | None:
    """A data set's figures before a snapshot's day, and then the snapshot's, as if it had been imported."""
    year, catalogue = (snapshot.date - LONGEST_RECALL, snapshot.date - ONE_DAY), lender.catalogue
    if not lender.dates(*year) or (smiles := _smiles_of(snapshot, threads)).is_empty():
        return None
    symbol, calendar = smiles["symbol"][0], events_for(catalogue)
    # A rank needs to see that a whole year is covered, and so a close from before it.
    is_wanted = pl.col("date").is_between(year[0] - LONGEST_RECALL, year[1])
    earlier = Figures(catalogue, lender.symbol or "", threads, watch, year).rows(is_wanted, _TRAILED)
    # The calendar knows the underlying by the data set's symbol, which a file may lack.
    smiles = smiles.with_columns(symbol=pl.lit(lender.symbol or ""))
    own = smiles.head(1).select(*SNAPSHOT_KEY, spot=snapshot.spot, split=_roll_of(snapshot, lender), is_close=True)
    own = with_tenors(own, smiles, {"atm_30": ("atm", 30)})
    own = event_figures(own, smiles, calendar, {lender.symbol or "": snapshot.venue})
    rows = pl.concat([earlier, own], how="diagonal_relaxed").with_columns(variance_swap_30=pl.lit(None, pl.Float64))
    closes = pl.concat([lender.closes.filter(pl.col("date") < snapshot.date), own["date", "spot"]])
    rows = rows.drop("realized_forecast_30", "iv_rank")
    latest = trailing_figures(
        rows, closes.with_columns(symbol=pl.lit(lender.symbol or "")), snapshot.venue, calendar
    ).tail(1)
    return pl.concat(part.select(*SNAPSHOT_KEY, *FIGURES) for part in (earlier, latest)).with_columns(
        symbol=pl.lit(symbol)
    )


def _roll_of(snapshot: Snapshot, lender: Dataset) -> float:
    """The roll of a future since the data set's close before, or 0."""
    if snapshot.venue.underlying != "futures":
        return 0.0
    days = lender.snapshot(lender.dates(last=snapshot.date - ONE_DAY)[-1]), snapshot
    expiries = pl.concat(
        day.expiries.select("expiry", "forward", symbol=pl.lit(""), date=day.date, time=day.date, spot=day.spot)
        for day in days
    )
    return float(futures_rolls(expiries, expiries)["roll"].sum())


def _smiles_of(snapshot: Snapshot, threads: int) -> pl.DataFrame:
    """Each expiry that has quotes near the money, with its count of `quotes`, and the fit's `atm` and `atm_error`."""
    smiles = term_structure(snapshot.quotes).unique("tau", keep="first", maintain_order=True)
    try:
        surface = Mixture(threads).calibrate(snapshot)
    except FitError:
        return smiles.clear()
    errors = pl.DataFrame(surface.parameters["expiries"]).select("tau", pl.col("atm_error") / POINTS)
    counts = snapshot.quotes.group_by("tau").len("quotes")
    smiles = smiles.join(errors.join(counts, on="tau"), on="tau", maintain_order="left")
    return smiles.with_columns(atm=surface.iv(0, smiles["tau"].to_numpy()))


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
    if not pl.select(is_a_break(pl.lit(snapshot.spot / close), pl.lit(snapshot.date - then), vol)).item():
        return None
    return f"The file's spot is {snapshot.spot:,.2f}, and data set {lender.name!r} has {close:,.2f} on {then}."
