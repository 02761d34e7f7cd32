"""What an underlying's earlier rows add to a day's: changes, its cone of realized vols, and its past events."""

import datetime as dt

import polars as pl

from volcli.analysis.figures.columns import unnested, with_last_before
from volcli.market.venue import Venue, symbols_by_venue

CHANGING = [
    "spot", "atm_30", "atm_60", "atm_90", "ex_events_30", "risk_reversal_30", "butterfly_30", "variance_swap_30",
    "forward_30_60", "realized_20", "realized_forecast_30", "variance_premium_30", "borrow_30", "iv_rank",
    "iv_percentile",
]  # fmt: skip
"""The figures that have a `_change`."""
RECENT = dt.timedelta(days=10)
"""How old a close may be for changes to be counted from it."""
CONE_YEARS, LEAST_FOR_A_CONE = 2, 60
"""How far back a cone reads, and the days with a realized vol that each of its windows needs."""
CONE_TENORS = {5: 7, 10: 14, 20: 30, 60: 90}
"""For each number of returns, the days of the implied vol that stands beside it."""
_QUANTILES = {"low": 0.0, "lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75, "high": 1.0}
_FRESH_DAYS = 5
"""How long before an event its last price may be."""


def with_changes(rows: pl.DataFrame, closes: pl.DataFrame) -> pl.DataFrame:
    """The rows with each figure's `_change` since the last of some closes before its day, that of `previous`.

    Both are in order of symbol and date.
    """
    earlier = closes.select("symbol", pl.col("date").alias("previous"), pl.col(CHANGING).name.suffix("_change"))
    rows = with_last_before(rows, earlier, "date", "previous", RECENT)
    changes = {f"{name}_change": pl.col(name) - pl.col(f"{name}_change") for name in CHANGING}
    # The return is net of any split, which is no change in value.
    in_new_shares = (pl.col("spot") * (1 - (-pl.col("return")).exp())).round(8)
    return rows.with_columns(**changes | {"spot_change": pl.when(pl.col("previous").is_not_null()).then(in_new_shares)})


def vol_cone(closes: pl.DataFrame, now: pl.DataFrame) -> pl.DataFrame:
    """For each `window`: quantiles of realized vol over earlier closes, and the `realized` and `implied` vol now."""

    def of(window: int, days: int) -> pl.DataFrame:
        vols = pl.col(f"realized_{window}")
        spread = {
            name: pl.when(vols.count() >= LEAST_FOR_A_CONE).then(vols.quantile(share, "linear"))
            for name, share in _QUANTILES.items()
        }
        return closes.select(window=window, **spread).hstack(now.select(realized=vols, implied=f"atm_{days}"))

    return pl.concat(of(window, days) for window, days in CONE_TENORS.items())


def past_events(rows: pl.DataFrame, venues: dict[str, Venue]) -> pl.DataFrame:
    """The listed events that some rows have seen pass, latest first, with what was priced and what happened.

    `rows` has a snapshot for each underlying and day. `move` is the event's own on the day `priced_on`, `expected` adds
    the ordinary variance of the sessions that `realized`, the log return, spans. Without a time of day those are two.
    """
    is_vague = pl.col("when").is_null() & pl.col("is_own")
    events = unnested(rows, "events", "ex_events_30").filter(pl.col("after") == pl.col("at"), pl.col("move") >= 0)
    events = events.filter(
        ~is_vague | (pl.col("date") < pl.col("event_date")),
        (pl.col("event_date") - pl.col("date")).dt.total_days() <= _FRESH_DAYS,
    )
    events = events.sort("time").unique(["symbol", "at", "name"], keep="last").rename({"date": "priced_on"})
    parts = [events.clear().with_columns(date=pl.lit(None, pl.Date), per_year=0)]
    for venue, is_on_it in symbols_by_venue(events["symbol"], venues).items():
        own = events.filter(is_on_it)
        parts.append(own.with_columns(date=venue.closing_days(own["at"]), per_year=venue.sessions_a_year))
    daily = pl.when(sessions=1).then("return")
    returns = rows.select("symbol", "date", daily=daily, day_before=daily.shift().over("symbol"))
    reached = rows.group_by("symbol").agg(now=pl.max("time"))
    events = pl.concat(parts).join(reached, on="symbol").filter(pl.col("at") <= pl.col("now"))
    events = events.join(returns, on=["symbol", "date"], how="left")
    ordinary = pl.col("ex_events_30") ** 2 * pl.when(is_vague).then(2).otherwise(1) / pl.col("per_year")
    return events.sort("at", "symbol", descending=[True, False]).select(
        "symbol",
        pl.col("event_date").alias("date"),
        "when",
        "name",
        "is_own",
        "priced_on",
        "move",
        expected=(pl.col("move") ** 2 + ordinary).sqrt(),
        realized=pl.col("daily") + pl.when(is_vague).then("day_before").otherwise(0),
    )
