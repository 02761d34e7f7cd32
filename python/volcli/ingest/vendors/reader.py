"""The one reader of chains: any table with a known layout, as one typed row for each quote.

It knows no venue. Dates, times and symbols are reported as the file writes them.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import polars as pl

from volcli.core.errors import DataError
from volcli.core.notes import Note
from volcli.core.rows import by_distinct
from volcli.core.units import DAYS_PER_YEAR
from volcli.core.watch import Watch
from volcli.ingest.files.numbers import require_readable
from volcli.ingest.files.sources import Source, each_file, is_frame
from volcli.ingest.files.table import Table, frame_as_table, open_table, plain
from volcli.ingest.vendors import values
from volcli.ingest.vendors.fields import EXCHANGE_OF_COLUMN, MEANINGS, SETTLEMENT_NAMES
from volcli.ingest.vendors.hints import Hints
from volcli.ingest.vendors.layout import find_layout, has, is_wide, missing_fields, prices_in
from volcli.ingest.vendors.melting import melted
from volcli.ingest.vendors.stamps import Stamps
from volcli.ingest.vendors.symbols import clean_symbol, contract_parser, exchange_of_contracts
from volcli.ingest.vendors.title import read_title

AS_READ: dict[str, pl.DataType] = {
    "date": pl.Date(),
    "hour": pl.Float64(),
    "utc_offset": pl.Float32(),
    "expiry": pl.Date(),
    "expiry_hour": pl.Float64(),
    "expiry_utc_offset": pl.Float32(),
    "in_the_morning": pl.Boolean(),
    "is_adjusted": pl.Boolean(),
    "tau": pl.Float64(),
    "symbol": pl.Categorical(),
    "root": pl.Categorical(),
    "strike": pl.Float64(),
    "strike_ratio": pl.Float64(),
    "is_call": pl.Boolean(),
    "spot": pl.Float64(),
    "forward": pl.Float64(),
    "rate": pl.Float64(),
    "multiplier": pl.Float64(),
    "bid": pl.Float64(),
    "ask": pl.Float64(),
    "mid": pl.Float64(),
    "iv": pl.Float64(),
    "volume": pl.Float32(),
    "open_interest": pl.Float32(),
}
"""The columns of quotes as read, of which a chunk has those that it can fill. A missing number is null or NaN.

An offset is the hours by which a date and its hour are ahead of UTC. Without one, they are on the venue's own clock.
"""


def open_chains(source: Source, hints: Hints, scratch: Path, watch: Watch) -> Iterator["ChainFile"]:
    """Each chain in the source. One that was unpacked into `scratch` can be read until the next is asked for."""
    if is_frame(source):
        yield ChainFile(frame_as_table(source), hints)
        return
    mapped = set(map(plain, hints.mapping.values()))
    for file in each_file(source, scratch, watch):
        yield ChainFile(open_table(file, lambda cell: plain(cell) in MEANINGS or plain(cell) in mapped), hints)


class ChainFile:
    """A table of option quotes, and what it says about them."""

    def __init__(self, table: Table, hints: Hints) -> None:
        self._table, self._hints = table, hints
        self._layout = layout = find_layout(table, hints.mapping)
        self._title = read_title(table)
        self.name, self.header, self.metadata = table.name, table.header, table.metadata
        self.name_words = re.findall(r"[A-Z0-9]+", table.stem.upper())
        self.has_spot = bool({"spot", "spot_bid"} & set(layout) or self._title.spot)
        self._check_complete()
        self._check_one_security()
        self.prices, self.has_vols = prices_in(layout), has(layout, "iv")
        mids = [plain(table.header[at]) for name, at in layout.items() if name.endswith("mid")]
        self.is_settlement = self.prices == "mid" and all(name.endswith(SETTLEMENT_NAMES) for name in mids)
        self.is_grid = not (is_wide(layout) or {"right", "contract"} & set(layout))
        self.is_export = "rate" in layout
        self.quotes_per_row = 2 if is_wide(layout) else 1
        self._stamps = Stamps(table, layout, self._title, hints)
        self.minutes_before_close = self._stamps.minutes_before_close
        self.notes = self._column_notes() + self._stamps.notes

    def _check_complete(self) -> None:
        """Names all that is missing at once, so that one more try is enough."""
        steps, columns = {}, ""
        missing = missing_fields(self._layout)
        if "expiry" in missing:
            missing.remove("expiry")
            if not self._hints.expiry:
                steps["no expiry"] = "Give `expiry`, or name the column with `mapping={'expiry': COLUMN}`."
        if missing:
            step = f"Name them, as in `mapping={{'{missing[0]}': COLUMN}}`."
            steps = {f"no column that volcli knows as {', '.join(missing)}": step} | steps
        if steps:
            columns = f" Its columns are {', '.join(filter(None, self.header[:40]))}."
        if not ("date" in self._layout or self._hints.date or self._title.stamp):
            steps["no quote date"] = "Give `date`, or name the column with `mapping={'date': COLUMN}`."
        if steps and self._hints.needs_spot and not self.has_spot:
            steps["no price of the underlying"] = (
                "Give `spot` a number or a file of daily closes, or name the column with `mapping={'spot': COLUMN}`."
            )
        if steps:
            raise DataError(f"{self.name} has {', and '.join(steps)}.{columns}", " ".join(steps.values()))

    def _check_one_security(self) -> None:
        """Refuses several underlyings that only a vendor's number tells apart."""
        if (position := self._layout.pop("security", None)) is not None:
            found, column = self._table.distinct(position).cast(pl.String).str.strip_chars(), self.header[position]
            if len(found := found.filter(found != "").unique().sort()) > 1:
                raise DataError(
                    f"{self.name} holds several underlyings: its {column} is {', '.join(found[:8])}.",
                    f"Take those as their symbols, with `mapping={{'symbol': '{column}'}}`.",
                )

    def _column_notes(self) -> list[Note]:
        if self.prices != "mid" or self.is_settlement:
            return []
        columns = [self.header[at] for name, at in self._layout.items() if name.endswith("mid")]
        return [
            Note(
                f"Column {column!r} is taken as the mid price. If it holds last trades, the vols are stale.",
                "price column",
                column=column,
            )
            for column in columns
            if "mid" not in plain(column) and column not in self._hints.mapping.values()
        ]

    def _first_words(self, field: str) -> set[str]:
        """The distinct words in a field's first rows, in lower case."""
        if field not in self._layout:
            return set()
        return set(values.words(self._table.sample(self._layout[field])).drop_nulls().unique()) - {""}

    def exercise(self) -> str | None:
        """The style of exercise that the file states."""
        letters = {word[0] for word in self._first_words("exercise")}
        return "american" if letters == {"a"} else "european" if letters == {"e"} else None

    @cached_property
    def exchange(self) -> str | None:
        """The exchange that a column names, or that the layout or the form of the contract symbols implies."""
        by_symbols = None if self._contract_sample is None else exchange_of_contracts(self._contract_sample)
        by_layout = next(filter(None, (EXCHANGE_OF_COLUMN.get(plain(cell)) for cell in self.header)), None)
        implied, named = by_symbols or by_layout, self._first_words("exchange")
        # Many US exchanges quote one contract, and vendors have their own codes for them.
        return named.pop().upper() if len(named) == 1 and implied != "OPRA" else implied

    @cached_property
    def _contract_sample(self) -> pl.Series | None:
        position = self._layout.get("contract", self._layout.get("call_contract"))
        return None if position is None else self._table.sample(position)

    def runs_of_days(self) -> pl.DataFrame | None:
        """The `date` and `len` of each run of rows, if `quotes` can read any range of rows later on."""
        return self._stamps.runs_of_days() if self._table.is_seekable else None

    def quotes(self, *, with_vols: bool = True, only: range | None = None) -> Iterator[pl.DataFrame]:
        """Chunks in the form of `AS_READ`. Lines that are no option, such as totals and futures, are left out."""
        unread = ("exchange", "exercise") if with_vols else ("exchange", "exercise", "iv")
        layout = {name: at for name, at in self._layout.items() if not name.endswith(unread)}
        amounts = values.Amounts(self._table, layout, self._hints.iv_units)
        repetitive = [at for name, at in layout.items() if name in ("date", "expiry", "right", "symbol", "root")]
        for chunk in self._table.chunks(list(layout.values()), only, repetitive):
            cells = {name: chunk[str(position)] for name, position in layout.items()}
            columns = self._stamps.read(cells, len(chunk)) | amounts.read(cells) | values.flags(cells)
            columns |= self._contracts(cells, columns)
            rows = _options_only(pl.DataFrame(columns))
            rows = self._with_terms(rows)
            rows = melted(rows, AS_READ) if is_wide(layout) else rows
            yield rows.select(pl.col(name).cast(kind, strict=False) for name, kind in AS_READ.items() if name in rows)

    def _contracts(self, cells: dict[str, pl.Series], known: dict[str, pl.Series]) -> dict[str, pl.Series]:
        """The right, the root and the symbol, and whatever else only the contract symbols give."""
        columns = {}
        if self._contract_sample is not None:
            named = cells["contract" if "contract" in cells else "call_contract"]
            parsed = contract_parser(self._contract_sample)(named).to_dict()
            columns = {name: column for name, column in parsed.items() if name not in known}
            if "strike" in known and (known["strike"] == 1000 * parsed["strike"]).fill_null(False).any():
                columns["strike"] = known["strike"] / 1000
        if "right" in cells:
            columns["is_call"] = values.to_is_call(cells["right"])
            where = self._table.where(self._layout["right"])
            require_readable(cells["right"], columns["is_call"], where, "call or put")
        for name in ("symbol", "root"):
            if name in cells:
                columns[name] = by_distinct(cells[name], _clean_symbols)
        return columns

    def _with_terms(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with the expiry, spot and symbol that their own cells do not hold."""
        for unit, per_year in (("days", DAYS_PER_YEAR), ("months", 12)):
            if unit in rows:
                rows = rows.with_columns(tau=pl.col(unit) / per_year)
        if "tau" in rows and "expiry" not in self._layout:
            days = (pl.col("tau") * DAYS_PER_YEAR).round().cast(pl.Int16, strict=False)
            rows = rows.with_columns(expiry=pl.col("date") + pl.duration(days=days))
        elif "expiry" in rows and self._hints.expiry and (rows["expiry"] != self._hints.expiry).any():
            raise DataError(
                f"{self.name} has its own expiries, which are not {self._hints.expiry}.", "Leave out `expiry`."
            )
        of_file = {"expiry": self._hints.expiry, "spot": self._title.spot, "symbol": self._title.symbol}
        return rows.with_columns(
            pl.lit(value).alias(name) for name, value in of_file.items() if value and name not in rows
        )


def _options_only(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that have a strike, or else the right or the expiry that shows them to be damaged quotes."""
    strike = rows["strike" if "strike" in rows else "strike_ratio"]
    is_option = (strike > 0).fill_null(False)
    if is_option.all():
        return rows
    sign = next((name for name in ("is_call", "expiry") if name in rows), None)
    return rows.filter(is_option | rows[sign].is_not_null() if sign else is_option)


def _clean_symbols(names: pl.Series) -> pl.Series:
    return pl.Series([clean_symbol(str(name)) or None for name in names], dtype=pl.Categorical())
