"""`events`: the move that options price for each coming event, beside the outcomes of earlier ones."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.analysis.figures.columns import IS_PRICED, unnested
from volcli.analysis.figures.earlier import past_events
from volcli.api.history import NAMED, Moment
from volcli.api.result import FromData
from volcli.core.checks import DateLike
from volcli.core.notes import Note
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.clock import STEP
from volcli.market.quotes import SNAPSHOT_KEY


@dataclass(frozen=True)
class Events(FromData):
    """Coming and past events. A `move` is the standard deviation of the log return that is priced for one."""

    date: dt.date
    """The trading day."""
    events: pl.DataFrame
    """The events before the last expiry, nearest first, with the `days` to each and the standard error of its move.

    One that no calendar lists falls after the day `after`, and by its `date`. `earlier` counts the underlying's past
    events of that name, and `earlier_expected` and `earlier_realized` are the root mean squares of their columns.
    `is_priced` is false for an event of the whole market that the options do not tell from an ordinary day.
    """
    past: pl.DataFrame
    """The past events, latest first: the `move` on the day `priced_on`, that with the session's ordinary
    variance as `expected`, and the log return that was `realized`."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""


def events(
    date: DateLike = "latest",
    *,
    data: str | None = None,
    symbol: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Events:
    """The events that options price on a day, or on a day and time, for one underlying or for all."""
    moment = Moment.at(date, data, symbol, threads, watch)
    columns = [*SNAPSHOT_KEY, "events", "ex_events_30", "return", "sessions"]
    rows = pl.concat([moment.earlier(columns), moment.now(columns)]).sort(SNAPSHOT_KEY)
    coming, past = coming_events(moment), past_events(rows, moment.catalogue.venues).with_columns(NAMED)
    past = past.join(coming, on=["symbol", "name"], how="semi", nulls_equal=True).vstack(past.filter("is_own"))
    past = past.unique().sort("date", "symbol", "name", descending=[True, False, False])
    records = (
        past.drop_nulls(["expected", "realized"])
        .group_by("symbol", "name")
        .agg((pl.col("expected", "realized") ** 2).mean().sqrt().name.prefix("earlier_"), earlier=pl.len())
    )
    coming = coming.join(records, on=["symbol", "name"], how="left", nulls_equal=True, maintain_order="left")
    notes = list(moment.notes)
    if steps := len(coming.filter(name=STEP)):
        words = f"No calendar lists {steps:,} of these: each falls by the expiry shown. See `load_events()`."
        notes.append(Note(words, "unlisted events", count=steps))
    if untold := coming["move"].null_count():
        notes.append(Note(f"The expiries cannot tell {untold:,} of these from ordinary days.", "untold", count=untold))
    catalogue, coming = moment.catalogue, coming.with_columns(pl.col("earlier").fill_null(0))
    return Events(catalogue.name, catalogue.settings.simulated, moment.date, coming, past, notes)


def coming_events(moment: Moment) -> pl.DataFrame:
    """The events of a moment's snapshots, nearest first.

    One of the whole market is listed where it is priced, and always for a single underlying with none of its own.
    """
    found = unnested(moment.now([*SNAPSHOT_KEY, "events"]), "events")
    if not moment.is_single or found["is_own"].any():
        found = found.filter(IS_PRICED)
    move = pl.col("move")
    return found.sort("event_date", "at", "symbol", "name").select(
        NAMED,
        pl.col("event_date").alias("date"),
        "move",
        "name",
        "when",
        "is_own",
        is_priced=IS_PRICED,
        days=(pl.col("event_date") - pl.col("date")).dt.total_days(),
        move_error=(move**2 + pl.col("error")).sqrt() - move,
        after=pl.when(pl.col("after") < pl.col("at")).then(pl.col("after").dt.date()),
    )
