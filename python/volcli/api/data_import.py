"""Importing chains, the simulated market's among them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from volcli.core.checks import check_seed, user_path
from volcli.core.errors import DataError
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED, Watch
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.cleaning.report import ImportReport
from volcli.store.datasets import DEMO
from volcli.store.export import write_table
from volcli.store.home import scratch_folder

Source = Path | str | Sequence[Path | str] | pl.DataFrame | pl.LazyFrame


@dataclass(frozen=True)
class DemoFiles:
    simulated: bool
    rows: int
    files: list[Path]


@contextmanager
def as_files(source: Source) -> Iterator[list[Path]]:
    """A frame becomes a scratch file, so that it is read and checked exactly as a file is."""
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        with scratch_folder() as scratch:
            write_table(source.lazy().collect(), file := scratch / "frame.parquet")
            yield [file]
        return
    listed = [source] if isinstance(source, Path | str) else source
    if not listed:
        raise DataError("No files were given.", "Name at least one file or folder.")
    yield [user_path(path) for path in listed]


def import_chains(
    source: Source, options: ImportOptions | None = None, *, threads: int | None = None, watch: Watch = UNWATCHED
) -> ImportReport:
    """Reads option chains, from files, folders or a frame, into a data set, or adds their days to one that exists."""
    from volcli.store import importer

    with as_files(source) as files:
        return importer.import_chains(files, options or ImportOptions(), thread_count(threads), watch)


def make_demo(*, seed: int = 0, threads: int | None = None, watch: Watch = UNWATCHED) -> ImportReport:
    """Simulates a market, and imports it as `demo` in place of any earlier one."""
    from volcli.demo.market import simulate_market

    with scratch_folder() as scratch:
        files = write_demo(scratch, seed=seed, full=False, threads=threads, watch=watch).files
        simulate_market(seed).dividends.write_csv(scratch / "dividends.csv")
        return import_chains(
            files,
            ImportOptions(name=DEMO, dividends=scratch / "dividends.csv", replace=True),
            threads=threads,
            watch=watch,
        )


def write_demo(
    folder: Path | str, *, seed: int = 0, full: bool = True, threads: int | None = None, watch: Watch = UNWATCHED
) -> DemoFiles:
    """Writes the simulated market in the Kaggle set's layout, by default at its full size."""
    from volcli.demo.chains import FULL, SMALL, YEARS_SIMULATED, write_chains

    check_seed(seed)
    files: list[Path] = []
    watch.report("Simulating a market", 0, len(YEARS_SIMULATED))
    for path in write_chains(user_path(folder), seed, FULL if full else SMALL, thread_count(threads)):
        files.append(path)
        watch.report("Simulating a market", len(files), len(YEARS_SIMULATED))
    return DemoFiles(True, pl.scan_parquet(files, glob=False).select(pl.len()).collect().item(), files)
