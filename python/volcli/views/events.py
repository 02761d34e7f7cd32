"""Coming and past events."""

import polars as pl
from rich.console import Group, RenderableType

from volcli.api.events import Events
from volcli.market.implied_events import STEP
from volcli.views.parts import Column, Rows, by_sign, heading, line, notes
from volcli.views.screenful import GAP, Screenful, Stretch

SHORT_NAME = pl.col("^(event_)?name$").replace(STEP, "unlisted")
"""An event's name, with a short one for a step in the term structure that no calendar explains."""
_COMING = [
    Column("symbol", spare=1),
    Column("date"),
    Column("days", spare=4),
    Column("name", "event"),
    Column("when", spare=5),
    Column("move", form=".1%"),
    Column("move_error", "+-", ".1%", 3),
    Column("earlier", "past", spare=2),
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
    Column("realized", form="+.1%", tint=by_sign),
    Column("deviations", form="+.1f", spare=2),
]


def events_view(result: Events, *, only_past: bool) -> RenderableType:
    """The nearest events, and the latest that have passed."""
    title = heading(f"Events on {result.date}", result.dataset, simulated=result.simulated)
    if only_past:
        return Screenful(title, GAP, _earlier(result.past))
    coming: RenderableType | Stretch = notes(
        ["No event is priced before the last expiry. `load_events(FILE)` adds dates."], ""
    )
    if len(result.events):
        rows = result.events.with_columns(SHORT_NAME, pl.col("earlier").replace(0, None))
        coming = _table("Coming", "a move is one standard deviation, of the event alone", rows, _COMING, 7)
    past = (GAP, _earlier(result.past)) if len(result.past) else ()
    return Screenful(title, GAP, coming, *past, notes(result.notes))


def _earlier(past: pl.DataFrame) -> RenderableType | Stretch:
    if past.is_empty():
        return line("No listed event has passed since the quotes began.")
    rows = past.with_columns(deviations=pl.col("realized") / pl.col("expected"))
    return _table("Past", "log returns; expected adds the session's ordinary vol", rows, _PAST, 2)


def _table(title: str, key: str, rows: pl.DataFrame, columns: list[Column], least: int) -> Stretch:
    """The first rows that there is room for, under a line that says how many there are."""

    def draw(lines: int) -> Group:
        count = f", {lines - 2} of {len(rows):,}" if lines - 2 < len(rows) else ""
        return Group(heading(title + count, key), Rows(rows.head(lines - 2), columns))

    return Stretch(draw, least + 2, len(rows) + 2)
