"""The raw `screen`: market vol less model vol."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.analysis.screen import PickFilters
from volcli.api.data import open_dataset, resolve_day
from volcli.api.result import FromData, origin, unlisted
from volcli.api.screen import Request
from volcli.core import defaults
from volcli.core.checks import DateLike
from volcli.core.notes import Note
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.pricing import FUTURES_NOTE
from volcli.models.registry import default_model
from volcli.store.runs import find_run
from volcli.store.series import history_of
from volcli.studies.raw_screen import ranked_by_gap
from volcli.training.retraining import Trainer
from volcli.training.trained import outside_notes


@dataclass(frozen=True)
class RawScreen(FromData):
    """A day's quotes, ranked by their gap to the network."""

    date: dt.date
    """The trading day."""
    run: str
    """The name of the network's run."""
    trained_until: dt.date
    """The last day that it was trained on."""
    reads: str
    """What the model's vols are made from, in words."""
    quotes: int
    """The number of quotes."""
    mean_gap: float
    """Market less model over the whole chain, in vol points."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""
    picks: pl.DataFrame
    """The first `top` rows of `table`."""
    table: pl.DataFrame = unlisted()
    """Every quote that passes the filters, ranked."""


def screen_raw(
    date: DateLike,
    *,
    top: int = defaults.SCREEN_TOP,
    run: str | None = None,
    filters: PickFilters | None = None,
    data: str | None = None,
    symbol: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> RawScreen:
    """Ranks a day's chain by market less model vol. Most of that gap is the model's own error: prefer `screen`."""
    request = Request.checked(top, run, filters, threads)
    dataset = open_dataset(data, watch, symbol=symbol)
    day, history = resolve_day(dataset, date), history_of(dataset, None, find_run(run).record.pool if run else None)
    trainer, dates = Trainer(history, "screen", request.threads, watch), pl.Series("date", [day])
    cutoff = trainer.cutoffs(default_model(), [day])[0] or day
    trained = trainer.named(run, day) if run else trainer.for_day(default_model(), cutoff, day)
    assert trained.run
    ranked, record = ranked_by_gap(trained, dates, request.threads, watch.quietly()), trained.run.record
    notes = trained.transfer_notes() + trained.stale_notes(dates) + outside_notes(ranked["outside"])
    table = request.filters.apply(ranked).drop("edge", "mid")
    return RawScreen(
        **origin(dataset, trained.run),
        date=day,
        run=trained.run.name,
        trained_until=record.trained_until,
        reads=record.reads,
        quotes=len(ranked),
        mean_gap=ranked.select(pl.mean("gap")).item(),
        notes=[*notes, FUTURES_NOTE] if dataset.venue.on_futures else notes,
        picks=table.head(top).drop("date"),
        table=table,
    )
