"""Which days are sessions."""

import datetime as dt
from functools import cache

import numpy as np

CALENDARS = ("nyse", "weekdays", "everyday")
CLOSE_HOUR = 16.0
OPEN_HOUR = 9.5


@cache
def _sessions(calendar: str, first_year: int, last_year: int) -> np.busdaycalendar:
    if calendar in ("weekdays", "everyday"):
        return np.busdaycalendar("1111100" if calendar == "weekdays" else "1111111")
    years = range(first_year, last_year + 1)
    if calendar == "federal":
        from holidays.countries.united_states import UnitedStates

        return np.busdaycalendar(holidays=list(UnitedStates(years=years)))
    from holidays.financial.ny_stock_exchange import NewYorkStockExchange

    return np.busdaycalendar(holidays=list(NewYorkStockExchange(years=years)))


def sessions(calendar: str, first: dt.date, last: dt.date) -> np.busdaycalendar:
    """One of `CALENDARS`, or "federal" for the days on which US agencies publish. Valid a year beyond both dates."""
    return _sessions(calendar, first.year - 1, last.year + 1)
