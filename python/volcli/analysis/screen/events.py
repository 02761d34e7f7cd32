"""The events that a screen filters by: an underlying's next on the calendar, or a sooner one that its options price."""

from dataclasses import replace

import polars as pl

from volcli.analysis.figures.table import Figures
from volcli.core.errors import DataError
from volcli.core.notes import Note, counted
from volcli.core.watch import Watch
from volcli.market.implied_events import STEP
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.store.catalogue import Catalogue
from volcli.store.events import events_for
from volcli.store.screens import Findings


def check_calendar(calendar: pl.DataFrame) -> None:
    """Refuses to filter by a calendar without any company's dates, by which every option would seem free of events."""
    if not calendar["symbol"].count():
        raise DataError(
            "No earnings dates are loaded to filter by.", "Add them with `load_events(FILE)`, or leave that filter out."
        )


def with_unlisted_events(
    found: Findings, catalogue: Catalogue, symbol: str | None, threads: int, watch: Watch
) -> Findings:
    """Stored snapshots' findings, where an event that no calendar lists is dated by the expiry that it falls by."""
    check_calendar(events_for(catalogue))
    is_wanted = pl.col("date").is_in(found.chain["date"].unique().implode()) & (pl.col("event_name") == STEP)
    steps = Figures(catalogue, symbol, threads, watch).rows(is_wanted, [*SNAPSHOT_KEY, "event_date"])
    keys = found.chain.select(pl.col("symbol").cast(pl.String), "time").unique()
    if (steps := steps.join(keys, on=keys.columns, how="semi")).is_empty():
        return found
    owner = pl.col("symbol").cast(pl.String).fill_null("")
    date = owner.replace_strict(steps["symbol"], steps["event_date"], default=None)
    words = f"An event that no calendar lists is priced, and counted, for {counted(len(steps), 'underlying')}."
    return replace(
        found,
        chain=found.chain.with_columns(date.fill_null(pl.col(name)).alias(name) for name in ("event", "event_session")),
        surfaces=found.surfaces.with_columns(event=date.fill_null(pl.col("event"))),
        notes=[*found.notes, Note(words, "unlisted events", count=len(steps))],
    )
