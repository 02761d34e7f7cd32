"""Fetching the market series and the Kaggle set."""

import datetime as dt
from contextlib import closing
from dataclasses import dataclass, replace

import polars as pl

from volcli.api.data_import import import_chains
from volcli.api.data_market import MarketSeries, market_series
from volcli.core.errors import DataError
from volcli.core.watch import UNWATCHED, Watch
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.downloads import series as fetching
from volcli.ingest.downloads.kaggle import TERMS, download_kaggle_set
from volcli.ingest.report import ImportReport
from volcli.store.home import scratch_folder
from volcli.store.series import load_series, update_series

_MOST_MISSES = 3


@dataclass(frozen=True)
class Fetched(MarketSeries):
    """The series that are loaded after a download."""

    failed: list[str]
    """A message for each source that could not be had. The others are stored all the same."""
    terms: list[str]
    """Each source's terms of use."""


@dataclass(frozen=True)
class FetchedChains(ImportReport):
    """The report of an import of downloaded chains, with their terms of use."""

    terms: list[str]
    """Each source's terms of use."""


def fetch_market(*, watch: Watch = UNWATCHED) -> Fetched:
    """Downloads the market series from their publishers, and stores those that arrive whole."""
    today, stored = dt.date.today(), load_series()
    added, failed = list[pl.DataFrame](), list[DataError]()
    with scratch_folder() as scratch, closing(fetching.Downloader(scratch, stored, today, watch)) as downloader:

        def arrives(source: fetching.Source) -> bool:
            try:
                added.extend(downloader.fetch(source))
            except DataError as error:
                failed.append(error)
                return False
            return True

        for source in fetching.market_sources():
            arrives(source)
        misses = 0
        for source in fetching.treasury_sources(stored, today):
            misses = 0 if arrives(source) else misses + 1
            # The Treasury is out of reach, and each further year would only add to the wait.
            if misses == _MOST_MISSES:
                break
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
