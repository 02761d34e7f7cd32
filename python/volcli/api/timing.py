"""`timing`: the 30-day vol against a model of it."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.api.data import open_dataset
from volcli.api.result import FromData, origin, unlisted
from volcli.core.checks import DateLike, date_range
from volcli.core.machine import thread_count
from volcli.core.notes import Note, one_of_each_kind
from volcli.core.watch import UNWATCHED, Watch
from volcli.store.histories import history_of
from volcli.studies.timing import MEASURES, time_the_market
from volcli.training.retraining import Trainer

CAVEAT = (
    "An illustration, not a track record: nobody can trade a constant 30-day vol, "
    "and it pays no spread and no time decay."
)


@dataclass(frozen=True)
class Timing(FromData):
    """The timing illustration's gains, in vol points."""

    caveat: str
    """Why this is not a track record."""
    first: dt.date
    """The first day."""
    last: dt.date
    """The last day."""
    gain: float
    """The sum of the days' gains."""
    always_short: float
    """The gain of being short on every day."""
    hit_rate: float
    """The share of days with a position that gained."""
    years: pl.DataFrame
    """The gains and hit rate of each year."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""
    table: pl.DataFrame = unlisted()
    """Each day's position and gain."""


def timing(
    *,
    first: DateLike | None = None,
    last: DateLike | None = None,
    data: str | None = None,
    symbol: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Timing:
    """The gains of being long the 30-day vol while it is below a model from before its year, and short while above."""
    dataset, threads = open_dataset(data, watch, symbol=symbol), thread_count(threads)
    trainer, span = Trainer(history_of(dataset), "walkforward", threads, watch), date_range(first, last)
    timed = time_the_market(trainer, dataset, span)
    table = timed.table
    return Timing(
        **origin(dataset),
        caveat=CAVEAT,
        first=table["date"][0],
        last=table["date"][-1],
        **table.select(MEASURES).row(0, named=True),
        years=table.group_by(year=pl.col("date").dt.year())
        .agg(pl.len().alias("days"), *MEASURES, long=(pl.col("position") > 0).mean())
        .sort("year"),
        notes=one_of_each_kind(timed.notes),
        table=table,
    )
