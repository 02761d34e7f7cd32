"""`today`: a day's figures with their changes, as a page for one underlying or a watch list for many."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.analysis.conditions import column_named, condition, unknown_figures
from volcli.analysis.figures.columns import COLUMNS
from volcli.analysis.figures.earlier import CHANGING, CONE_TENORS, CONE_YEARS, RECENT, vol_cone, with_changes
from volcli.analysis.moments import NAMED, Moment, coming_events, term_structures
from volcli.api.data import open_whole
from volcli.api.result import FromData
from volcli.core.checks import DateLike
from volcli.core.errors import warn_of_no_effect
from volcli.core.machine import thread_count
from volcli.core.notes import Note
from volcli.core.units import DAYS_PER_YEAR
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.quotes import SNAPSHOT_KEY


@dataclass(frozen=True)
class Today(FromData):
    """A day's figures. Vols are decimals. `term`, `cone` and `events` are None where there are several underlyings."""

    date: dt.date
    """The trading day."""
    symbols: int
    """The number of underlyings that have quotes then."""
    sort: str | None
    """The column that `underlyings` is sorted by."""
    when: str | None
    """The condition that its rows meet."""
    matched: int | None
    """The number of them that meet the condition `when`."""
    underlyings: pl.DataFrame
    """Their rows of `history`, with a figure's `_change` since the close of the day `previous`."""
    term: pl.DataFrame | None
    """The `date`, `expiry`, `days` and `atm` vol of each expiry, on this day and on the previous one."""
    cone: pl.DataFrame | None
    """The range of realized vol over two years for each `window` of returns, and the vols now."""
    events: pl.DataFrame | None
    """The coming events, as `events` gives them."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""


def today(
    date: DateLike = "latest",
    *,
    sort: str | None = None,
    ascending: bool = False,
    when: str | None = None,
    data: str | None = None,
    symbol: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Today:
    """The figures of a day, or of a day and time, with their changes since the close before.

    `when` keeps the rows that meet a condition, such as `iv_rank > 80`. `sort` names a column, whose greatest values
    come first unless `ascending`. Symbols and dates always run upward. Both also take the watch list's headings.
    """
    threads, catalogue = thread_count(threads), open_whole(data, watch)
    moment = Moment.at(date, catalogue, symbol, threads, watch)
    rows = with_changes(moment.now(COLUMNS), moment.earlier([*SNAPSHOT_KEY, *CHANGING], RECENT)).with_columns(NAMED)
    shown, notes = rows, list(moment.notes)
    if when is not None:
        test = condition(when, rows)
        shown = rows.filter(test)
        if untold := len(rows.filter(test.is_null())):
            words = (
                f"The condition cannot be told for {untold:,} of {len(rows):,}, without {unknown_figures(test, rows)}."
            )
            notes.append(Note(words, "condition untold", count=untold))
    if moment.is_single and (sort or ascending):
        warn_of_no_effect("sort" if sort else "ascending", "there is one underlying")
    if ascending:
        sort = sort or "quotes"
    if sort is not None:
        sort = column_named(sort, rows)
        if len(shown) and not shown[sort].count():
            words = f"No row has the quotes or history for {sort}, so they are in order of symbol."
            notes.append(Note(words, "nothing to sort by", column=sort))
        falls = rows.schema[sort].is_numeric() and not ascending
        shown = shown.sort(sort, descending=falls, nulls_last=True, maintain_order=True)
    term = cone = events = None
    if moment.is_single:
        realized = [f"realized_{window}" for window in CONE_TENORS]
        closes = moment.earlier([*SNAPSHOT_KEY, *realized], dt.timedelta(days=CONE_YEARS * DAYS_PER_YEAR))
        term, cone, events = term_structures(moment), vol_cone(closes, rows), coming_events(moment)
    return Today(
        catalogue.name,
        catalogue.settings.simulated,
        date=moment.date,
        symbols=len(rows),
        sort=sort,
        when=when,
        matched=None if when is None else len(shown),
        underlyings=shown,
        term=term,
        cone=cone,
        events=events,
        notes=notes,
    )
