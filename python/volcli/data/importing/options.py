"""What an import can be told, and the settings that follow for its data set."""

import datetime as dt
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import polars as pl

from volcli.data.calendar import CALENDARS
from volcli.data.dataset import Dataset, Settings
from volcli.data.filters import MOST_DAYS, Filters
from volcli.data.layouts.hints import Hints
from volcli.data.layouts.layout import check_mapping
from volcli.data.layouts.reader import ChainFile
from volcli.data.layouts.symbols import EUROPEAN, underlying_of
from volcli.data.layouts.values import IV_UNITS
from volcli.data.tables.dates import DATE_ORDERS
from volcli.data.tables.numbers import decimal_mark, to_numbers
from volcli.domain.checks import one_of, to_date, to_rate, within
from volcli.domain.errors import DataError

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
            name: one_of("--" + name.replace("_", "-"), value, choices)
            for name, choices in _CHOICES.items()
            if (value := getattr(self, name))
        }
        spot = self.spot
        if isinstance(spot, str):
            spot = _number_or_path(spot)
        if isinstance(spot, float | int):
            within("--spot", spot, 1e-6, 1e9)
        rate = None if self.rate is None else to_rate(self.rate)
        return replace(self, **chosen, spot=spot, rate=rate, symbol=self.symbol and underlying_of(self.symbol))  # type: ignore[arg-type]

    def hints(self) -> Hints:
        timed = re.fullmatch(r"(.+)[ T]([01]?\d|2[0-3]):([0-5]\d)(:\d\d)?", str(self.date))
        date, hour = (timed[1], int(timed[2]) + int(timed[3]) / 60) if timed else (self.date, None)
        day = to_date(date) if date else None
        calendar, gives_spot = self.calendar or "nyse", self.spot is not None
        return Hints(self.mapping, day, hour, self.date_order, self.iv_units, calendar, self.symbol, gives_spot)

    def change(self, filters: Filters) -> Filters:
        limits = {limit.name: getattr(self, limit.name) for limit in fields(Filters) if limit.name != "preset"}
        return filters.changed(preset=self.filters, **limits)


def _number_or_path(spot: str) -> float | Path:
    if not re.fullmatch(r"-?\$?[\d.,]*\d\.?", spot):
        return Path(spot)
    cell = pl.Series([spot])
    return float(to_numbers(cell, decimal_mark([cell], "--spot"), "--spot")[0])


def new_settings(
    options: ImportOptions, first: ChainFile, symbol: str | None, *, simulated: bool
) -> tuple[Settings, list[str]]:
    """The settings of a new data set, and what was assumed for them."""
    assumptions = []
    exercise = options.exercise or first.exercise()
    if exercise is None:
        exercise = "european" if symbol in EUROPEAN or first.is_grid else "american"
        basis = f"going by the symbol {symbol}" if symbol else "as the files name no underlying"
        assumptions.append(f"Exercise is {exercise.title()}, {basis}; --exercise overrides that.")
    filters = Filters(min_days=1, max_days=MOST_DAYS) if first.is_grid and options.filters != "classic" else Filters()
    iv = options.iv or ("recomputed" if first.prices != "none" else "vendor")
    if first.is_export and exercise == "american" and not options.iv and not options.dividends:
        iv = "vendor"
        assumptions.append("The export's own vols are kept, as it lacks the dividends that they rest on.")
    return Settings(
        symbol,
        iv,
        exercise,
        options.calendar or "nyse",
        options.change(filters),
        first.prices,
        first.is_grid,
        simulated,
    ), assumptions


def check_continues(stored: Dataset, options: ImportOptions, symbol: str | None, *, simulated: bool) -> None:
    """Refuses days that would not mean the same as those already stored."""
    old = stored.settings
    pairs: dict[str, tuple[object, object]] = {
        "the symbol": (old.symbol or "(none)", symbol),
        "--iv": (old.iv, options.iv),
        "--exercise": (old.exercise, options.exercise),
        "--calendar": (old.calendar, options.calendar),
        "the filters": (old.filters, options.change(old.filters)),
        "quotes that are": tuple("simulated" if flag else "real" for flag in (old.simulated, simulated)),  # type: ignore[dict-item]
    }
    for what, (has, asked) in pairs.items():
        if asked is not None and asked != has:
            raise DataError(
                f"Data set {stored.name!r} has {what} {has}, and this import has {asked}.",
                f"Give another --name, or start again with `volcli data remove {stored.name}`.",
            )


def check_file(file: ChainFile, settings: Settings, options: ImportOptions) -> None:
    if not options.exercise and (style := file.exercise()) not in (None, settings.exercise):
        raise DataError(
            f"{file.name} has {str(style).title()} options, and the data set has {settings.exercise.title()} ones.",
            "Import it under its own --name.",
        )
    if settings.iv == "vendor" and not file.has_vols:
        raise DataError(
            f"{file.name} has no implied vols.", "Use --iv recomputed, or name the column with --map iv=COLUMN."
        )
    if settings.iv == "recomputed" and file.prices == "none":
        raise DataError(
            f"{file.name} has no prices to compute vols from.", "Import it with --iv vendor, under its own --name."
        )
    if (file.prices, file.is_grid) != (settings.prices, settings.is_grid):
        raise DataError(
            (
                f"{file.name} has {_holding(file.prices, file.is_grid)}, "
                f"and the data set has {_holding(settings.prices, settings.is_grid)}."
            ),
            "Import it under its own --name.",
        )


def _holding(prices: str, is_grid: bool) -> str:
    return "a vol grid" if is_grid else "vols without prices" if prices == "none" else f"{prices} prices"
