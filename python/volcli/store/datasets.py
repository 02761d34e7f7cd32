"""A stored data set, for reading.

`dataset.json` names every file that belongs to it, and is replaced last. Files are never changed
once written, so a reader sees one whole version even while an import runs.
"""

import datetime as dt
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from volcli.core.atomic import discard_folder
from volcli.core.errors import DataError, StoreError
from volcli.ingest.cleaning.roots import ON_FUTURES
from volcli.market.filters import Filters
from volcli.market.venue import Venue
from volcli.market.venue_files import shipped_exchanges
from volcli.store.home import Format, checked_name, home, lock_for, locked
from volcli.store.parts import ALL_COLUMNS, assemble, runs_of

DEMO = "demo"
MANIFEST = "dataset.json"


@dataclass(frozen=True)
class Settings:
    """What holds for every day of a data set."""

    symbol: str | None
    iv: str
    exercise: str
    calendar: str
    filters: Filters
    prices: str
    """`bid and ask`, `mid` or `none`."""
    is_grid: bool
    simulated: bool

    @property
    def on_futures(self) -> bool:
        return self.symbol in ON_FUTURES


def folder_of(name: str | Path) -> Path:
    """A path is a data set outside the store, such as a file that is only being looked at."""
    return name if isinstance(name, Path) else home() / "datasets" / checked_name("data set", name)


def lock_of(name: str | Path) -> Path:
    return name.with_suffix(".lock") if isinstance(name, Path) else lock_for(f"dataset-{folder_of(name).name}")


def format_of(name: str) -> Format:
    return Format(1, f"Run `volcli data remove {name}`, and import its files again.")


class Dataset:
    def __init__(self, name: str | Path) -> None:
        self.folder = folder_of(name)
        self.name, self._format = self.folder.name, format_of(self.folder.name)
        if not exists(name):
            known = ", ".join(names())
            raise DataError(
                f"There is no data set {name!r}.",
                f"Choose from {known}." if known else "Run `volcli data import PATH`.",
            )
        manifest = self._format.read_json(self.folder / MANIFEST)
        with self._format.reading(self.folder / MANIFEST):
            stored: dict[str, Any] = manifest["settings"]
            stored["filters"] = Filters(**stored["filters"])
            self.settings = Settings(**stored)
            self.tables: dict[str, str] = manifest["tables"]
            self.assumptions: list[str] = manifest["assumptions"]
            self.imported_at: str = manifest["imported_at"]

    @property
    def simulated(self) -> bool:
        return self.settings.simulated

    @cached_property
    def venue(self) -> Venue:
        venue = shipped_exchanges()["us"].venue(self.settings.symbol)
        underlying = "futures" if self.settings.on_futures else "spot"
        return replace(venue, exercise=self.settings.exercise, calendar=self.settings.calendar, underlying=underlying)

    def table(self, kind: str) -> pl.DataFrame | None:
        """`days`, `closes`, or, where the data set has them, `dividends` and its own `series`."""
        return self._format.read_table(self.folder / self.tables[kind]) if kind in self.tables else None

    @cached_property
    def days(self) -> pl.DataFrame:
        """One row for each date read: its part, spot, counts and digest. Closed days are here too, with none kept."""
        return self._format.read_table(self.folder / self.tables["days"])

    @cached_property
    def closes(self) -> pl.DataFrame:
        return self._format.read_table(self.folder / self.tables["closes"])

    def dates(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> list[dt.date]:
        """The days that have kept quotes."""
        return self._between(first, last)["date"].to_list()

    def span(self, first: dt.date, last: dt.date) -> tuple[dt.date, dt.date]:
        """The first and last day with quotes in a range, which must have some."""
        if not (dates := self.dates(first, last)):
            every = self.dates()
            raise DataError(
                f"Data set {self.name!r} has no quotes in that range.", f"Its days run from {every[0]} to {every[-1]}."
            )
        return dates[0], dates[-1]

    def counts(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> pl.DataFrame:
        return self._between(first, last).select("date", "kept")

    def fingerprint(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> str:
        """Changes when, and only when, the kept quotes in the range do."""
        days = self._between(first, last).select("date", "kept", "digest")
        return hashlib.sha256(days.write_csv().encode()).hexdigest()[:16]

    def read(
        self,
        first: dt.date = dt.date.min,
        last: dt.date = dt.date.max,
        *,
        columns: Sequence[str] = ALL_COLUMNS,
        only: pl.Series | None = None,
        kind: str = "kept",
    ) -> pl.DataFrame:
        """The quotes that are `kept`, or the `rest`, in order of date, expiry, root, strike and right."""
        tables = []
        for part, dates in self._parts(first, last, only):
            expiries, runs = runs_of(self._format.read_table(self.folder / f"{part}.expiries.parquet"), kind, dates)
            path = self.folder / f"{part}.{kind}.parquet"
            with self._format.reading(path):
                scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
                tables.append(
                    assemble(expiries, pl.concat(scan.slice(*run) for run in runs or [(0, 0)]), kind, columns)
                )
        return pl.concat(tables)

    def expiries(self, first: dt.date, last: dt.date) -> pl.DataFrame:
        """Every expiry that has a forward, also those without a kept quote."""
        return pl.concat(
            self._format.read_table(self.folder / f"{part}.expiries.parquet").filter(
                pl.col("date").is_in(dates.implode())
            )
            for part, dates in self._parts(first, last, None)
        )

    def _parts(self, first: dt.date, last: dt.date, only: pl.Series | None) -> Iterator[tuple[str, pl.Series]]:
        """Days that follow each other in one part. A replaced day has moved to a later part."""
        days = self.days.select("date", "part").filter(pl.col("date").is_between(first, last))
        days = days if only is None else days.filter(pl.col("date").is_in(only.implode()))
        if days.is_empty():
            yield self.days["part"][0], days["date"]
        for run in days.with_columns(run=pl.col("part").rle_id()).partition_by("run"):
            yield run["part"][0], run["date"]

    def day(self, date: dt.date) -> pl.DataFrame:
        self.require_day(date)
        return self.read(date, date)

    def require_day(self, date: dt.date) -> None:
        """If the day has no kept quotes, the error names the nearest days that do."""
        if not self.dates(date, date):
            nearest = [*self.dates(last=date)[-1:], *self.dates(first=date)[:1]]
            raise DataError(
                f"Data set {self.name!r} has no quotes on {date}.",
                f"The nearest {'dates are' if len(nearest) > 1 else 'date is'} {' and '.join(map(str, nearest))}.",
            )

    def _between(self, first: dt.date, last: dt.date) -> pl.DataFrame:
        return self.days.filter(pl.col("date").is_between(first, last), pl.col("kept") > 0)


def exists(name: str | Path) -> bool:
    return (folder_of(name) / MANIFEST).exists()


def names() -> list[str]:
    return sorted(path.parent.name for path in (home() / "datasets").glob(f"[!.]*/{MANIFEST}"))


def last_imported() -> str:
    """The default data set."""

    def imported_at(name: str) -> str:
        try:
            return Dataset(name).imported_at
        except StoreError:
            # Passing over it could silently answer from another underlying, so it is chosen and then reported.
            return dt.datetime.max.isoformat()

    return max((name for name in names() if name != DEMO), key=imported_at, default=DEMO)


def remove(name: str) -> None:
    folder = folder_of(name)
    with locked(lock_of(name)):
        if not exists(name):
            raise DataError(f"There is no data set {name!r}.", "See `volcli data list`.")
        discard_folder(folder)
