"""The one reader of chains: any table with a known layout, as one typed row for each quote."""

import datetime as dt
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from volcli.data.calendar import OPEN_HOUR
from volcli.data.layouts import values
from volcli.data.layouts.fields import MEANINGS, SIDED
from volcli.data.layouts.layout import find_layout, has, is_wide, prices_in
from volcli.data.layouts.moment import Moment, overridden, quoted_at
from volcli.data.layouts.preamble import read_preamble
from volcli.data.layouts.symbols import clean_symbol, parse_contracts, symbol_in_name, underlying_of
from volcli.data.tables.dates import DateReader, by_distinct
from volcli.data.tables.files import File
from volcli.data.tables.numbers import decimal_mark, require_readable, to_numbers
from volcli.data.tables.rows import repeated
from volcli.data.tables.table import open_table, plain
from volcli.domain.errors import DataError
from volcli.domain.units import DAYS_PER_YEAR

AS_READ: dict[str, pl.DataType] = {
    "date": pl.Date(),
    "hour": pl.Float32(),
    "expiry": pl.Date(),
    "tau": pl.Float64(),
    "symbol": pl.Categorical(),
    "root": pl.Categorical(),
    "strike": pl.Float64(),
    "strike_ratio": pl.Float64(),
    "is_call": pl.Boolean(),
    "spot": pl.Float64(),
    "forward": pl.Float64(),
    "rate": pl.Float64(),
    "bid": pl.Float64(),
    "ask": pl.Float64(),
    "mid": pl.Float64(),
    "iv": pl.Float64(),
    "volume": pl.Float32(),
    "open_interest": pl.Float32(),
}
"""A file's quotes have those of these columns that it can fill. A missing number is null or NaN."""

_TEXT = ("date", "time", "expiry", "right", "symbol", "root", "exercise", "contract", "call_contract", "put_contract")


@dataclass(frozen=True)
class Hints:
    """What the user says about the files."""

    mapping: Mapping[str, str] = field(default_factory=dict)
    date: dt.date | None = None
    hour: float | None = None
    date_order: str | None = None
    iv_units: str | None = None
    calendar: str = "nyse"
    symbol: str | None = None


class ChainFile:
    def __init__(self, file: File, hints: Hints) -> None:
        mapped = set(map(plain, hints.mapping.values()))
        self.table = open_table(file, lambda cell: plain(cell) in MEANINGS or plain(cell) in mapped)
        self.layout = find_layout(self.table, hints.mapping)
        self.file, self.name, self.hints = file, file.name, hints
        self._dates = DateReader(file.name, hints.date_order)
        self._preamble = read_preamble(self.table, self._dates)
        self._vol_scales: dict[str, float] = {}
        self._mark: str | None = None
        self.prices, self.has_vols = prices_in(self.layout), has(self.layout, "iv")
        self.has_spot = bool({"spot", "spot_bid"} & set(self.layout) or self._preamble.spot)
        self.is_grid = not (is_wide(self.layout) or {"right", "contract"} & set(self.layout))
        self.quotes_per_row = 2 if is_wide(self.layout) else 1
        if "date" not in self.layout and not (hints.date or self._preamble.saved_at):
            raise DataError(
                f"{file.name} does not say which day it was quoted on.",
                "Give --date YYYY-MM-DD, or name the column with --map date=COLUMN.",
            )
        self._check_one_security()
        self.assumptions = self._column_assumptions()
        self._timed = True
        self._moment = self._find_moment()
        if self._moment and self._moment.assumption:
            self.assumptions.append(self._moment.assumption)

    def _check_one_security(self) -> None:
        if (position := self.layout.pop("security", None)) is not None:
            found, column = self._distinct(position).cast(pl.String).str.strip_chars(), self.table.header[position]
            if len(found := found.filter(found != "").unique().sort()) > 1:
                raise DataError(
                    f"{self.name} holds several underlyings: its {column} is {', '.join(found[:8])}.",
                    f"Choose one, as in --map symbol={column} --symbol {found[0]}.",
                )

    def _column_assumptions(self) -> list[str]:
        names = [plain(cell) for cell in self.table.header]
        return [
            f"Column {self.table.header[at]!r} is taken as the mid price. If it holds last trades, the vols are stale."
            for name, at in self.layout.items()
            if name.endswith("mid") and name not in self.hints.mapping and "mid" not in names[at]
        ]

    def _distinct(self, position: int) -> pl.Series:
        parts = [chunk[str(position)].unique() for chunk in self.table.chunks([position])]
        return pl.concat(parts).unique().drop_nulls() if parts else pl.Series(dtype=pl.String)

    def _find_moment(self) -> Moment | None:
        """The one moment of all the quotes, unless each row's own date holds."""
        stamp = self._early_stamp() if "date" in self.layout else self._preamble.saved_at
        stated = None
        if stamp:
            symbol = self.hints.symbol or self.symbol() or symbol_in_name(self.file.stem)
            stated = quoted_at(stamp, symbol, self.hints.calendar)
        if not self.hints.date:
            return stated
        if stated:
            return overridden(stated, self.hints.date)
        return None if "date" in self.layout else Moment(self.hints.date)

    def _early_stamp(self) -> dt.datetime | None:
        """The latest stamp of a file that holds one day, and all of it from before the open."""
        clock = self.layout.get("time", self.layout["date"])

        def latest_if_early(cells: pl.Series) -> float | None:
            # Only the time matters here, and the order of day and month may not be known yet.
            reader = DateReader(self.name, self._dates.order)
            if reader.is_in_doubt(cells):
                cells = cells.str.extract(r"(\d\d?:\d\d.*)").fill_null(cells.str.extract(r"^\s*([\d.,]+)\s*$"))
                cells = cells.filter(~cells.str.contains(r"\.\d+\."))
            hours = reader.hours(cells).drop_nulls().sort() if cells.count() else pl.Series()
            return hours[-1] if len(hours) and hours[-1] < OPEN_HOUR else None

        if not latest_if_early(self.table.sample(clock).head(20)):
            return None
        if not (hour := latest_if_early(self._distinct(clock))):
            return None
        cells = {name: self._distinct(at) for name, at in self.layout.items() if name in ("date", "expiry")}
        days = self._dates.dates_together(cells)["date"].drop_nulls().unique()
        if len(days) == 1:
            return dt.datetime.combine(days[0], dt.time()) + dt.timedelta(minutes=round(60 * hour))
        # In a history, an early hour on every row is most often midnight in another zone.
        self._timed = False
        self.assumptions.append("Every time stamp is before the open, so each is taken as the close of its own date.")
        return None

    def exercise(self) -> str | None:
        """The style that the file states."""
        if "exercise" not in self.layout:
            return None
        letters = set(values.words(self.table.sample(self.layout["exercise"])).str.head(1).drop_nulls())
        return "american" if letters == {"a"} else "european" if letters == {"e"} else None

    def symbol(self) -> str | None:
        """The underlying that the first rows, or the title, name."""
        cells = {
            name: self.table.sample(at)
            for name, at in self.layout.items()
            if name in ("symbol", "root", "contract", "call_contract")
        }
        found = self._contracts(cells, {}).get("symbol", pl.Series(dtype=pl.String)).drop_nulls()
        return next(filter(None, found), None) or (self._preamble.symbol and underlying_of(self._preamble.symbol))

    def span(self) -> tuple[dt.date, dt.date] | None:
        """The first and the last day, if the date column alone tells them."""
        if self._moment:
            return self._moment.day, self._moment.day
        column = self.layout["date"]
        runs = self.table.frame.select(pl.col(str(column)).unique()).collect().to_series()
        if self._dates.is_in_doubt(runs):
            return None
        days = self._dates.dates(runs).drop_nulls().sort()
        return (days[0], days[-1]) if len(days) else None

    def quotes(self, *, with_vols: bool) -> Iterator[pl.DataFrame]:
        """Chunks in the form of `AS_READ`. Lines that are no quote at all, such as totals, are left out."""
        layout = {name: at for name, at in self.layout.items() if with_vols or not name.endswith("iv")}
        for chunk in self.table.chunks(list(layout.values())):
            cells = {name: chunk[str(position)] for name, position in layout.items()}
            columns = self._when(cells, len(chunk)) | self._numbers(cells)
            columns |= self._contracts(cells, columns)
            rows = self._with_terms(pl.DataFrame(columns))
            is_quote = rows["expiry"].is_not_null() | rows.get_column("strike", default=rows["expiry"]).is_not_null()
            rows = rows if is_quote.all() else rows.filter(is_quote)
            rows = _melted(rows) if is_wide(layout) else rows
            yield rows.select(pl.col(name).cast(kind, strict=False) for name, kind in AS_READ.items() if name in rows)

    def _where(self, name: str) -> str:
        return f"Column {self.table.header[self.layout[name]]!r} of {self.name}"

    def _when(self, cells: dict[str, pl.Series], count: int) -> dict[str, pl.Series]:
        columns = self._dates.dates_together({name: cells[name] for name in ("date", "expiry") if name in cells})
        for name, dates in columns.items():
            require_readable(cells[name], dates, self._where(name), "date")
        hour = 15.75 if any(plain(self.table.header[at]) == "bid1545" for at in self.layout.values()) else None
        if self._moment:
            columns["date"], hour = pl.repeat(self._moment.day, count, eager=True), self._moment.hour
        elif self.hints.date and (columns["date"] != self.hints.date).any():
            raise DataError(f"{self.name} has its own dates, which are not {self.hints.date}.", "Leave out --date.")
        if hour := self.hints.hour or hour:
            columns["hour"] = pl.repeat(hour, count, eager=True)
        elif self._has_own_hours(cells):
            columns["hour"] = self._dates.hours(cells.get("time", cells.get("date", pl.Series())))
        return columns

    def _has_own_hours(self, cells: dict[str, pl.Series]) -> bool:
        if "date" not in cells:
            return "time" in cells
        if self._moment or not self._timed:
            return False
        return "time" in cells or bool(self._dates.hours(cells["date"].head(2000)).count())

    def _numbers(self, cells: dict[str, pl.Series]) -> dict[str, pl.Series]:
        written = {name: column for name, column in cells.items() if name not in _TEXT}
        self._mark = self._mark or decimal_mark((column.head(1000) for column in written.values()), self.name)
        columns = {name: to_numbers(column, self._mark, self._where(name)) for name, column in written.items()}
        if "tau" in columns and columns["tau"].has_nulls():
            columns["tau"] = columns["tau"].fill_null(values.tenors_in_years(cells["tau"]))
        for name, numbers in columns.items():
            if not name.endswith(("volume", "open_interest")):
                require_readable(written[name], numbers, self._where(name), "number")
            if name.endswith("iv"):
                if name not in self._vol_scales:
                    self._vol_scales[name] = values.vol_scale(
                        written[name], numbers, self.hints.iv_units, self._where(name)
                    )
                columns[name] = numbers / self._vol_scales[name] if self._vol_scales[name] != 1 else numbers
        if "moneyness" in columns:
            columns["strike_ratio"] = values.to_strike_ratio(columns["moneyness"], self._where("moneyness"))
        elif "log_moneyness" in columns:
            columns["strike_ratio"] = columns["log_moneyness"].exp()
        if "spot_bid" in columns:
            columns["spot"] = (columns["spot_bid"] + columns.get("spot_ask", columns["spot_bid"])) / 2
        return columns

    def _contracts(self, cells: dict[str, pl.Series], known: dict[str, pl.Series]) -> dict[str, pl.Series]:
        """The right, the root and the symbol, and whatever else only the contract symbols give."""
        columns = {}
        if (named := cells.get("contract", cells.get("call_contract"))) is not None:
            parsed = parse_contracts(named).to_dict()
            columns = {name: column for name, column in parsed.items() if name not in known}
            if "strike" in known and (known["strike"] == 1000 * parsed["strike"]).fill_null(False).any():
                columns["strike"] = known["strike"] / 1000
        if "right" in cells:
            columns["is_call"] = values.to_is_call(cells["right"])
            require_readable(cells["right"], columns["is_call"], self._where("right"), "call or put")
        root = cells.get("root", columns.get("root"))
        symbol = cells.get("symbol", root)
        if symbol is not None:
            columns["symbol"] = _map_names(symbol, underlying_of)
            # A ticker alone does not tell SPX from SPXW, unless it is itself a root.
            only_roots = _map_names(
                symbol, lambda name: "" if underlying_of(name) == clean_symbol(name) else clean_symbol(name)
            )
            columns["root"] = only_roots if root is None else _map_names(root, clean_symbol)
        return columns

    def _with_terms(self, rows: pl.DataFrame) -> pl.DataFrame:
        for unit, per_year in (("days", DAYS_PER_YEAR), ("months", 12)):
            if unit in rows:
                rows = rows.with_columns(tau=pl.col(unit) / per_year)
        if "tau" in rows and "expiry" not in self.layout:
            days = (pl.col("tau") * DAYS_PER_YEAR).round().cast(pl.Int16, strict=False)
            rows = rows.with_columns(expiry=pl.col("date") + pl.duration(days=days))
        if "spot" not in rows and self._preamble.spot:
            rows = rows.with_columns(spot=pl.lit(self._preamble.spot))
        if "symbol" not in rows and self._preamble.symbol:
            rows = rows.with_columns(symbol=pl.lit(underlying_of(self._preamble.symbol)))
        return rows


def _map_names(cells: pl.Series, convert: Callable[[str], str]) -> pl.Series:
    return by_distinct(
        cells, lambda distinct: pl.Series([convert(str(name)) for name in distinct], dtype=pl.Categorical())
    )


def _melted(wide: pl.DataFrame) -> pl.DataFrame:
    """Each row's call and then its put, which keeps a file that is in order of strike in that order."""
    shared = [name for name in wide.columns if name in AS_READ and name not in (*SIDED, "is_call")]
    columns = {name: _interleaved(wide[name], wide[name], AS_READ[name]) for name in shared}
    for name in SIDED:
        if name in AS_READ and f"call_{name}" in wide and f"put_{name}" in wide:
            columns[name] = _interleaved(wide[f"call_{name}"], wide[f"put_{name}"], AS_READ[name])
    return pl.DataFrame(columns).with_columns(is_call=np.frombuffer(b"\1\0" * len(wide), np.bool_))


def _interleaved(calls: pl.Series, puts: pl.Series, kind: pl.DataType) -> pl.Series:
    if kind.is_float():
        both = pl.DataFrame({"call": calls.cast(kind), "put": puts.cast(kind)}).to_numpy(order="c").ravel()
        return pl.Series(both, nan_to_null=calls is puts and calls.has_nulls())
    return repeated(calls.cast(kind).to_frame(), 2).to_series()
