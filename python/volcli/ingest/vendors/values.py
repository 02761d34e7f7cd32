"""Cells that are particular to option chains: rights, tenors, moneyness, prices and vols."""

import polars as pl

from volcli.core.errors import DataError
from volcli.core.rows import by_distinct
from volcli.core.units import DAYS_PER_YEAR
from volcli.ingest.files.numbers import decimal_mark, require_readable, to_numbers
from volcli.ingest.files.table import Table, any_matches, plain
from volcli.ingest.vendors.fields import CALL_FLAGS, IN_BILLIONTHS, SIDE_WORDS

IV_UNITS = ("decimal", "percent")
STRIKE_WITH_RIGHT = r"(?i)^\s*(?P<strike>[\d.,]*\d)\s*(?P<right>[cp]e?)\s*$"
"""A strike such as 88.00C, in a syntax that both Python and Polars read."""

_IS_CALL = {word: side == "call" for side, spellings in SIDE_WORDS.items() for word in spellings}
_IS_CALL |= dict.fromkeys(("买权", "買權", "认购", "看涨"), True) | dict.fromkeys(
    ("卖权", "賣權", "认沽", "看跌"), False
)
_YES_OR_NO = {"1": True, "true": True, "0": False, "false": False}
_FLAGS = {
    "in_the_morning": _YES_OR_NO | {"am": True, "a": True, "pm": False, "p": False},
    # OptionMetrics writes E for a special expiry, and Eurex counts a contract's adjustments.
    "is_adjusted": _YES_OR_NO | {"e": False} | dict.fromkeys("23456789", True),
    "after_hours": {"盤後": True},
}
_YEARS_IN = {"d": 1 / DAYS_PER_YEAR, "w": 7 / DAYS_PER_YEAR, "m": 1 / 12, "y": 1.0}


def words(cells: pl.Series) -> pl.Series:
    """The cells as bare text in lower case."""
    return cells.cast(pl.String).str.normalize("NFKC").str.strip_chars(' \t\0".').str.to_lowercase()


def to_is_call(cells: pl.Series, column: str = "") -> pl.Series:
    """Whether each cell names a call, or null if it names no right. What 1 and 0 mean depends on the `column`."""

    def convert(distinct: pl.Series) -> pl.Series:
        written = words(distinct).str.replace(STRIKE_WITH_RIGHT, "$right")
        signs = {"1": True, "-1": False} if "-1" in written else _YES_OR_NO if plain(column) in CALL_FLAGS else {}
        return written.replace_strict(_IS_CALL | signs, default=None, return_dtype=pl.Boolean)

    return by_distinct(cells, convert)


def tenors_in_years(cells: pl.Series) -> pl.Series:
    """Tenors in years, such as 0.25 for `3M`, and null for anything else."""
    parts = words(cells).str.extract_groups(r"^(?<count>\d+)\s*(?<unit>[dwmy])$").struct.unnest()
    return parts["count"].cast(pl.Float64) * parts["unit"].replace_strict(_YEARS_IN, return_dtype=pl.Float64)


def to_strike_ratio(moneyness: pl.Series, where: str) -> pl.Series:
    """Strike over spot, from a ratio or a percentage."""
    values = moneyness.drop_nulls().to_numpy()
    for scale in (1, 100):
        if len(values) == 0 or (values.min() > 0 and 0.5 < values.mean() / scale < 2):
            return moneyness / scale
    raise DataError(
        f"{where} runs from {values.min():g} to {values.max():g}, so it is not strike over spot.",
        "If it is ln(strike / spot), say so with `mapping={'log_moneyness': COLUMN}`.",
    )


def vol_scale(cells: pl.Series, vols: pl.Series, units: str | None, where: str) -> float:
    """The number to divide a column of vols by. The wings hold junk, so the lower quartile decides."""
    if units:
        return 100.0 if units == "percent" else 1.0
    if cells.dtype == pl.String and cells.str.contains("%", literal=True).any():
        return 100.0
    spread_out = vols.gather_every(len(vols) // 5000 + 1)
    low = spread_out.filter(spread_out > 0.025).to_frame().select(pl.first().quantile(0.25)).item()
    if low is None or low < 2.5:
        return 1.0
    if low > 5:
        return 100.0
    raise DataError(
        f"{where} has vols around {low:.3g}, which could be {low:.3g}% or {low:.0%}.",
        "Say which with `iv_units='percent'` or `iv_units='decimal'`.",
    )


def flags(cells: dict[str, pl.Series]) -> dict[str, pl.Series]:
    """Vendors' own flags as true or false, and null where a word is not known."""

    def read(field: str) -> pl.Series:
        return by_distinct(
            cells[field],
            lambda distinct: (
                words(distinct)
                .str.strip_suffix(".0")
                .replace_strict(_FLAGS[field], default=None, return_dtype=pl.Boolean)
            ),
        )

    return {field: read(field) for field in _FLAGS if field in cells}


def _from_billionths(prices: pl.Series) -> pl.Series:
    """Prices that may be whole numbers of billionths, where the largest 64-bit number stands for none."""
    price = pl.first()
    scale = pl.when((price % 1 == 0).all() & (price.filter(price > 0).min() >= 1e5)).then(1e9).otherwise(1)
    return prices.to_frame().select(pl.when(price < 9e18).then((price / scale).round(9))).to_series()


_TEXT = (
    "section",
    "date",
    "time",
    "expiry",
    "right",
    "symbol",
    "root",
    "contract",
    "call_contract",
    "put_contract",
    *_FLAGS,
)


class Amounts:
    """The reader of one file's numbers. The first chunk settles the decimal mark and the vols' units."""

    def __init__(self, table: Table, layout: dict[str, int], iv_units: str | None) -> None:
        self._table, self._layout, self._iv_units = table, layout, iv_units
        self._mark: str | None = None
        self._has_suffixes = "strike" in layout and any_matches(table.written(layout["strike"]), STRIKE_WITH_RIGHT)
        self._vol_scales: dict[str, float] = {}

    def read(self, cells: dict[str, pl.Series]) -> dict[str, pl.Series]:
        """The fields that are numbers, in volcli's units."""
        written = {name: column for name, column in cells.items() if name not in _TEXT}
        if "strike" in written and self._has_suffixes:
            written["strike"] = written["strike"].cast(pl.String).str.replace(STRIKE_WITH_RIGHT, "$strike")
        where = {name: self._table.where(self._layout[name]) for name in written}
        self._mark = self._mark or decimal_mark((column.head(1000) for column in written.values()), self._table.name)
        columns = {name: to_numbers(column, self._mark, where[name]) for name, column in written.items()}
        if "tau" in columns and columns["tau"].has_nulls():
            columns["tau"] = columns["tau"].fill_null(tenors_in_years(cells["tau"]))
        for name, numbers in columns.items():
            if not name.endswith(("volume", "open_interest", "multiplier", "index_spot")):
                require_readable(written[name], numbers, where[name], "number")
            if name.endswith("iv"):
                if name not in self._vol_scales:
                    self._vol_scales[name] = vol_scale(written[name], numbers, self._iv_units, where[name])
                columns[name] = numbers / self._vol_scales[name] if self._vol_scales[name] != 1 else numbers
            elif plain(self._table.header[self._layout[name]]) in IN_BILLIONTHS:
                columns[name] = _from_billionths(numbers)
        for name in {"multiplier", "index_spot"} & set(columns):
            columns[name] = columns[name].set((columns[name] <= 0).fill_null(False), None)
        if "index_spot" in columns:
            columns["spot"] = columns["index_spot"].fill_null(columns["spot"])
        if "moneyness" in columns:
            columns["strike_ratio"] = to_strike_ratio(columns["moneyness"], where["moneyness"])
        elif "log_moneyness" in columns:
            columns["strike_ratio"] = columns["log_moneyness"].exp()
        if "spot_bid" in columns:
            columns["spot"] = (columns["spot_bid"] + columns.get("spot_ask", columns["spot_bid"])) / 2
        return columns


class DayVolumes:
    """The running sum that turns each interval's volume into the day's so far, over the chunks of one file."""

    def __init__(self) -> None:
        self._earlier: pl.DataFrame | None = None

    def add_up(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows, with each contract's volume up to their time."""
        if "hour" not in rows:
            return rows
        keys = [name for name in ("date", "symbol", "root", "expiry", "strike", "is_call") if name in rows]
        totals = rows.group_by(keys).agg(earlier=pl.sum("volume"))
        rows = rows.with_columns(pl.col("volume").fill_null(0).cum_sum().over(keys, order_by="hour"))
        if self._earlier is not None:
            rows = rows.join(self._earlier, on=keys, how="left", nulls_equal=True, maintain_order="left")
            rows = rows.with_columns(pl.col("volume") + pl.col("earlier").fill_null(0))
            ongoing = self._earlier.filter(pl.col("date").is_in(totals["date"].unique().implode()))
            totals = pl.concat([ongoing, totals]).group_by(keys).agg(pl.sum("earlier"))
        self._earlier = totals
        return rows
