"""Fetching the market series and the Kaggle set."""

import datetime as dt
from dataclasses import dataclass, replace

from volcli.api.data_import import import_chains
from volcli.api.data_market import MarketSeries, market_series
from volcli.core.errors import DataError
from volcli.core.watch import UNWATCHED, Watch
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.cleaning.report import ImportReport
from volcli.ingest.downloads import series as fetching
from volcli.ingest.downloads.kaggle import TERMS, download_kaggle_set
from volcli.ingest.files.sources import File
from volcli.ingest.series import read_series
from volcli.store.home import scratch_folder
from volcli.store.series import update_series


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
