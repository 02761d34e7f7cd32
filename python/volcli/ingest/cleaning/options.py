"""What an import can be told."""

import datetime as dt
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from volcli.core.checks import one_of, to_date, to_moment, to_rate, user_path, within
from volcli.ingest.files.dates import DATE_ORDERS
from volcli.ingest.files.numbers import decimal_mark, to_numbers
from volcli.ingest.vendors.hints import Hints
from volcli.ingest.vendors.layout import check_mapping
from volcli.ingest.vendors.values import IV_UNITS
from volcli.market.filters import FilterOptions, Filters
from volcli.market.venue import clean_symbol

_CHOICES = {
    "iv": ("vendor", "recomputed"),
    "exercise": ("american", "european"),
    "calendar": ("nyse", "weekdays", "everyday"),
    "date_order": DATE_ORDERS,
    "iv_units": IV_UNITS,
    "snapshots": ("close", "all"),
}


@dataclass(frozen=True)
class ImportOptions:
    """The options of an import. Whatever is None comes from the data set, or else from the files."""

    name: str | None = None
    """The data set's name."""
    symbol: str | None = None
    """The underlying's symbol."""
    date: dt.date | str | None = None
    """The day of the quotes, with or without the venue's time."""
    spot: float | Path | str | None = None
    """A number, or a file of daily closes, whose `Close` is read and never its `Adj Close`.

    For several underlyings it needs a ticker on each row, or is a folder of files named by ticker. So is `dividends`.
    """
    iv: str | None = None
    """`recomputed`, the default where there are prices, or `vendor`.

    With `vendor`, no dividends are implied, so an expiry on an ex-date can have its forward off by most of one unless
    `dividends` are given. The American vols of a file that volcli exported are kept too, unless they are.
    """
    exercise: str | None = None
    """`american` or `european`."""
    dividends: Path | str | None = None
    """A file of ex-dates and amounts. By default the quotes imply them."""
    rate: float | str | None = None
    """A flat rate, as `5.2%`. By default it is the Treasury curve."""
    filters: str | None = None
    """The preset of filters: `default` or `classic`."""
    min_days: int | None = None
    """The fewest days to expiry."""
    max_days: int | None = None
    """The most days to expiry."""
    max_spread: float | None = None
    """The widest spread, as ask minus bid over the mid."""
    min_iv: float | None = None
    """The lowest vol, as a decimal."""
    max_iv: float | None = None
    """The highest vol, as a decimal."""
    mapping: Mapping[str, str] = field(default_factory=dict)
    """The column that holds each field, as `{"strike": "K"}`."""
    date_order: str | None = None
    """How to read a date like 01/02/2024: `mdy` or `dmy`."""
    iv_units: str | None = None
    """The units of the files' vols: `decimal` or `percent`."""
    calendar: str | None = None
    """The trading days: `nyse`, `weekdays` or `everyday`."""
    replace: bool = False
    """Whether to overwrite days that are already stored."""
    venue: Path | str | None = None
    """A venue's name, or the path of a venue file."""
    expiry: dt.date | str | None = None
    """The expiry, for a file that has only one."""
    snapshots: str | None = None
    """`close` keeps one snapshot a day, and `all` keeps each."""

    def checked(self) -> "ImportOptions":
        """The same options, with each in the one form that the import reads."""
        check_mapping(self.mapping)
        self.filter_options().applied_to(Filters().every_sound_quote())
        chosen = {
            name: one_of(name, value, choices) for name, choices in _CHOICES.items() if (value := getattr(self, name))
        }
        spot = _number_or_path(self.spot) if isinstance(self.spot, str) else self.spot
        if isinstance(spot, float | int):
            within("spot", spot, 1e-6, 1e9)
        rate = None if self.rate is None else to_rate(self.rate)
        return replace(self, **chosen, spot=spot, rate=rate, symbol=self.symbol and clean_symbol(self.symbol))  # type: ignore[arg-type]

    def files(self) -> dict[str, Path]:
        """The whole path of each checked option that names a file or a folder."""
        given = {name: getattr(self, name) for name in ("spot", "dividends", "venue")}
        paths = {name: user_path(value).absolute() for name, value in given.items() if isinstance(value, Path | str)}
        return {name: path for name, path in paths.items() if path.is_file() or (name != "venue" and path.is_dir())}

    def hints(self) -> Hints:
        """What the reader of files needs of these."""
        date, time = to_moment(self.date) if self.date else (None, None)
        return Hints(
            mapping=self.mapping,
            date=date,
            time=time,
            expiry=to_date(self.expiry) if self.expiry else None,
            date_order=self.date_order,
            iv_units=self.iv_units,
            needs_spot=self.spot is None and self.venue is None,
        )

    def filter_options(self) -> FilterOptions:
        """The changes that these make to a data set's filters."""
        return FilterOptions(self.filters, self.min_days, self.max_days, self.max_spread, self.min_iv, self.max_iv)


def _number_or_path(spot: str) -> float | Path:
    if not re.fullmatch(r"-?\$?[\d.,]*\d\.?", spot):
        return Path(spot)
    cell = pl.Series([spot])
    return float(to_numbers(cell, decimal_mark([cell], "`spot`"), "`spot`")[0])
