"""What a data set covers, and what its imports dropped."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli.api.data import open_dataset
from volcli.api.result import FromData, origin
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.stock_splits import leap_notes
from volcli.ingest.cleaning.report import count_dropped
from volcli.market.venue import sessions
from volcli.store.datasets import Dataset, Settings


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


def dataset_info(data: str | None = None, *, watch: Watch = UNWATCHED) -> Info:
    """Coverage, gaps and drop reasons, in all and by year."""
    dataset = open_dataset(data, watch)
    days, dates = dataset.days, dataset.dates()
    missing = _missing_sessions(dataset)
    gaps = missing.group_by(pl.col("index") - pl.int_range(pl.len()), maintain_order=True).agg(
        first=pl.min("date"), last=pl.max("date"), sessions=pl.len()
    )
    dropped, year = count_dropped(days), pl.col("date").dt.year()

    def in_year(number: int) -> dict[str, object]:
        part = days.filter(year == number)
        counts = {
            "year": number,
            "days": (part["kept"] > 0).sum(),
            "missing": len(missing.filter(year == number)),
            "read": part["read"].sum(),
            "kept": part["kept"].sum(),
        }
        return {**counts, **dict.fromkeys(dropped, 0), **count_dropped(part)}

    return Info(
        **origin(dataset),
        settings=dataset.settings,
        first=dates[0],
        last=dates[-1],
        days=len(dates),
        read=int(days["read"].sum()),
        kept=int(days["kept"].sum()),
        dropped=dropped,
        years=pl.DataFrame([in_year(number) for number in range(days["date"][0].year, days["date"][-1].year + 1)]),
        gaps=gaps.drop("index"),
        assumptions=dataset.assumptions + leap_notes(dataset, dt.date.min, dt.date.max),
    )


def _missing_sessions(dataset: Dataset) -> pl.DataFrame:
    """Each with its `index` among all sessions."""
    dates = dataset.dates()
    every = np.arange(np.datetime64(dates[0]), np.datetime64(dates[-1]) + 1)
    is_open = np.is_busday(every, busdaycal=sessions(dataset.settings.calendar, dates[0], dates[-1]))
    return (
        pl.DataFrame({"date": every[is_open]})
        .with_row_index()
        .join(dataset.counts(), on="date", how="anti", maintain_order="left")
    )
