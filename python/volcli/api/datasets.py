"""Importing, listing, describing, exporting and removing data sets."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from volcli.api.result import FromData, origin, unlisted
from volcli.data import dataset as store
from volcli.data.calendar import sessions
from volcli.data.dataset import DEMO, Dataset, Settings
from volcli.data.importing.options import ImportOptions
from volcli.data.importing.report import ImportReport, count_dropped
from volcli.domain.checks import DateLike, check_seed, date_range, to_date
from volcli.domain.errors import DataError, StoreError
from volcli.domain.machine import thread_count
from volcli.domain.watch import UNWATCHED, Watch
from volcli.storage.locks import lock_for, locked
from volcli.storage.scratch import scratch_folder

Paths = Path | str | Sequence[Path | str]

_EXPORTED_FIRST = ["date", "expiry", "strike", "right", "bid", "ask", "spot", "forward", "tau", "iv"]


@dataclass(frozen=True)
class Listing:
    default: str
    simulated: bool
    datasets: pl.DataFrame


@dataclass(frozen=True)
class Info(FromData):
    settings: Settings
    first: dt.date
    last: dt.date
    days: int
    read: int
    kept: int
    dropped: dict[str, int]
    years: pl.DataFrame
    """Days, missing sessions, and quotes read, kept and dropped for each reason."""
    gaps: pl.DataFrame
    """Runs of sessions without quotes."""
    assumptions: list[str]
    """Those of the imports whose days are stored. Counts in them are of the latest."""


@dataclass(frozen=True)
class Quotes(FromData):
    quotes: int
    table: pl.DataFrame = unlisted()


@dataclass(frozen=True)
class DemoFiles:
    simulated: bool
    rows: int
    files: list[Path]


def as_paths(paths: Paths) -> list[Path]:
    listed = [paths] if isinstance(paths, Path | str) else paths
    if not listed:
        raise DataError("No files were given.", "Name at least one file or folder.")
    return [Path(path).expanduser() for path in listed]


def open_dataset(name: str | None = None, watch: Watch = UNWATCHED) -> Dataset:
    """By default the last one imported, or else the demo, which is made on first use."""
    name = store.last_imported() if name is None else name
    if name.lower() == DEMO and not store.exists(DEMO):
        with locked(lock_for("making-demo"), watch):
            if not store.exists(DEMO):
                make_demo(watch=watch)
    return Dataset(name)


def resolve_day(dataset: Dataset, date: DateLike) -> dt.date:
    return dataset.dates()[-1] if date == "latest" else to_date(date)


def import_chains(
    paths: Paths, options: ImportOptions | None = None, *, threads: int | None = None, watch: Watch = UNWATCHED
) -> ImportReport:
    """Reads option chains into a data set, or adds their days to one that exists."""
    from volcli.data.importing import importer

    return importer.import_chains(as_paths(paths), options or ImportOptions(), thread_count(threads), watch)


def make_demo(*, seed: int = 0, threads: int | None = None, watch: Watch = UNWATCHED) -> ImportReport:
    """Simulates a market, and imports it as `demo` in place of any earlier one."""
    from volcli.data.demo.market import simulate_market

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
    from volcli.data.demo.chains import FULL, SMALL, YEARS_SIMULATED, write_chains

    check_seed(seed)
    files: list[Path] = []
    watch.report("Simulating a market", 0, len(YEARS_SIMULATED))
    for path in write_chains(Path(folder), seed, FULL if full else SMALL, thread_count(threads)):
        files.append(path)
        watch.report("Simulating a market", len(files), len(YEARS_SIMULATED))
    return DemoFiles(True, pl.scan_parquet(files, glob=False).select(pl.len()).collect().item(), files)


def list_datasets() -> Listing:
    """Every stored data set. A damaged one is listed with its `problem`."""

    def row(name: str) -> dict[str, object]:
        try:
            dataset = Dataset(name)
            days, settings = dataset.counts(), dataset.settings
        except StoreError as error:
            return {"name": name, "problem": str(error)}
        about = {
            "symbol": settings.symbol,
            "simulated": settings.simulated,
            "iv": settings.iv,
            "filters": settings.filters.preset,
        }
        return {
            "name": name,
            **about,
            "first": days["date"][0],
            "last": days["date"][-1],
            "days": len(days),
            "quotes": days["kept"].sum(),
        }

    schema = {
        "name": str,
        "symbol": str,
        "simulated": bool,
        "iv": str,
        "filters": str,
        "first": dt.date,
        "last": dt.date,
        "days": int,
        "quotes": int,
        "problem": str,
    }
    table, default = pl.DataFrame([row(name) for name in store.names()], schema), store.last_imported()
    return Listing(default, default == DEMO or bool(table.filter(name=default)["simulated"].any()), table)


def dataset_info(data: str | None = None, *, watch: Watch = UNWATCHED) -> Info:
    """Coverage, gaps and drop reasons, in all and by year."""
    dataset = open_dataset(data, watch)
    days, dates = dataset.days, dataset.dates()
    every = np.arange(np.datetime64(dates[0]), np.datetime64(dates[-1]) + 1)
    open_days = pl.DataFrame(
        {"date": every[np.is_busday(every, busdaycal=sessions(dataset.settings.calendar, dates[0], dates[-1]))]}
    )
    missing = open_days.with_row_index().join(dataset.counts(), on="date", how="anti", maintain_order="left")
    gaps = missing.group_by(pl.col("index") - pl.int_range(pl.len()), maintain_order=True).agg(
        first=pl.min("date"), last=pl.max("date"), sessions=pl.len()
    )
    dropped, year = count_dropped(days), pl.col("date").dt.year()
    years = [
        {
            "year": number,
            "days": (part["kept"] > 0).sum(),
            "missing": len(missing.filter(year == number)),
            "read": part["read"].sum(),
            "kept": part["kept"].sum(),
        }
        | dict.fromkeys(dropped, 0)
        | count_dropped(part)
        for number in range(days["date"][0].year, days["date"][-1].year + 1)
        for part in [days.filter(year == number)]
    ]
    return Info(
        **origin(dataset),
        settings=dataset.settings,
        first=dates[0],
        last=dates[-1],
        days=len(dates),
        read=int(days["read"].sum()),
        kept=int(days["kept"].sum()),
        dropped=dropped,
        years=pl.DataFrame(years),
        gaps=gaps.drop("index"),
        assumptions=dataset.assumptions,
    )


def quotes(
    data: str | None = None, *, first: DateLike | None = None, last: DateLike | None = None, watch: Watch = UNWATCHED
) -> Quotes:
    """The kept quotes, with their forwards and vols."""
    dataset = open_dataset(data, watch)
    table = dataset.read(*dataset.span(*date_range(first, last)))
    return Quotes(
        **origin(dataset), quotes=len(table), table=table.select(*_EXPORTED_FIRST, pl.exclude(_EXPORTED_FIRST))
    )


def remove_dataset(name: str) -> None:
    """Deletes a data set. Its runs stay, and can be scored on another."""
    store.remove(name)
