"""Loading earnings dates and other events."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from volcli.api.result import Result
from volcli.core.checks import one_of
from volcli.core.notes import Note
from volcli.core.watch import UNWATCHED, Watch
from volcli.ingest.cleaning.venues import named_exchange
from volcli.ingest.events import on_venue, read_events
from volcli.ingest.files.dates import DATE_ORDERS
from volcli.ingest.files.sources import Source
from volcli.market.events import EVENT_SCHEMA, fed_decisions
from volcli.store.events import loaded_events, update_events
from volcli.store.home import scratch_folder
from volcli.store.importer import known_exchanges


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
    """Every event: `symbol`, `date`, `when`, `zone`, `name`, `scheduled` and `venue`."""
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
    venue: Path | str | None = None,
    date_order: str | None = None,
    clear: bool = False,
    watch: Watch = UNWATCHED,
) -> EventCalendar:
    """Reads files or a frame with a `date` column, and where known `symbol`, `when`, `name` and `scheduled`.

    A row without a symbol is an event of `symbol`, or else of the whole market. With a `venue`, the events hold only
    there. Earnings do so on the US one by default, if the symbols look like its tickers. With `clear`, the events
    that were loaded before are forgotten, unless the reading fails.
    """
    date_order = date_order and one_of("date_order", date_order, DATE_ORDERS)
    venue_name, notes = named_exchange(venue, known_exchanges()).name if venue else None, list[Note]()
    with scratch_folder() as scratch:
        added = read_events(source, scratch, notes, symbol, date_order, watch)
    update_events(on_venue(added, venue_name, notes), replace=clear, watch=watch)
    return replace(event_calendar(), notes=notes)


def clear_events() -> EventCalendar:
    """Forgets the events that were loaded."""
    update_events(EVENT_SCHEMA.to_frame(), replace=True, watch=UNWATCHED)
    return event_calendar()
