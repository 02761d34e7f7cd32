"""Fetching the market series and the Kaggle set."""

import datetime as dt
from dataclasses import dataclass, replace

from volcli.api.importing import import_chains
from volcli.api.market import MarketSeries, market_series
from volcli.data import fetching
from volcli.data.importing.options import ImportOptions
from volcli.data.importing.report import ImportReport
from volcli.data.kaggle import TERMS, download_kaggle_set
from volcli.data.market.reading import read_series
from volcli.data.market.store import update_series
from volcli.data.tables.files import File
from volcli.domain.errors import DataError
from volcli.domain.watch import UNWATCHED, Watch
from volcli.storage.scratch import scratch_folder


@dataclass(frozen=True)
class Fetched(MarketSeries):
    failed: list[str]
    """A message for each source that could not be had. The others are stored all the same."""
    terms: list[str]


@dataclass(frozen=True)
class FetchedChains(ImportReport):
    terms: list[str]


def fetch_market(*, watch: Watch = UNWATCHED) -> Fetched:
    """Downloads the market series from their publishers, and stores those that arrive whole."""
    added, failed = [], []
    with scratch_folder() as scratch, fetching.new_client() as client:
        for source in fetching.market_sources(dt.date.today()):
            try:
                fetching.download(client, source, scratch / source.file, watch)
                added.append(read_series(File(scratch / source.file, source.file)))
            except DataError as error:
                failed.append(error)
    if not added:
        raise DataError(f"No source could be fetched. {failed[0].cause}", failed[0].next_step)
    update_series(added, [], watch)
    return Fetched(**vars(market_series()), failed=list(map(str, failed)), terms=list(fetching.TERMS.values()))


def fetch_spy(
    options: ImportOptions | None = None, *, threads: int | None = None, watch: Watch = UNWATCHED
) -> FetchedChains:
    """Downloads the Kaggle set of SPY chains (600 MB, kept in kagglehub's cache), and imports it."""
    files = sorted(download_kaggle_set(watch).rglob("*.parquet"))
    report = import_chains(files, replace(options or ImportOptions(), symbol="SPY"), threads=threads, watch=watch)
    return FetchedChains(**vars(report), terms=[TERMS])
