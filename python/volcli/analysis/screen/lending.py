"""What a stored data set lends to the screen of a file: its history, its figures and its dividends."""

import polars as pl

from volcli.analysis.figures.table import Figures
from volcli.analysis.figures.tenors import event_figures, with_tenors
from volcli.analysis.figures.trailing import trailing_figures
from volcli.analysis.screen.levels import FIGURES, LONGEST_RECALL
from volcli.core.errors import DataError, FitError, StoreError
from volcli.core.notes import Note
from volcli.core.units import ONE_DAY, POINTS
from volcli.core.watch import Watch
from volcli.features.spots import futures_rolls
from volcli.ingest.cleaning.solving import ImpliedDividends
from volcli.market.clock import term_structure
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.market.snapshot import Snapshot
from volcli.models.mixture import Mixture
from volcli.store.catalogue import Catalogue, names, open_catalogue
from volcli.store.datasets import Dataset
from volcli.store.events import events_for
from volcli.store.overlap import is_a_break

_TRAILED = [*SNAPSHOT_KEY, "spot", "split", "events", *FIGURES]
"""The columns of earlier days' figures from which a later day's look back."""


def find_lender(
    snapshot: Snapshot, catalogue: Catalogue | None, *, simulated: bool
) -> tuple[Dataset | None, list[Note]]:
    """The data set that has the snapshot's history, with a note on each that could not be used."""

    def holds_it(catalogue: Catalogue) -> bool:
        return snapshot.symbol in catalogue.venues and catalogue.settings.simulated == simulated

    if catalogue is not None:
        if snapshot.symbol and not holds_it(catalogue):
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
            if holds_it(catalogue := open_catalogue(other)):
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


def dividends_seen(lender: Dataset, snapshot: Snapshot, symbol: pl.Expr) -> ImpliedDividends:
    """The dividends that a data set's quotes showed before a snapshot's day, which an import would go by too."""
    return ImpliedDividends.among(lender.index.filter(pl.col("date") < snapshot.date).with_columns(symbol))


def figures_after(lender: Dataset, snapshot: Snapshot, threads: int, watch: Watch) -> pl.DataFrame | None:
    """A data set's figures before a snapshot's day, and then the snapshot's, as if it had been imported."""
    first, last = snapshot.date - LONGEST_RECALL, snapshot.date - ONE_DAY
    if not lender.dates(first, last) or (smiles := _smiles_of(snapshot, threads)).is_empty():
        return None
    # The calendar knows the underlying by the data set's symbol, which a file may lack.
    in_the_file, stored, calendar = smiles["symbol"][0], lender.symbol or "", events_for(lender.catalogue)
    smiles = smiles.with_columns(symbol=pl.lit(stored))
    own = smiles.head(1).select(*SNAPSHOT_KEY, spot=snapshot.spot, split=_roll_of(snapshot, lender), is_close=True)
    own = with_tenors(own, smiles, {"atm_30": ("atm", 30)})
    own = event_figures(own, smiles, calendar, {stored: snapshot.venue})

    # A rank needs to see that a whole year is covered, and so a close from before it.
    is_wanted = pl.col("date").is_between(first - LONGEST_RECALL, last)
    earlier = Figures(lender.catalogue, stored, threads, watch, (first, last)).rows(is_wanted, _TRAILED)
    rows = pl.concat([earlier, own], how="diagonal_relaxed").drop("realized_forecast_30", "iv_rank")
    rows = rows.with_columns(variance_swap_30=pl.lit(None, pl.Float64))
    closes = pl.concat([lender.closes.filter(pl.col("date") <= last), own["date", "spot"]])
    latest = trailing_figures(rows, closes.with_columns(symbol=pl.lit(stored)), snapshot.venue, calendar).tail(1)
    figures = pl.concat(part.select(*SNAPSHOT_KEY, *FIGURES) for part in (earlier, latest))
    return figures.with_columns(symbol=pl.lit(in_the_file))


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
