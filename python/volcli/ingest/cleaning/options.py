"""What an import can be told."""

import datetime as dt
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import polars as pl

from volcli.core.checks import one_of, to_date, to_rate, within
from volcli.ingest.cleaning.roots import underlying_of
from volcli.ingest.files.dates import DATE_ORDERS
from volcli.ingest.files.numbers import decimal_mark, to_numbers
from volcli.ingest.vendors.hints import Hints
from volcli.ingest.vendors.layout import check_mapping
from volcli.ingest.vendors.values import IV_UNITS
from volcli.market.calendar import CALENDARS
from volcli.market.filters import MOST_DAYS, Filters

_CHOICES = {
    "iv": ("vendor", "recomputed"),
    "exercise": ("american", "european"),
    "calendar": CALENDARS,
    "date_order": DATE_ORDERS,
    "iv_units": IV_UNITS,
}


@dataclass(frozen=True)
class ImportOptions:
    """The options of `volcli data import`. Whatever is None comes from the data set, or else from the files."""

    name: str | None = None
    symbol: str | None = None
    date: dt.date | str | None = None
    spot: float | Path | str | None = None
    iv: str | None = None
    exercise: str | None = None
    dividends: Path | str | None = None
    rate: float | str | None = None
    filters: str | None = None
    min_days: int | None = None
    max_days: int | None = None
    max_spread: float | None = None
    min_iv: float | None = None
    max_iv: float | None = None
    mapping: Mapping[str, str] = field(default_factory=dict)
    date_order: str | None = None
    iv_units: str | None = None
    calendar: str | None = None
    replace: bool = False

    def checked(self) -> "ImportOptions":
        check_mapping(self.mapping)
        self.change(Filters(min_days=0, max_days=MOST_DAYS, min_iv=0.001, max_iv=20))
        chosen = {
            name: one_of(name, value, choices) for name, choices in _CHOICES.items() if (value := getattr(self, name))
        }
        spot = self.spot
        if isinstance(spot, str):
            spot = _number_or_path(spot)
        if isinstance(spot, float | int):
            within("spot", spot, 1e-6, 1e9)
        rate = None if self.rate is None else to_rate(self.rate)
        return replace(self, **chosen, spot=spot, rate=rate, symbol=self.symbol and underlying_of(self.symbol))  # type: ignore[arg-type]

    def hints(self) -> Hints:
        timed = re.fullmatch(r"(.+)[ T]([01]?\d|2[0-3]):([0-5]\d)(:\d\d)?", str(self.date))
        date, hour = (timed[1], dt.time(int(timed[2]), int(timed[3]))) if timed else (self.date, None)
        day = to_date(date) if date else None
        return Hints(self.mapping, day, hour, None, self.date_order, self.iv_units, self.spot is None)

    def change(self, filters: Filters) -> Filters:
        limits = {limit.name: getattr(self, limit.name) for limit in fields(Filters) if limit.name != "preset"}
        return filters.changed(preset=self.filters, **limits)


def _number_or_path(spot: str) -> float | Path:
    if not re.fullmatch(r"-?\$?[\d.,]*\d\.?", spot):
        return Path(spot)
    cell = pl.Series([spot])
    return float(to_numbers(cell, decimal_mark([cell], "--spot"), "--spot")[0])
