"""The classic screen: market vol less model vol."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.analysis.metrics import Errors
from volcli.analysis.picks import PickFilters
from volcli.api.data import open_dataset, resolve_day
from volcli.api.earlier_runs import screening_run
from volcli.api.result import FromData, origin, unlisted
from volcli.api.scoring import outside_notes, score, transfer_notes
from volcli.api.screen import Request
from volcli.core import defaults
from volcli.core.checks import DateLike
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import Past
from volcli.market.pricing import FUTURES_NOTE
from volcli.studies.raw_screen import ranked_by_gap


@dataclass(frozen=True)
class RawScreen(FromData):
    date: dt.date
    run: str
    trained_until: dt.date
    reads: str
    quotes: int
    mean_gap: float
    """Market less model over the whole chain, in vol points."""
    notes: list[str]
    picks: pl.DataFrame
    table: pl.DataFrame = unlisted()
    """Every quote that passes the filters, ranked."""


def screen_raw(
    date: DateLike,
    *,
    top: int = defaults.SCREEN_TOP,
    run: str | None = None,
    filters: PickFilters | None = None,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> RawScreen:
    """Ranks a day's chain by market less model vol. Most of that gap is the model's own error: prefer `screen`."""
    request = Request.checked(top, run, filters, threads)
    dataset = open_dataset(data, watch)
    day, past = resolve_day(dataset, date), Past(dataset)
    quotes = dataset.read(day, day)
    stored = screening_run(past, day, run, request.threads, watch)
    on_futures = dataset.venue.on_futures
    scored = score(stored.model(), past, quotes, threads, watch.quietly())
    table = ranked_by_gap(scored, request.filters, on_futures)
    return RawScreen(
        **origin(dataset, stored),
        date=day,
        run=stored.name,
        trained_until=stored.record.trained_until,
        reads=stored.record.reads,
        quotes=len(scored),
        mean_gap=-Errors.of(scored).bias,
        notes=transfer_notes(stored, dataset) + outside_notes(scored) + [FUTURES_NOTE] * on_futures,
        picks=table.head(top).drop("date"),
        table=table,
    )
