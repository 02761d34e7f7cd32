"""Loading earnings dates and other events."""

from dataclasses import dataclass, replace

import polars as pl

from volcli.api.result import Result
from volcli.core.checks import one_of
from volcli.core.notes import Note
from volcli.core.watch import UNWATCHED, Watch
from volcli.ingest.events import read_events
from volcli.ingest.files.dates import DATE_ORDERS
from volcli.ingest.files.sources import Source
from volcli.market.events import EVENT_SCHEMA, fed_decisions
from volcli.store.events import loaded_events, update_events
from volcli.store.home import scratch_folder


@dataclass(frozen=True)
class EventCalendar(Result):
    """The events that real data sets share, with the Fed's decisions, which are built in."""

    simulated: bool
    """Always false."""
    loaded: int
    """The number of events that were loaded from files."""
    kinds: pl.DataFrame
    """For each `name`: the number of `events`, of `symbols` and of `unscheduled` ones, and the `first` and `last`."""
    table: pl.DataFrame
    """Every event: `symbol`, `date`, `when`, `zone`, `name` and `scheduled`."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""


def event_calendar() -> EventCalendar:
    """The events that are loaded or built in."""
    loaded = loaded_events()
    events = pl.concat([fed_decisions(), loaded]).sort("date", "symbol", "name")
    kinds = events.group_by("name").agg(
        events=pl.len(),
        symbols=pl.col("symbol").drop_nulls().n_unique(),
        unscheduled=(~pl.col("scheduled")).sum(),
        first=pl.min("date"),
        last=pl.max("date"),
    )
    return EventCalendar(False, len(loaded), kinds.sort("events", "name", descending=[True, False]), events, [])


def load_events(
    source: Source,
    *,
    symbol: str | None = None,
    date_order: str | None = None,
    clear: bool = False,
    watch: Watch = UNWATCHED,
) -> EventCalendar:
    """Reads files or a frame with a `date` column, and where known `symbol`, `when`, `name` and `scheduled`.

    A row without a symbol is an event of `symbol`, or else of the whole market. With `clear`, the events that were
    loaded before are forgotten, unless the reading fails.
    """
    date_order = date_order and one_of("date_order", date_order, DATE_ORDERS)
    notes: list[Note] = []
    with scratch_folder() as scratch:
        added = read_events(source, scratch, notes, symbol, date_order, watch)
    update_events(added, replace=clear, watch=watch)
    return replace(event_calendar(), notes=notes)


def clear_events() -> EventCalendar:
    """Forgets the events that were loaded."""
    update_events(EVENT_SCHEMA.to_frame(), replace=True, watch=UNWATCHED)
    return event_calendar()
