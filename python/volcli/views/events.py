"""Coming and past events."""

import polars as pl
from rich.console import Group, RenderableType

from volcli.api.events import Events
from volcli.market.clock import STEP
from volcli.views.parts import Column, Rows, heading, line, notes, page

_ROWS = 12
"""The rows of both tables that fit a small screen."""
SHORT_NAME = pl.col("name").replace(STEP, "unlisted")
_COMING = [
    Column("symbol", spare=1),
    Column("date"),
    Column("days", spare=4),
    Column("name", "event"),
    Column("when", spare=5),
    Column("move", form=".1%"),
    Column("move_error", "+-", ".1%", 3),
    Column("earlier", spare=2),
    Column("earlier_expected", "expected", ".1%", 1),
    Column("earlier_realized", "realized", ".1%", 1),
]
_PAST = [
    Column("symbol", spare=1),
    Column("date"),
    Column("name", "event"),
    Column("when", spare=3),
    Column("move", form=".1%"),
    Column("expected", form=".1%"),
    Column("realized", form="+.1%"),
    Column("deviations", form="+.1f", spare=2),
]


def events_view(result: Events, *, only_past: bool) -> RenderableType:
    """The nearest events, and the latest that have passed."""
    title = heading(f"Events on {result.date}", result.dataset, simulated=result.simulated)
    if only_past:
        return page(title, _past(result.past, _ROWS + 6))
    room = max(_ROWS - len(result.past), 2 * _ROWS // 3)
    shown = result.events.head(room).with_columns(SHORT_NAME, pl.col("earlier").replace(0, None))
    if shown.is_empty():
        coming = notes(["No event is priced before the last expiry. `load_events(FILE)` adds dates."], "")
    else:
        words = f"{len(shown)} of {len(result.events):,}. A move is one standard deviation, of the event alone."
        coming = Group(Rows(shown, _COMING), line(words, "dim"))
    past = _past(result.past, _ROWS - len(shown)) if len(result.past) else None
    return page(Group(title, coming), past, notes(result.notes))


def _past(past: pl.DataFrame, most: int) -> RenderableType:
    if past.is_empty():
        return line("No listed event has passed since the quotes began.")
    shown = past.head(most).with_columns(deviations=pl.col("realized") / pl.col("expected"))
    words = f"{len(shown)} of {len(past):,} past, as log returns. Expected adds that session's ordinary vol."
    return Group(Rows(shown, _PAST), line(words, "dim"))
