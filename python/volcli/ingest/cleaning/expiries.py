"""What holds for all the quotes of one expiry on one day: the spot, the time left and the rate."""

import datetime as dt

import numpy as np
import polars as pl

from volcli.core.units import DAYS_PER_YEAR
from volcli.ingest.cleaning.reasons import first_that_applies
from volcli.ingest.cleaning.roots import SETTLED_IN_THE_MORNING, is_adjusted
from volcli.market.calendar import CLOSE_HOUR, LAST_TRADE_HOUR, OPEN_HOUR
from volcli.market.quotes import SLICE_KEY
from volcli.market.venue import last_sessions, sessions, third_fridays
from volcli.store.datasets import Settings


def find_expiries(quotes: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """One row for each run of the sorted quotes: its key, `size`, `spot`, `tau`, and the `reason` to drop it whole."""
    starts = quotes.select(
        pl.any_horizontal(pl.col(SLICE_KEY) != pl.col(SLICE_KEY).shift()).fill_null(True).arg_true()
    ).to_series()
    shared = (*SLICE_KEY, "spot", "hour", "tau", "forward", "rate")
    expiries = quotes.select(name for name in shared if name in quotes)[starts]
    expiries = expiries.rename({"forward": "stated_forward", "rate": "stated_rate"}, strict=False)
    ends = starts.shift(-1, fill_value=len(quotes))
    expiries = expiries.with_columns(
        size=ends - starts, lowest=quotes["strike"].gather(starts), highest=quotes["strike"].gather(ends - 1)
    )
    first: dt.date = expiries["date"][0]
    calendar = sessions(
        settings.calendar, first, min(expiries["expiry"].sort()[-1], first.replace(year=first.year + 40, day=1))
    )
    settles = pl.Series(last_sessions(expiries["expiry"].to_numpy(), calendar))
    in_the_morning = _settles_in_the_morning(settles, settings.symbol, calendar)

    stamp = pl.col("hour").max().over("date").cast(pl.Float64) if "hour" in expiries else pl.lit(None, pl.Float64)
    quote_hour = stamp.fill_null(CLOSE_HOUR).clip(upper_bound=CLOSE_HOUR)
    days_left = (pl.lit(settles) - pl.col("date")).dt.total_days()
    # Only a time stamp can say that an option had any of its last day left.
    last_day = (days_left == 0) & (stamp <= CLOSE_HOUR) & pl.lit(settings.exercise == "american")
    settle_hour = pl.when(in_the_morning).then(OPEN_HOUR).when(last_day).then(LAST_TRADE_HOUR).otherwise(CLOSE_HOUR)
    tau = (days_left + (settle_hour - quote_hour) / 24) / DAYS_PER_YEAR
    expiries = expiries.with_columns(
        tau=pl.col("tau").fill_null(tau) if "tau" in expiries else tau,
        spot=pl.col("spot").quantile(0.5, "lower").over("date"),
        in_the_morning=in_the_morning,
        before_the_close=quote_hour < CLOSE_HOUR,
    )
    listed_days = (pl.col("expiry") - pl.col("date")).dt.total_days()
    adjusted = [root for root in expiries["root"].unique() if is_adjusted(root, settings.symbol)]
    tests = {
        "market closed": ~pl.lit(pl.Series(np.is_busday(expiries["date"].to_numpy(), busdaycal=calendar))),
        "adjusted contract": pl.col("root").is_in(adjusted) if adjusted else pl.lit(False),
        "no spot": pl.col("spot").is_null(),
        "expired": pl.col("tau") <= 0,
        "expiry too near": listed_days < settings.filters.min_days,
        "expiry too far": listed_days > settings.filters.max_days,
    }
    return expiries.with_columns(reason=first_that_applies(tests)).drop("hour", strict=False)


def _settles_in_the_morning(settles: pl.Series, symbol: str | None, calendar: np.busdaycalendar) -> pl.Expr:
    if symbol not in SETTLED_IN_THE_MORNING or symbol == "VIX":
        return pl.lit(symbol == "VIX")
    monthly = pl.Series(last_sessions(third_fridays(settles.to_numpy()), calendar)) == settles
    return pl.lit(monthly) & pl.col("root").cast(pl.String).is_in(["", symbol])


def years_to(dates: pl.Series, expiries: pl.Series, settings: Settings) -> pl.Series:
    """From each day's close to the settlement of its expiry, which need not be listed."""
    wanted = pl.DataFrame({"date": dates, "expiry": expiries})
    distinct = (
        wanted.drop_nulls()
        .unique()
        .sort("date", "expiry")
        .with_columns(root=pl.lit("", pl.Categorical()), strike=1.0, spot=1.0)
    )
    return wanted.join(find_expiries(distinct, settings), on=wanted.columns, how="left", maintain_order="left")["tau"]
