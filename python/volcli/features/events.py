"""The events that each earlier chain prices, from its term structure and from those of the days before it."""

import datetime as dt
from collections.abc import Mapping

import polars as pl

from volcli.market.implied_events import STEP, implied_events
from volcli.market.venue import Venue

STEP_MEMORY = dt.timedelta(days=12)
"""How long a step in the term structure is remembered, once no expiry before it is left to show it."""


def events_ahead(term: pl.DataFrame, calendar: pl.DataFrame, venues: Mapping[str, Venue]) -> pl.DataFrame:
    """The events ahead of each `day`'s close, with their `variance`. Each falls `after` one minute and `by` another."""
    sure = term.filter("is_sure").with_columns(time=pl.from_epoch(60 * pl.col("close")).cast(pl.Datetime("ms")))
    sure = sure.select("symbol", "date", "time", "expiry", "tau", "atm")

    def implied(rows: pl.DataFrame) -> pl.DataFrame:
        return implied_events(rows, calendar, venues, as_traded=True).events.with_columns(after="earliest")

    found = implied(sure)
    if len(awaited := _awaited_steps(found, sure)):
        again = sure.join(awaited.select("symbol", "date"), on=["symbol", "date"], how="semi")
        is_front = pl.col("tau") == pl.min("tau").over("symbol", "date")
        redone = implied(again.with_columns(has_step=is_front))
        redone = redone.join(awaited, on=["symbol", "date"], suffix="_seen")
        is_awaited = (pl.col("name") == STEP) & (pl.col("after") == pl.col("time"))
        redone = redone.with_columns(
            pl.when(is_awaited).then(f"{name}_seen").otherwise(name).alias(name) for name in ("after", "at")
        )
        found = pl.concat([found.join(awaited, on=["symbol", "date"], how="anti"), redone.select(found.columns)])
    sessions_a_year = next(iter(venues.values())).sessions_a_year  # A pool has one calendar.
    sessions = term.group_by("symbol", "date").agg(
        pl.first("day"), session=(pl.col("atm") ** 2).min() / sessions_a_year
    )
    # Most of what a noisy term structure makes of the whole market's events is its noise.
    trust = pl.when("is_own").then(1).otherwise(1 / (1 + (2 * pl.col("error") / pl.col("session")) ** 2))
    events = found.drop_nulls("variance").join(sessions, on=["symbol", "date"]).rename({"at": "by"})
    events = events.select("day", "is_own", pl.col("after", "by").dt.epoch("s") // 60, pl.col("variance") * trust)
    return events.sort("day", "by", "is_own", "variance")


def _awaited_steps(found: pl.DataFrame, term: pl.DataFrame) -> pl.DataFrame:
    """The days on which a step that earlier days showed lies before the first expiry, with its `after` and `at`.

    There it looks much like a steep term structure, so those earlier days vouch for it.
    """
    steps = found.filter(pl.col("name") == STEP, pl.col("after") > pl.col("time"))
    if steps.is_empty():
        return steps
    days = term.group_by("symbol", "date", "time").agg(pl.min("expiry"))
    awaited = days.join(steps.select("symbol", "after", "at", seen="date"), on="symbol").filter(
        (pl.col("date") - pl.col("seen")).is_between(dt.timedelta(days=1), STEP_MEMORY),
        pl.col("time") < pl.col("at"),
        pl.col("at").dt.date() <= pl.col("expiry"),
    )
    return awaited.sort("seen").unique(["symbol", "date"], keep="last").select("symbol", "date", "after", "at")
