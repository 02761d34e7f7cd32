"""A file's prices, vols and other numbers, in volcli's units."""

import polars as pl

from volcli.data.layouts import values
from volcli.data.layouts.layout import Layout
from volcli.data.tables.numbers import decimal_mark, require_readable, to_numbers
from volcli.data.tables.table import Table

_TEXT = ("date", "time", "expiry", "right", "symbol", "root", "exercise", "contract", "call_contract", "put_contract")


class Amounts:
    """The first chunk that is read settles the decimal mark and the vols' units."""

    def __init__(self, table: Table, layout: Layout, iv_units: str | None) -> None:
        self._table, self._layout, self._iv_units = table, layout, iv_units
        self._mark: str | None = None
        self._vol_scales: dict[str, float] = {}

    def read(self, cells: dict[str, pl.Series]) -> dict[str, pl.Series]:
        written = {name: column for name, column in cells.items() if name not in _TEXT}
        where = {name: self._table.where(self._layout[name]) for name in written}
        self._mark = self._mark or decimal_mark((column.head(1000) for column in written.values()), self._table.name)
        columns = {name: to_numbers(column, self._mark, where[name]) for name, column in written.items()}
        if "tau" in columns and columns["tau"].has_nulls():
            columns["tau"] = columns["tau"].fill_null(values.tenors_in_years(cells["tau"]))
        for name, numbers in columns.items():
            if not name.endswith(("volume", "open_interest")):
                require_readable(written[name], numbers, where[name], "number")
            if name.endswith("iv"):
                if name not in self._vol_scales:
                    self._vol_scales[name] = values.vol_scale(written[name], numbers, self._iv_units, where[name])
                columns[name] = numbers / self._vol_scales[name] if self._vol_scales[name] != 1 else numbers
        if "moneyness" in columns:
            columns["strike_ratio"] = values.to_strike_ratio(columns["moneyness"], where["moneyness"])
        elif "log_moneyness" in columns:
            columns["strike_ratio"] = columns["log_moneyness"].exp()
        if "spot_bid" in columns:
            columns["spot"] = (columns["spot_bid"] + columns.get("spot_ask", columns["spot_bid"])) / 2
        return columns
