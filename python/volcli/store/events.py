"""The calendar of events that all real data sets share."""

from pathlib import Path

import polars as pl

from volcli.core.watch import Watch
from volcli.market.events import EVENT_KIND, EVENT_SCHEMA, MOVED_WITHIN, as_calendar, fed_decisions
from volcli.store.catalogue import Catalogue
from volcli.store.home import EVENTS_FILE, Format, home, lock_for, locked

_FORMAT = Format(1, "Delete it, and load the events again with `load_events(FILE)`.")


def _path() -> Path:
    return home() / EVENTS_FILE


def loaded_events() -> pl.DataFrame:
    """The events that the user has loaded."""
    return as_calendar(_FORMAT.read_table(_path())) if _path().exists() else EVENT_SCHEMA.to_frame()


def events_for(catalogue: Catalogue) -> pl.DataFrame:
    """A data set's calendar: the loaded events and the Fed's decisions, or a simulated data set's own."""
    if not catalogue.settings.simulated:
        return pl.concat([fed_decisions(), loaded_events()])
    own = catalogue.table("events")
    return EVENT_SCHEMA.to_frame() if own is None else as_calendar(own)


def update_events(added: pl.DataFrame, *, replace: bool, watch: Watch) -> None:
    """Stores events, beside the loaded ones or with `replace` in their place.

    Companies move their dates, so a loaded event gives way to one of its symbol and kind within three weeks of it.
    The whole market's events can come weekly, and give way only on the same day.
    """
    with locked(lock_for("events"), watch):
        stored = EVENT_SCHEMA.to_frame() if replace else loaded_events()
        old, new = (events.with_row_index().with_columns(EVENT_KIND) for events in (stored, added))
        pairs = old.join(new, on=["symbol", "kind", "venue"], nulls_equal=True, suffix="_added")
        reach = pl.when(pl.col("symbol").is_null()).then(0).otherwise(MOVED_WITHIN.days)
        moved = pairs.filter((pl.col("date") - pl.col("date_added")).dt.total_days().abs() <= reach)["index"]
        kept = stored.filter(~pl.int_range(pl.len()).is_in(moved.implode()))
        _FORMAT.write_table(_path(), pl.concat([kept, added]).sort("date", "symbol", "name"))
