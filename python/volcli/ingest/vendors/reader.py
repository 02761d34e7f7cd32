"""The one reader of chains: any table with a known layout, as one typed row for each quote."""

from collections.abc import Callable, Iterator

import polars as pl

from volcli.core.errors import DataError
from volcli.core.rows import by_distinct
from volcli.core.units import DAYS_PER_YEAR
from volcli.ingest.files.numbers import require_readable
from volcli.ingest.files.sources import File
from volcli.ingest.files.table import open_table, plain
from volcli.ingest.vendors import values
from volcli.ingest.vendors.fields import MEANINGS
from volcli.ingest.vendors.hints import Hints
from volcli.ingest.vendors.layout import find_layout, has, is_wide, missing_fields, prices_in
from volcli.ingest.vendors.melting import melted
from volcli.ingest.vendors.stamps import Clock
from volcli.ingest.vendors.symbols import clean_symbol, parse_contracts, symbol_in_name, underlying_of
from volcli.ingest.vendors.values import Amounts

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


class ChainFile:
    def __init__(self, file: File, hints: Hints) -> None:
        mapped = set(map(plain, hints.mapping.values()))
        self.table = open_table(file, lambda cell: plain(cell) in MEANINGS or plain(cell) in mapped)
        self.layout = find_layout(self.table, hints.mapping)
        self.file, self.name, self.hints = file, file.name, hints
        self.clock = Clock(self.table, self.layout, hints)
        self._preamble = self.clock.preamble
        self._check_complete()
        self.prices, self.has_vols = prices_in(self.layout), has(self.layout, "iv")
        self.is_grid = not (is_wide(self.layout) or {"right", "contract"} & set(self.layout))
        self.is_export = "rate" in self.layout
        self.quotes_per_row = 2 if is_wide(self.layout) else 1
        self._check_one_security()
        self.clock.settle(lambda: hints.symbol or self.symbol() or symbol_in_name(file.stem))
        self.assumptions = self._column_assumptions() + self.clock.assumptions

    def _check_complete(self) -> None:
        """Names all that is missing at once, so that one more try is enough."""
        steps, columns = {}, ""
        if missing := missing_fields(self.layout):
            steps[f"no column that volcli knows as {', '.join(missing)}"] = (
                f"Name them, as in --map {missing[0]}=COLUMN."
            )
            columns = f" Its columns are {', '.join(filter(None, self.table.header[:40]))}."
        if not ("date" in self.layout or self.hints.date or self._preamble.saved_at):
            steps["no quote date"] = "Give --date YYYY-MM-DD, or name the column with --map date=COLUMN."
        if not ({"spot", "spot_bid"} & set(self.layout) or self.hints.gives_spot or self._preamble.spot):
            steps["no price of the underlying"] = (
                "Give --spot a number or a file of daily closes, or name the column with --map spot=COLUMN."
            )
        if steps:
            raise DataError(f"{self.name} has {', and '.join(steps)}.{columns}", " ".join(steps.values()))

    def _check_one_security(self) -> None:
        if (position := self.layout.pop("security", None)) is not None:
            found, column = self.table.distinct(position).cast(pl.String).str.strip_chars(), self.table.header[position]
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

    def quotes(self, *, with_vols: bool, only: range | None = None) -> Iterator[pl.DataFrame]:
        """Chunks in the form of `AS_READ`. Lines that are no quote at all, such as totals, are left out."""
        layout = {name: at for name, at in self.layout.items() if with_vols or not name.endswith("iv")}
        amounts = Amounts(self.table, layout, self.hints.iv_units)
        repetitive = [at for name, at in layout.items() if name in ("date", "expiry", "right", "symbol", "root")]
        for chunk in self.table.chunks(list(layout.values()), only, repetitive):
            cells = {name: chunk[str(position)] for name, position in layout.items()}
            columns = self.clock.read(cells, len(chunk)) | amounts.read(cells)
            columns |= self._contracts(cells, columns)
            rows = self._with_terms(pl.DataFrame(columns))
            is_quote = rows["expiry"].is_not_null() | rows.get_column("strike", default=rows["expiry"]).is_not_null()
            rows = rows if is_quote.all() else rows.filter(is_quote)
            rows = melted(rows, AS_READ) if is_wide(layout) else rows
            yield rows.select(pl.col(name).cast(kind, strict=False) for name, kind in AS_READ.items() if name in rows)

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
            require_readable(cells["right"], columns["is_call"], self.table.where(self.layout["right"]), "call or put")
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
