"""What a data set covers, and what its imports dropped."""

import datetime as dt
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli.api.data import open_whole
from volcli.api.result import FromData, unlisted
from volcli.core.notes import Note
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.stock_splits import split_notes
from volcli.ingest.cleaning.reasons import count_dropped
from volcli.market.filters import Settings
from volcli.market.quotes import IS_USABLE, SNAPSHOT_KEY
from volcli.market.venue import Venue
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset


@dataclass(frozen=True)
class Terms(Settings):
    """A data set's settings, with the terms of its underlying. Those are None where it has several."""

    symbol: str | None
    exercise: str | None
    calendar: str | None


@dataclass(frozen=True)
class Info(FromData):
    """The coverage of a data set, or of one of its underlyings."""

    settings: Terms
    """The data set's settings, and its underlying's terms."""
    venue: Venue | None
    """The underlying's venue, or None where there are several underlyings."""
    symbols: int
    """The number of underlyings."""
    first: dt.date
    """The first day."""
    last: dt.date
    """The last day."""
    days: int
    """The number of days with quotes."""
    snapshots: int
    """The number of snapshots."""
    read: int
    """The number of quotes that were read."""
    kept: int
    """The number of quotes that pass the data set's filters."""
    sound: int
    """The number of quotes that a fit uses, of any expiry and vol."""
    dropped: dict[str, int]
    """The number of quotes that were dropped for each reason."""
    years: pl.DataFrame
    """Days, missing sessions, and quotes read, kept and dropped for each reason."""
    gaps: pl.DataFrame
    """Runs of sessions without quotes."""
    underlyings: pl.DataFrame
    """Each one's `symbol`, `venue`, `first` and `last` day, `days`, quotes `kept`, and whether it is `stale`."""
    skipped: dict[str, str]
    """For each underlying of which no import could use anything, the reason."""
    assumptions: list[Note]
    """The assumptions of the imports whose days are stored. Counts in them are of the latest."""
    times: pl.DataFrame = unlisted()
    """The `symbol`, `date` and `time` of each snapshot. A `time` is on its venue's clock, and can be a DATE."""


def dataset_info(data: str | None = None, *, symbol: str | None = None, watch: Watch = UNWATCHED) -> Info:
    """Coverage, gaps and drop reasons, in all and by year, of one underlying or of all."""
    catalogue = open_whole(data, watch)
    dataset = None if catalogue.covers_several(symbol) else Dataset(catalogue, symbol)
    snapshots, jumps = _read(dataset) if dataset else (catalogue.snapshots(), [])
    snapshots = snapshots.with_columns(pl.col(pl.UInt32).cast(pl.Int64))
    usable = snapshots.filter(IS_USABLE)
    dates, venue = usable["date"].unique().sort(), dataset.venue if dataset else None
    missing = _missing_sessions(dates, venue or catalogue.venues[usable["symbol"].mode().sort()[0]])
    gaps = missing.group_by(pl.col("index") - pl.int_range(pl.len()), maintain_order=True).agg(
        first=pl.min("date"), last=pl.max("date"), sessions=pl.len()
    )
    dropped = count_dropped(snapshots)
    terms = (dataset.symbol, dataset.venue.exercise, dataset.venue.calendar) if dataset else (None, None, None)
    skipped = catalogue.table("skipped")
    return Info(
        catalogue.name,
        catalogue.settings.simulated,
        settings=Terms(*vars(catalogue.settings).values(), *terms),
        venue=venue,
        symbols=usable["symbol"].n_unique(),
        times=usable.select(SNAPSHOT_KEY),
        first=dates[0],
        last=dates[-1],
        days=len(dates),
        snapshots=len(usable),
        read=int(snapshots["read"].sum()),
        kept=int(usable["kept"].sum()),
        sound=int(usable["sound"].sum()),
        dropped=dropped,
        years=_years(snapshots, dates, missing, list(dropped)),
        gaps=gaps.drop("index"),
        underlyings=_underlyings(catalogue, usable),
        skipped={} if symbol or skipped is None else dict(skipped.rows()),
        assumptions=[*catalogue.notes, *jumps],
    )


def _read(dataset: Dataset) -> tuple[pl.DataFrame, list[Note]]:
    """An underlying's snapshots, and the notes on its jumps."""
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(lambda: (dataset.index, split_notes(dataset, dt.date.min, dt.date.max)))
        # Polars reads without the interpreter, which meanwhile loads the calendar.
        dataset.venue.sessions(*dataset.catalogue.span(dataset.symbol))
        return reading.result()


def _years(snapshots: pl.DataFrame, dates: pl.Series, missing: pl.DataFrame, reasons: list[str]) -> pl.DataFrame:
    """The counts of every year from the first to the last."""
    counts = [
        dates.to_frame().with_columns(days=1),
        missing.select("date", missing=1),
        snapshots.select("date", "read", "kept", *reasons),
    ]
    years = pl.concat(counts, how="diagonal").group_by(year=pl.col("date").dt.year()).agg(pl.exclude("date").sum())
    every = years.select(year=pl.int_range(pl.min("year"), pl.max("year") + 1, dtype=pl.Int32))
    return every.join(years, on="year", how="left", maintain_order="left").fill_null(0).cast(pl.Int64)


def _underlyings(catalogue: Catalogue, usable: pl.DataFrame) -> pl.DataFrame:
    counts = usable.group_by("symbol").agg(days=pl.n_unique("date"), kept=pl.sum("kept"))
    names = pl.Series([venue.name for venue in catalogue.venues.values()])
    table = catalogue.underlyings.with_columns(venue=names, stale=pl.col("symbol").is_in(catalogue.stale_symbols()))
    table = table.join(counts, on="symbol", maintain_order="left")
    return table.select("symbol", "venue", "first", "last", "days", "kept", "stale")


def _missing_sessions(dates: pl.Series, venue: Venue) -> pl.DataFrame:
    """The sessions between the dates that are not among them, each with its `index` among all sessions."""
    every = pl.date_range(dates[0], dates[-1], eager=True).alias("date")
    is_open = np.is_busday(every.to_numpy(), busdaycal=venue.sessions(dates[0], dates[-1]))
    sessions = every.to_frame().filter(is_open).with_row_index().cast({"index": pl.Int64})
    return sessions.remove(pl.col("date").is_in(dates.implode()))
