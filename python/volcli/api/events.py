"""`events`: the move that options price for each coming event, beside the outcomes of earlier ones."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.analysis.moments import Moment, events_around
from volcli.api.data import open_whole
from volcli.api.result import FromData
from volcli.core.checks import DateLike
from volcli.core.machine import thread_count
from volcli.core.notes import Note
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.implied_events import STEP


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
    threads, catalogue = thread_count(threads), open_whole(data, watch)
    moment = Moment.at(date, catalogue, symbol, threads, watch)
    coming, past = events_around(moment)
    notes = list(moment.notes)
    if steps := len(coming.filter(name=STEP)):
        words = f"No calendar lists {steps:,} of these: each falls by the expiry shown. See `load_events()`."
        notes.append(Note(words, "unlisted events", count=steps))
    if untold := coming["move"].null_count():
        notes.append(Note(f"The expiries cannot tell {untold:,} of these from ordinary days.", "untold", count=untold))
    return Events(catalogue.name, catalogue.settings.simulated, moment.date, coming, past, notes)
