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
from volcli.ingest.files.formats import NEXT_PAGE, read_tables
from volcli.ingest.files.numbers import require_readable, to_numbers
from volcli.ingest.files.sources import Source
from volcli.ingest.files.table import Table, WrongTable, plain
from volcli.ingest.vendors import values
from volcli.ingest.vendors.fields import EXCHANGE_OF_COLUMN, INTERVAL_VOLUME, SETTLEMENT_NAMES, meanings
from volcli.ingest.vendors.hints import Hints
from volcli.ingest.vendors.layout import find_layout, has, is_wide, missing_fields, name_of, prices_in, with_true_header
from volcli.ingest.vendors.melting import melted
from volcli.ingest.vendors.stamps import Stamps, is_one_month
from volcli.ingest.vendors.symbols import exchange_of_contracts, parse_contracts, roots_of
from volcli.ingest.vendors.title import read_title, spot_from_moneyness, terms_by_section
from volcli.market.venue import clean_symbol

AS_READ: dict[str, pl.DataType] = {
    "date": pl.Date(),
    "hour": pl.Float64(),
    "utc_offset": pl.Float32(),
    "expiry": pl.Date(),
    "expiry_hour": pl.Float64(),
    "expiry_utc_offset": pl.Float32(),
    "in_the_morning": pl.Boolean(),
    "is_adjusted": pl.Boolean(),
    "is_weekly": pl.Boolean(),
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
PENCE = "GBX"
GIVE_A_SPOT = (
    "Give `spot` a number or a file of daily closes, or name the column with `mapping={'spot': COLUMN}`. "
    "Options on futures need none: give their `symbol` or `venue`."
)


def open_chains(source: Source, hints: Hints, scratch: Path, watch: Watch) -> Iterator["ChainFile"]:
    """Each chain in the source. One that was unpacked into `scratch` can be read until the next is asked for."""
    mapped, notes = set(map(plain, hints.mapping.values())), list[Note]()

    def knows(cell: str) -> bool:
        if mapped and plain(cell) in mapped:
            return True
        # A search for the header asks about thousands of numbers.
        return any(map(str.isalpha, cell)) and bool(meanings(name_of(cell)))

    for chain in read_tables(source, knows, lambda table: ChainFile(table, hints), scratch, notes, watch):
        chain.notes += notes
        yield chain


class ChainFile:
    """A table of option quotes, and what it says about them."""

    def __init__(self, table: Table, hints: Hints) -> None:
        table = with_true_header(table)
        self._table, self._hints = table, hints
        self._layout = layout = find_layout(table, hints.mapping)
        if hints.expiry and "expiry" in layout and is_one_month(table, layout["expiry"]):
            del layout["expiry"]
        self._title = read_title(table)
        self.name, self.header, self.metadata = table.name, table.header, table.metadata
        self.stem, self.ticker_in_name = table.stem, self._title.ticker_in_name
        self.name_words = re.findall(r"[A-Z0-9]+", table.stem.upper())
        self._missing = missing_fields(layout)
        self.has_spot = has_own_spot = bool({"spot", "spot_bid"} & set(layout))
        self._check_is_chain()
        table.require_whole()
        self._stamps = Stamps(table, layout, self._title, hints)
        self.minutes_before_close = self._stamps.minutes_before_close
        self.is_dated_by_title = "date" not in layout and not hints.date
        self._of_file = {
            "expiry": self._stamps.expiry,
            "is_call": self._title.is_call if "right" in self._missing else None,
            "spot": None if has_own_spot else self._title.spot or self._spot_from_moneyness(),
            "symbol": self._title.symbol,
            "is_weekly": self._title.is_weekly,
        }
        self.has_spot = has_own_spot or bool(self._of_file["spot"])
        given = {"right": self._of_file["is_call"] is not None, "expiry": self._stamps.expiry}
        missing = [field for field in self._missing if not given.get(field)]
        if missing or not self._stamps.has_date:
            raise DataError(*self._lacks(missing, has_date=self._stamps.has_date))
        self._check_one_security()
        self.prices, self.has_vols = prices_in(layout), has(layout, "iv")
        mids = [name_of(table.header[at]) for name, at in layout.items() if name.endswith("mid")]
        self.is_settlement = self.prices == "mid" and all(
            any(word in name for word in SETTLEMENT_NAMES) for name in mids
        )
        self.is_grid = not (is_wide(layout) or {"right", "contract"} & set(layout)) and self.prices == "none"
        self.has_names = bool({"symbol", "root", "contract", "call_contract"} & set(layout) or self._title.symbol)
        self.is_export = "rate" in layout
        self.quotes_per_row = 2 if is_wide(layout) else 1
        self.notes = self._column_notes() + self._stamps.notes
        if self._title.first_section and self._title.stamp and self.is_dated_by_title:
            text = "thinkorswim stamps a file by your computer's clock, which is taken to be the exchange's."
            self.notes.append(Note(text, "local clock", "date"))
        if key := table.metadata.get(NEXT_PAGE):
            text = f"{self.name} is one page of a longer reply: its {key} points to more. Import every page."
            self.notes.append(Note(text, "one page", file=self.name))

    def _spot_from_moneyness(self) -> float | None:
        """The spot of a quote page that says, as Barchart's does, how far in the money each strike is."""
        names = list(map(plain, self.header))
        if "moneyness" not in names or not {"strike", "right"} <= set(self._layout) or "date" in self._layout:
            return None
        strikes, rights = (self._table.sample(self._layout[name]) for name in ("strike", "right"))
        try:
            strikes, percent = (
                to_numbers(cells, ".", self.name) for cells in (strikes, self._table.sample(names.index("moneyness")))
            )
        except DataError:
            return None
        return spot_from_moneyness(strikes, values.to_is_call(rights), percent / 100)

    def _check_is_chain(self) -> None:
        """Refuses a table without rows or prices, or with neither strikes nor rights, as one of another kind."""
        has_prices = any(name.endswith(("bid", "ask", "mid", "iv")) for name in self._layout)
        if not has_prices or {"strike", "right"} <= set(self._missing):
            has_date = bool("date" in self._layout or self._hints.date or self._title.stamp)
            has_expiry = self._hints.expiry or self._title.expiry
            missing = [field for field in self._missing if field != "expiry" or not has_expiry]
            raise WrongTable(*self._lacks(missing, has_date=has_date))
        if self._table.sample(min(self._layout.values())).is_empty():
            raise WrongTable(f"No usable quotes: {self.name} has a header and no rows.", "Check the file.")

    def _lacks(self, missing: list[str], *, has_date: bool) -> tuple[str, str]:
        """An error's cause and next step, which name all that is missing so that one more try is enough."""
        steps = {}
        if unknown := [field for field in missing if field != "expiry"]:
            step = f"Name them, as in `mapping={{'{unknown[0]}': COLUMN}}`."
            steps[f"no column that volcli knows as {', '.join(unknown)}"] = step
        if "expiry" in missing:
            steps["no expiry"] = "Give `expiry`, or name the column with `mapping={'expiry': COLUMN}`."
        if not has_date:
            steps["no quote date"] = "Give `date`, or name the column with `mapping={'date': COLUMN}`."
        if self._hints.needs_spot and not (self.has_spot or self._title.spot):
            steps["no price of the underlying"] = GIVE_A_SPOT
        columns = f" Its columns are {', '.join(filter(None, self.header[:40]))}." if missing else ""
        return f"{self.name} has {', and '.join(steps)}.{columns}", " ".join(steps.values())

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
        letters = "".join({word[0] for word in self._first_words("exercise")})
        return {"a": "american", "e": "european"}.get(letters)

    @cached_property
    def exchange(self) -> str | None:
        """The exchange that a column names, or that the layout or the form of the contract symbols implies."""
        by_symbols = None if self._contract_sample is None else exchange_of_contracts(self._contract_sample)
        by_layout = next(filter(None, (EXCHANGE_OF_COLUMN.get(plain(cell)) for cell in self.header)), None)
        implied, named = by_layout or by_symbols, self._first_words("exchange")
        # Many US exchanges quote one contract, and vendors have their own codes for them.
        return named.pop().upper() if len(named) == 1 and implied != "OPRA" else implied

    @cached_property
    def currency(self) -> str | None:
        """The three-letter currency that a column gives for all the rows. For dollars, the first rows are enough."""
        if len(first := self._first_words("currency")) != 1:
            return None
        at = self._layout["currency"]
        cells = self._table.written(at) if first == {"usd"} else self._table.distinct(at).cast(pl.String)
        named = set(cells.str.strip_chars().replace("GBp", PENCE).str.to_uppercase()) - {""}
        return next((word for word in named if len(named) == 1 and len(word) == 3), None)

    @cached_property
    def _contract_sample(self) -> pl.Series | None:
        position = self._layout.get("contract", self._layout.get("call_contract"))
        return None if position is None else self._table.written(position)

    def names_one_underlying(self) -> bool:
        """Whether all the rows are sure to be of one underlying."""
        column = self._layout.get("symbol", self._layout.get("root"))
        return self._contract_sample is None if column is None else len(self._table.distinct(column)) <= 1

    def runs_of_days(self) -> pl.DataFrame | None:
        """The `date` and `len` of each run of rows, if the file is long and `quotes` can read any range later on."""
        return self._stamps.runs_of_days() if self._table.is_seekable and not self._table.is_small else None

    def quotes(self, *, with_vols: bool = True, only: range | None = None) -> Iterator[pl.DataFrame]:
        """Chunks in the form of `AS_READ`. Lines that are no option, such as totals and futures, are left out."""
        unread = ("currency", "exchange", "exercise", *([] if with_vols else ["iv"]))
        layout = {name: at for name, at in self._layout.items() if not name.endswith(unread)}
        amounts = values.Amounts(self._table, layout, self._hints.iv_units)
        if self._title.first_section:
            layout = layout | {"section": 0}
        repetitive = [at for name, at in layout.items() if name in ("date", "expiry", "right", "symbol", "root")]
        volumes = (
            values.DayVolumes() if "volume" in layout and set(map(plain, self.header)) >= INTERVAL_VOLUME else None
        )
        for chunk in self._table.chunks(list(layout.values()), only, repetitive):
            cells = {name: chunk[str(position)] for name, position in layout.items()}
            columns = self._stamps.read(cells, len(chunk)) | amounts.read(cells) | values.flags(cells)
            columns |= self._contracts(cells, columns)
            if self._title.first_section:
                columns |= terms_by_section(cells["section"], self._title.first_section)
            rows = self._with_terms(_options_only(pl.DataFrame(columns)))
            rows = volumes.add_up(rows) if volumes else rows
            if self.exchange == "OPRA":
                # Vendors stamp every US expiry with the close or with midnight, whenever it settles.
                rows = rows.drop("expiry_hour", "expiry_utc_offset", strict=False)
            rows = melted(rows, AS_READ) if is_wide(layout) else rows
            yield rows.select(pl.col(name).cast(kind, strict=False) for name, kind in AS_READ.items() if name in rows)

    def _contracts(self, cells: dict[str, pl.Series], known: dict[str, pl.Series]) -> dict[str, pl.Series]:
        """The right, the root and the symbol, and whatever else only the contract symbols give."""
        columns = {}
        if self._contract_sample is not None:
            named = cells["contract" if "contract" in cells else "call_contract"]
            has_terms = "right" in cells and {"expiry", "strike"} <= set(known) and not known["expiry"].has_nulls()
            parsed = parse_contracts(named.head(1000) if has_terms else named, self._contract_sample)
            if has_terms:
                columns = {"root": roots_of(named, self._contract_sample)}
            else:
                columns = {name: column for name, column in parsed.to_dict().items() if name not in known}
                if "expiry" in known:
                    columns["expiry"] = known["expiry"].fill_null(parsed["expiry"])
            thousandths = (1000 * parsed["strike"]).round()
            if "strike" in known and (known["strike"].head(len(parsed)) == thousandths).fill_null(False).any():
                columns["strike"] = (known["strike"] / 1000).round(3)
        if "right" in cells:
            columns["is_call"] = values.to_is_call(cells["right"], self.header[self._layout["right"]])
            where = self._table.where(self._layout["right"])
            require_readable(cells["right"], columns["is_call"], where, "call or put")
        for name in ("symbol", "root"):
            if name in cells:
                columns[name] = by_distinct(cells[name], _clean_symbols)
        return columns

    def _with_terms(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with the expiry, right, spot and symbol that their own cells do not hold."""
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
        return rows.with_columns(
            pl.lit(value).alias(name) for name, value in self._of_file.items() if value is not None and name not in rows
        )


def _options_only(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that are options, even damaged ones. A future has no strike or right, and a total has only numbers.

    Those of a night session are left out too, since the day's own follow under the same date.
    """
    if "after_hours" in rows:
        rows = rows.filter(pl.col("after_hours").ne_missing(True))
    terms = [name for name in ("date", "is_call", "expiry") if name in rows]
    has_strike = (pl.col("strike" if "strike" in rows else "strike_ratio") > 0).fill_null(False)
    sign = next((pl.col(name).is_not_null() for name in terms[1:]), pl.lit(False))
    is_option = rows.select((has_strike | sign) & pl.any_horizontal(pl.col(terms).is_not_null())).to_series()
    return rows if is_option.all() else rows.filter(is_option)


def _clean_symbols(names: pl.Series) -> pl.Series:
    return pl.Series([clean_symbol(str(name)) or None for name in names], dtype=pl.Categorical())
