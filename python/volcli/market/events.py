"""Events: earnings, Fed decisions and other dates on which an underlying moves more than on an ordinary day."""

import datetime as dt
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from volcli.market.clock import quoted_at
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.market.venue import Venue, symbols_by_venue

BEFORE_OPEN, AFTER_CLOSE = "before open", "after close"
EVENT_SCHEMA = pl.Schema(
    {
        "symbol": pl.String(),
        "date": pl.Date(),
        "when": pl.String(),
        "zone": pl.String(),
        "name": pl.String(),
        "scheduled": pl.Boolean(),
        "venue": pl.String(),
    }
)
"""A calendar's columns.

An event without a `symbol` is the whole market's. `when` is `before open`, `after close`, a time such as `14:00`, or
null where unknown. A time is on the clock of `zone`, or without one on the venue's. An event with a `venue` holds only
there, as one ticker can be a company in New York, another in Mumbai and a future in Chicago.
"""
MOVED_WITHIN = dt.timedelta(weeks=3)
"""How near two dates of a company's event must be to count as one event that was moved."""
IS_EARNINGS = pl.col("symbol").is_not_null() & pl.col("name").str.contains("(?i)earnings")
EVENT_KIND = pl.when(IS_EARNINGS).then(pl.lit("earnings")).otherwise("name").alias("kind")
"""An event's name, with one spelling for `Earnings`, `Q2 earnings call` and the like."""
FED_DECISION = "Fed decision"
_FED_CURRENCY = "USD"
"""The currency of the venues whose options price the Fed's decisions."""
_MOMENT = np.timedelta64(1, "ms")


@cache
def fed_decisions() -> pl.DataFrame:
    """The Federal Reserve's scheduled rate decisions, as a calendar."""
    dates = pl.read_csv(Path(__file__).with_name("fed_decisions.csv"), schema={"date": pl.Date})
    terms = {"when": "14:00", "zone": "America/New_York", "name": FED_DECISION, "scheduled": True}
    return as_calendar(dates.with_columns(**{name: pl.lit(value) for name, value in terms.items()}))


def as_calendar(events: pl.DataFrame) -> pl.DataFrame:
    """A table of events with all of a calendar's columns. An event is scheduled unless the table says otherwise."""
    whole = pl.concat([EVENT_SCHEMA.to_frame(), events], how="diagonal_relaxed").select(EVENT_SCHEMA.names())
    return whole.with_columns(pl.col("scheduled").fill_null(True))


def plain_spelling(symbol: pl.Expr) -> pl.Expr:
    """A symbol's letters and digits, by which a calendar's BRK-B is the quotes' BRK.B."""
    return symbol.str.replace_all(r"[^A-Z0-9]", "")


def scheduled_events(calendar: pl.DataFrame, venue: Venue, symbols: Collection[str]) -> pl.DataFrame:
    """The events that are known in advance to some underlyings of one venue, in order of time.

    The columns are `symbol` (null for the whole market's), `date`, `when`, `name`, the moment `at` which prices take
    the news in, and `is_vague`, which is true where that might also have been a session sooner.
    """
    spelling = plain_spelling(pl.col("symbol"))
    ours = pl.DataFrame({"symbol": list(symbols)}, {"symbol": pl.String}).select(key=spelling, ours="symbol")
    is_here = pl.col("venue").is_null() | (pl.col("venue") == venue.name)
    known = calendar.filter("scheduled", is_here).with_columns(key=spelling).join(ours, on="key", how="left")
    is_foreign = (pl.col("name") == FED_DECISION) & (venue.currency != _FED_CURRENCY)
    known = known.filter(pl.col("ours").is_not_null() | (pl.col("symbol").is_null() & ~is_foreign))
    # A company that names no hour may report as late as the evening. The market's own news comes by the close.
    is_vague = pl.col("when").is_null() & pl.col("symbol").is_not_null()
    placed = known.select("date", "when", "name", symbol="ours", is_vague=is_vague, at=_moments(known, venue))
    return placed.unique(["symbol", "name", "at"], keep="first", maintain_order=True).sort("at", "symbol", "name")


def next_own_events(snapshots: pl.DataFrame, calendar: pl.DataFrame, venues: Mapping[str, Venue]) -> pl.DataFrame:
    """The key of each snapshot whose underlying has a scheduled event ahead, with its `name`, `event_date` and `at`."""
    found = []
    for venue, is_on_it in symbols_by_venue(snapshots["symbol"], venues).items():
        own = snapshots.filter(is_on_it).select(SNAPSHOT_KEY)
        own = own.with_columns(ended=quoted_at(own, venue))
        listed = scheduled_events(calendar.drop_nulls("symbol"), venue, own["symbol"].unique().to_list())
        coming = own.sort("ended").join_asof(
            listed.select("symbol", "name", "at", event_date="date"),
            left_on="ended",
            right_on="at",
            by="symbol",
            strategy="forward",
            allow_exact_matches=False,
            check_sortedness=False,
        )
        found.append(coming.drop_nulls("at").drop("ended"))
    return pl.concat(found)


def _moments(events: pl.DataFrame, venue: Venue) -> pl.Series:
    """When each event reaches the prices: at its time in a session, or else just before the next one opens."""
    if events.is_empty():
        return pl.Series(dtype=pl.Datetime("ms"))
    dates = events["date"].to_numpy()
    clock_time = pl.col("date").dt.combine(pl.col("when").str.to_time("%H:%M", strict=False), "ms")
    local = clock_time
    for zone in events["zone"].drop_nulls().unique():
        zoned = clock_time.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        local = (
            pl.when(pl.col("zone") == zone)
            .then(zoned.dt.convert_time_zone(venue.zone).dt.replace_time_zone(None))
            .otherwise(local)
        )
    is_early = (pl.col("when") == BEFORE_OPEN) | (pl.col("when").is_null() & pl.col("symbol").is_null())
    untimed = pl.when(is_early).then(pl.Series(venue.open_of(dates))).otherwise(pl.Series(venue.close_of(dates)))
    moments = events.select(pl.coalesce(local, untimed)).to_series().to_numpy()
    if venue.never_stops:
        return pl.Series(moments + _MOMENT)
    days = moments.astype("datetime64[D]")
    sessions = np.busday_offset(
        days + (moments >= venue.close_of(days)).astype(np.int64),
        0,
        "forward",
        busdaycal=venue.sessions(days.min().item(), days.max().item()),
    )
    opens = venue.open_of(sessions)
    return pl.Series(np.where(moments > opens, moments, opens - _MOMENT))
