"""The screen of a chain file, with history borrowed from the store."""

import math
from dataclasses import replace

import polars as pl

from volcli.analysis.picks import PickFilters
from volcli.api.data import open_dataset
from volcli.api.data_import import Source, as_files
from volcli.api.screen import Request, Screen, screen_quotes
from volcli.core import defaults
from volcli.core.errors import DataError, StoreError
from volcli.core.units import DAYS_PER_YEAR
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import Past
from volcli.ingest.cleaning.options import ImportOptions
from volcli.store import datasets as store
from volcli.store.datasets import Dataset
from volcli.store.home import scratch_folder

_LEAST_JUMP, _MOST_DEVIATIONS = 0.2, 6
"""A log move of the spot beyond both means another underlying, or a split."""


def screen_file(
    source: Source,
    options: ImportOptions | None = None,
    *,
    top: int = defaults.SCREEN_TOP,
    run: str | None = None,
    filters: PickFilters | None = None,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Screen:
    """The last day of a chain file or frame, which is not stored.

    A data set of the same underlying lends its history, and its dividends unless others are given.
    """
    from volcli.store.importer import import_chains

    request, options = Request.checked(top, run, filters, threads), options or ImportOptions()
    with as_files(source) as files, scratch_folder() as scratch:
        report = import_chains(files, options, request.threads, watch, into=scratch / "file")
        chain = Dataset(scratch / "file")
        quotes, past = chain.day(report.last), Past(chain)
        history, notes = _history_for(chain, data)
        if history and (mismatch := _spot_mismatch(quotes, history)):
            if data is not None:
                raise DataError(mismatch, "Leave out --data, or name a data set of the same underlying.")
            history, notes = None, [*notes, f"{mismatch} Its history is not used."]
        if (
            history
            and not options.dividends
            and (dividends := history.table("dividends")) is not None
            and len(dividends)
        ):
            # Only the first reading tells the symbol and the spot, and so whose dividends these may be.
            dividends.write_parquet(lent := scratch / "dividends.parquet")
            report = import_chains(files, replace(options, dividends=lent), request.threads, watch, scratch / "paying")
            chain = Dataset(scratch / "paying")
            quotes = chain.day(report.last)
            notes.append(f"The dividends given are those of data set {history.name!r}.")
        if history:
            past = Past(history, unstored_close=(report.last, quotes["spot"][0]))
        result = screen_quotes(chain, quotes, past, request, watch, may_train=history is not None)
    return replace(result, dataset=files[0].name, notes=result.notes + notes + report.assumptions)


def _history_for(chain: Dataset, name: str | None) -> tuple[Dataset | None, list[str]]:
    """With a note on each data set that could not be looked at."""
    kind = chain.settings.symbol, chain.simulated
    if name is not None:
        named = open_dataset(name)
        if chain.settings.symbol and (named.settings.symbol, named.simulated) != kind:
            raise DataError(
                f"The file holds {kind[0]}, and data set {named.name!r} does not.", "Leave out --data, or name another."
            )
        return named, []
    same, notes = [], []
    for other in store.names() if chain.settings.symbol else ():
        try:
            dataset = Dataset(other)
        except StoreError as error:
            notes.append(f"Data set {other!r} is passed over. {error}")
            continue
        if (dataset.settings.symbol, dataset.simulated) == kind:
            same.append(dataset)
    return max(same, key=lambda dataset: dataset.imported_at, default=None), notes


def _spot_mismatch(quotes: pl.DataFrame, history: Dataset) -> str | None:
    """A file may name no symbol, so its spot has to vouch for it."""
    date, spot, vol = quotes.select(pl.first("date", "spot"), pl.median("iv")).row(0)
    closes = history.closes.filter(pl.col("date") <= date)
    if closes.is_empty():
        return None
    then, close = closes.select("date", "spot").row(-1)
    deviation = vol * math.sqrt((date - then).days / DAYS_PER_YEAR)
    if abs(math.log(spot / close)) <= max(_LEAST_JUMP, min(_MOST_DEVIATIONS * deviation, 1)):
        return None
    return f"The file's spot is {spot:,.2f}, and data set {history.name!r} has {close:,.2f} on {then}."
