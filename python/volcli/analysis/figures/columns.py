"""The columns of the table of figures, and how its rows are unpacked and joined."""

import datetime as dt
import re

import polars as pl

TENORS = (7, 14, 30, 60, 90, 180, 365)
"""The days at which the vol at the money is given."""
WINDOWS = (5, 10, 20, 60)
"""The numbers of sessions over which realized vol is given."""
LEAST_FOR_A_FORECAST = 40
"""The returns that a forecast of realized vol needs."""
COLUMNS = [
    "symbol", "date", "spot", "atm_30", "atm_60", "atm_90", "risk_reversal_30", "butterfly_30", "variance_swap_30",
    "realized_20", "realized_forecast_30", "iv_rank", "iv_percentile", "event_move", "event_date", "event_days",
    "event_name", "variance_premium_30", "ex_events_30", "ex_events_60", "ex_events_90", "ex_events_rank",
    "ex_events_percentile", "forward_30_60", "forward_60_90", "atm_7", "atm_14", "atm_180", "atm_365", "atm_error_30",
    "put_30", "call_30", "cboe_30", "borrow_30", "realized_5", "realized_10", "realized_60", "return", "sessions",
    "quotes", "time", "is_close", "event_days_least",
]  # fmt: skip
"""The columns that users see. A stored row also has its `smiles` and `events`, and what keeps it up to date."""
RESTS_ON_EVENTS = re.compile("event|ex_events_|realized_forecast_|variance_premium_")
"""How the names of the columns begin that need the events to be implied."""
IS_PRICED = pl.col("is_own") | (pl.col("move") ** 2 > 2 * pl.col("error"))
"""Whether an event is the underlying's own, or one of the whole market that its options tell from an ordinary day."""


def unnested(rows: pl.DataFrame, name: str, *kept: str) -> pl.DataFrame:
    """A row for each of the `smiles` or `events` of some snapshots, with its key and the columns `kept`."""
    return rows.select("symbol", "date", "time", *kept, name).explode(name).drop_nulls(name).unnest(name)


def with_last_before(
    rows: pl.DataFrame, earlier: pl.DataFrame, on: str, earlier_on: str, within: dt.timedelta | None = None
) -> pl.DataFrame:
    """The rows with the columns of their underlying's last `earlier` row before them. Both are in order of time."""
    return rows.join_asof(
        earlier,
        left_on=on,
        right_on=earlier_on,
        by="symbol",
        tolerance=within,
        allow_exact_matches=False,
        coalesce=False,
        check_sortedness=False,
    )
