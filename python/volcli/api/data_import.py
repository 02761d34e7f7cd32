"""Importing chains, the simulated market's among them."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from volcli.api.result import Result
from volcli.core.checks import check_seed, user_path
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.stock_splits import split_notes
from volcli.ingest.cleaning.in_memory import last_snapshot, read_alone
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.files.sources import Source
from volcli.ingest.report import ImportReport
from volcli.market.snapshot import Snapshot
from volcli.store.catalogue import DEMO, DEMO_STOCKS
from volcli.store.datasets import Dataset
from volcli.store.home import scratch_folder


@dataclass(frozen=True)
class DemoFiles(Result):
    """The simulated market, written as files."""

    simulated: bool
    """Always true."""
    rows: int
    """The number of rows in all the files."""
    files: list[Path]
    """The files that were written."""


def import_chains(
    source: Source,
    options: ImportOptions | None = None,
    *,
    scheduler: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> ImportReport:
    """Reads option chains, from files, folders or a frame, into a data set, or adds their days to one that exists.

    With the address of a Dask `scheduler`, its workers do the work.
    """
    from volcli.store import importer

    report = importer.import_chains(source, options or ImportOptions(), thread_count(threads), watch, scheduler)
    if report.symbols > 1 or report.unchanged_days == report.days:
        return report
    splits = split_notes(Dataset(report.dataset, report.symbol), report.first, report.last)
    return replace(report, assumptions=[*report.assumptions, *splits])


def make_demo(
    *, stocks: bool = False, seed: int = 0, threads: int | None = None, watch: Watch = UNWATCHED
) -> ImportReport:
    """Simulates a market, and imports its index as `demo` or its `stocks` as `demo-stocks`, over earlier ones."""
    from volcli.demo.market import simulate_market
    from volcli.demo.stocks import dividends_paid

    with scratch_folder() as scratch:
        files = write_demo(scratch, stocks=stocks, seed=seed, full=False, threads=threads, watch=watch).files
        (dividends_paid() if stocks else simulate_market(seed).dividends).write_csv(paid := scratch / "dividends.csv")
        options = ImportOptions(name=DEMO_STOCKS if stocks else DEMO, dividends=paid, replace=True)
        return import_chains(files, options, threads=threads, watch=watch)


def write_demo(
    folder: Path | str,
    *,
    stocks: bool = False,
    seed: int = 0,
    full: bool = True,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> DemoFiles:
    """Writes the simulated index in the Kaggle set's layout, at its `full` size, or a file for each of the `stocks`."""
    from volcli.demo.chains import FULL, SMALL, YEARS_SIMULATED, write_chains
    from volcli.demo.stocks import write_stocks

    check_seed(seed)
    files: list[Path] = []
    if stocks:
        watch.report("Simulating stocks")
        files = write_stocks(user_path(folder), seed, thread_count(threads))
    else:
        watch.report("Simulating a market", 0, len(YEARS_SIMULATED))
        for path in write_chains(user_path(folder), seed, FULL if full else SMALL, thread_count(threads)):
            files.append(path)
            watch.report("Simulating a market", len(files), len(YEARS_SIMULATED))
    return DemoFiles(True, pl.scan_parquet(files, glob=False).select(pl.len()).collect().item(), files)


def read_snapshot(
    source: Source, options: ImportOptions | None = None, *, threads: int | None = None, watch: Watch = UNWATCHED
) -> Snapshot:
    """The last day of chain files or a frame, with every sound quote. Nothing is stored."""
    from volcli.store.importer import known_exchanges, series_of

    with read_alone(source, options or ImportOptions(), known_exchanges(), series_of, watch) as reading:
        return last_snapshot(reading, None, thread_count(threads))[0]
