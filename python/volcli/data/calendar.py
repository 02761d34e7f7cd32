"""Sessions, expiry days and spans of days."""

import datetime as dt
from functools import cache

import numpy as np
import polars as pl

CALENDARS = ("nyse", "weekdays", "everyday")
CLOSE_HOUR = 16.0
LAST_TRADE_HOUR = 16.25
"""Options on indices and the large ETFs trade for a quarter of an hour after the close."""
OPEN_HOUR = 9.5


@cache
def _closures(calendar: str, year: int) -> list[dt.date]:
    if calendar == "federal":
        from holidays.countries.united_states import UnitedStates

        return list(UnitedStates(years=year))
    from holidays.financial.ny_stock_exchange import NewYorkStockExchange

    return list(NewYorkStockExchange(years=year))


def sessions(calendar: str, first: dt.date, last: dt.date) -> np.busdaycalendar:
    """One of `CALENDARS`, or "federal" for the days on which US agencies publish. Valid a year beyond both dates."""
    if calendar in ("weekdays", "everyday"):
        return np.busdaycalendar("1111100" if calendar == "weekdays" else "1111111")
    return np.busdaycalendar(
        holidays=[day for year in range(first.year - 1, last.year + 2) for day in _closures(calendar, year)]
    )


def last_sessions(dates: np.ndarray, calendar: np.busdaycalendar) -> np.ndarray:
    """The session on or before each date. An option that is dated on a Saturday or a holiday settles then."""
    return np.busday_offset(dates, 0, "backward", busdaycal=calendar)


def third_fridays(dates: np.ndarray) -> np.ndarray:
    """Of each date's month."""
    return np.busday_offset(dates.astype("datetime64[M]").astype("datetime64[D]"), 2, "forward", weekmask="Fri")


def in_blocks(dates: pl.Series, sizes: pl.Series, about: int) -> list[tuple[dt.date, dt.date]]:
    """Days in order, cut into spans whose sizes add up to about so much."""
    spans = dates.to_frame("date").group_by((sizes.cum_sum() // about).alias("span"), maintain_order=True)
    return spans.agg(first=pl.min("date"), last=pl.max("date")).drop("span").rows()
