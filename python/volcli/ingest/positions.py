"""Files of positions, as brokers export them and as people type them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from volcli.core.checks import one_of
from volcli.core.notes import Note
from volcli.core.rows import first_true
from volcli.core.watch import Watch
from volcli.ingest.files.dates import DATE_ORDERS, DateReader
from volcli.ingest.files.formats import read_tables
from volcli.ingest.files.numbers import decimal_mark, to_numbers, unreadable
from volcli.ingest.files.sources import Source
from volcli.ingest.files.table import Table, WrongTable, plain
from volcli.ingest.files.times import as_plain_dates
from volcli.ingest.vendors.fields import NAMES, SIDE_WORDS
from volcli.ingest.vendors.symbols import parse_mixed_contracts
from volcli.market.quotes import RIGHT
from volcli.market.venue import clean_symbol

_COLUMNS = {
    "quantity": (
        "quantity", "qty", "qtyquantity", "netquantity", "netqty", "position", "netposition", "pos", "contracts",
        "size", "lots", "shares", "units", "amount",
    ),
    "contract": ("optioncode", "financialinstrument", *(name for name in NAMES["contract"] if name != "index")),
    "description": ("description", "securitydescription", "name"),
    "symbol": NAMES["symbol"],
    "root": NAMES["root"],
    "expiry": (*NAMES["expiry"], "maturity"),
    "strike": NAMES["strike"],
    "kind": (*NAMES["right"], "securitytype", "sectype", "assetclass", "assetcategory", "assettype", "instrumenttype"),
    "side": ("side", "longshort", "ls", "direction", "buysell", "bs", "action", "position", "positiontype"),
    "multiplier": (*NAMES["multiplier"], "mult"),
    "unit": ("unit", "quantityunit", "sizeunit", "amountunit"),
    "entry": ("entry", "entrydate", "entrytime", "entered", "opened", "opendate", "dateopened", "tradedate", "date"),
    "exit": ("exit", "exitdate", "exittime", "exited", "closed", "closedate", "dateclosed"),
}  # fmt: skip
_KNOWN = frozenset(name for names in _COLUMNS.values() for name in names) - {"date", "unit"}
_RIGHTS = {word: right for right, words in SIDE_WORDS.items() for word in words}
_UNDERLYING = r"^(stocks?|stk|shares?|equity|equities|etfs?\b.*|underlying|spot|index|coin)$"
_UNNAMED = ["STOCK", "SHARES", "UNDERLYING"]
"""Words that stand for the underlying in place of its ticker."""
_FUTURE, _OPTION = r"^(futures?|fut)$", r"^(opt|fop)$|option"
_COIN_FUTURE = r"^(?<coin>[A-Z]+)(?<linear>_[A-Z]+)?-(?:PERPETUAL|(?<day>\d\d?[A-Z]{3}\d\d))$"
"""Deribit's futures: the inverse BTC-25SEP26 and BTC-PERPETUAL, and linear ones such as SOL_USDC-PERPETUAL."""
_SHORT = r"^(short|sell|sold|sld|s|sto|written)\b"
_TOTAL = r"^((grand|account|overall|positions?|portfolio) |sub-?)?totals?\b"
_BLANK = r"^(|-+|n/?a|nan|none|null)$"


def read_positions(
    source: Source, date_order: str | None, notes: list[Note], watch: Watch, *, are_trades: bool = False
) -> pl.DataFrame:
    """A row for each position, in the source's order, without its totals and lines of text.

    `position` is its name as written, and `kind` is `option`, `underlying` or `future`. It also has `symbol`, `root`,
    `expiry`, `strike`, `right`, `quantity` and `multiplier` where they are given, and a `problem` if it cannot be read.
    A perpetual future has no expiry, and the quantity of one that `is_inverse` is in dollars.
    Rows that `are_trades` have the days of `entry` and `exit` too, each with its `_hour` and its zone's `_offset`.
    """
    date_order = date_order and one_of("date_order", date_order, DATE_ORDERS)
    with TemporaryDirectory() as scratch:
        tables = read_tables(
            source,
            lambda cell: plain(cell) in _KNOWN,
            lambda table: _read(table, date_order, are_trades=are_trades),
            Path(scratch),
            notes,
            watch,
        )
        return pl.concat(tables)


@dataclass(frozen=True)
class _Cells:
    """A table's cells, by what their columns may mean."""

    table: Table
    frame: pl.DataFrame

    def columns(self, field: str) -> list[pl.Series]:
        """The columns that have one of the field's names, the likeliest first."""
        header = [plain(cell) for cell in self.table.header]
        return [self.frame[str(header.index(name))] for name in dict.fromkeys(_COLUMNS[field]) if name in header]

    def texts(self, *fields: str) -> list[pl.Expr]:
        """The fields' columns as text, with null for blanks, and one column of nulls."""
        texts = [
            pl.col(column.name).cast(pl.String).str.strip_chars() for field in fields for column in self.columns(field)
        ]
        return [*(pl.when(~text.str.contains(f"(?i){_BLANK}")).then(text) for text in texts), pl.lit(None, pl.String)]

    def say(self, pattern: str, *fields: str) -> pl.Expr:
        """Whether any of the fields' columns matches."""
        return pl.any_horizontal(text.str.contains(f"(?i){pattern}") for text in self.texts(*fields)).fill_null(False)

    def first(self, field: str) -> pl.Series:
        """The likeliest column that holds a digit, or else an empty one."""
        filled = (column for column in self.columns(field) if column.cast(pl.String).str.contains(r"\d").any())
        return next(filled, pl.Series(dtype=pl.String).extend_constant(None, len(self.frame)))


def _read(table: Table, date_order: str | None, *, are_trades: bool) -> pl.DataFrame:
    header, step = {plain(cell) for cell in table.header}, "Give quantity, and contract or expiry, strike and right."
    needed = [("quantity",), ("contract", "symbol", "strike", "description")]
    if are_trades:
        needed, step = [*needed, ("entry",)], "Give entry, exit, quantity, and contract or expiry, strike and right."
    for fields in needed:
        if not any(header & set(_COLUMNS[field]) for field in fields):
            has = ", ".join(filter(None, table.header[:12]))
            raise WrongTable(f"{table.name} has no {fields[0]} column; it has {has}.", step)
    chunks = list(table.chunks(range(len(table.header))))
    cells = _Cells(table, pl.concat(chunks)) if chunks else None
    if cells:
        is_heading = pl.any_horizontal(text.is_in(table.header) for text in cells.texts("quantity")).fill_null(False)
        is_total = cells.say(_TOTAL, "contract", "symbol", "expiry", "strike", "kind", "entry")
        cells = _Cells(table, cells.frame.filter(~is_heading & ~is_total))
    if cells is None or (positions := _positions(cells, DateReader(table.name, date_order), are_trades)).is_empty():
        raise WrongTable(f"{table.name} has no positions.", step)
    return positions


def _positions(cells: _Cells, dates: DateReader, are_trades: bool) -> pl.DataFrame:
    table, count = cells.table, len(cells.frame)
    written = {field: cells.first(field) for field in ("quantity", "strike", "multiplier")}
    # Any column of prices may tell what the mark means in a quantity of 1,000 or 1.000.
    has_marks = any(column.cast(pl.String).str.contains(r",|\.\d{3}\b").any() for column in written.values())
    mark = decimal_mark(cells.frame if has_marks else [], table.name)
    numbers = {
        field: to_numbers(column, mark, f"The {field} column of {table.name}") for field, column in written.items()
    }
    expiries = cells.first("expiry")
    moments = _moments(cells, dates) if are_trades else pl.DataFrame()
    named = _named_contracts(cells.columns("contract") + cells.columns("description"), dates, count)
    rights = pl.coalesce(
        text.str.to_lowercase().replace_strict(_RIGHTS, default=None, return_dtype=RIGHT)
        for text in cells.texts("kind")
    )
    garbled = unreadable(written["quantity"], numbers["quantity"])
    rows = cells.frame.with_columns(
        **numbers,
        expiry=as_plain_dates([dates.stamps(expiries)])[0]["date"] if expiries.count() else pl.lit(None, pl.Date),
        right=rights,
        root=pl.coalesce(cells.texts("root")).str.to_uppercase(),
        own=pl.coalesce(cells.texts("contract")),
        ticker=pl.coalesce(cells.texts("symbol", "contract")),
        terms=pl.concat_str(cells.texts("expiry", "strike"), separator=" ", ignore_nulls=True).replace("", None),
        is_garbled=written["quantity"].cast(pl.String).str.strip_chars().is_in(garbled.implode()),
    )
    is_named = pl.lit(named["strike"].is_not_null())
    tickers = rows["ticker"].filter(named["strike"].is_null()).drop_nulls().unique()
    parts = pl.coalesce("own", "ticker"), "terms", pl.col("right").cast(pl.String)
    spelt_out = pl.concat_str(parts, separator=" ", ignore_nulls=True)
    rows = rows.with_columns(
        *(pl.when(is_named).then(column).otherwise(column.name).alias(column.name) for column in named),
        symbol=pl.coalesce(named["root"], pl.col("ticker").replace({name: clean_symbol(name) for name in tickers})),
        position=pl.when(is_named).then(pl.coalesce("own", *cells.texts("description"))).otherwise(spelt_out),
    )
    rows = _with_coin_futures(rows, cells, written["quantity"].name)
    return _classified(rows.hstack(moments), cells, moments.drop("undated", strict=False).columns)


def _with_coin_futures(rows: pl.DataFrame, cells: _Cells, quantities: str) -> pl.DataFrame:
    """The rows with the terms of each that `is_coin_future`, which `lacks_unit` unless the file shows what it counts.

    Deribit's `size` and `amount` are in dollars for an inverse future, and in coins for a linear one. People also
    count either in coins or in contracts, so a bare quantity could be wrong by the price of a coin.
    """
    header = [plain(cell) for cell in cells.table.header]
    heading = header[int(quantities)] if quantities else ""
    name = pl.coalesce("own", "ticker").str.to_uppercase().str.extract_groups(_COIN_FUTURE).struct
    coin, linear, day = (name.field(part) for part in ("coin", "linear", "day"))
    unit, is_future = pl.coalesce(cells.texts("unit")).str.to_uppercase(), coin.is_not_null()
    is_unstated = unit.is_null() & pl.col("multiplier").is_null()
    is_deribits = "instrumentname" in header and heading in ("size", "amount")
    in_dollars = linear.is_null() & ((unit == "USD") | (is_unstated & is_deribits))
    in_coins = (unit == coin) | unit.is_in(["COIN", "COINS"])
    in_coins |= is_unstated & linear.is_not_null() & (heading not in ("contracts", "lots"))
    terms = {
        "symbol": coin + linear.fill_null(""),
        "expiry": day.str.to_date("%d%b%y", strict=False),
        # Beside a unit, a multiplier is the size of a contract in that unit.
        "multiplier": pl.col("multiplier").fill_null(1),
    }
    return rows.with_columns(
        *(pl.when(is_future).then(value).otherwise(field).alias(field) for field, value in terms.items()),
        is_coin_future=is_future,
        is_perpetual=is_future & day.is_null(),
        is_inverse=(is_future & in_dollars).fill_null(False),
        lacks_unit=is_future & ~(in_dollars | in_coins).fill_null(False),
    )


def _moments(cells: _Cells, dates: DateReader) -> pl.DataFrame:
    """Each trade's entry and exit, and in `undated` the name of one that cannot be read. An exit may be blank."""
    written = {field: cells.first(field) for field in ("entry", "exit")}
    dates.learn_order(column for column in (*written.values(), cells.first("expiry")) if column.count())
    parts, columns = {"date": ("", pl.Date), "hour": ("_hour", pl.Float64), "utc_offset": ("_offset", pl.Float64)}, {}
    for field, column in written.items():
        stamps = as_plain_dates([dates.stamps(column)])[0] if column.count() else pl.DataFrame()
        # A time of day may have a column of its own.
        for clock in cells.columns(field):
            if clock.name != column.name and clock.cast(pl.String).str.contains(r"^\s*\d\d?:\d\d").any():
                stamps = dates.stamps(column.cast(pl.String) + " " + clock.cast(pl.String).fill_null(""))
        for part, (suffix, kind) in parts.items():
            columns[field + suffix] = pl.lit(stamps.get_column(part, default=None)).cast(kind)
    has_exit = pl.lit(written["exit"].cast(pl.String).str.contains(r"\d"))
    is_unread = has_exit & pl.col("exit").is_null()
    undated = pl.when(pl.col("entry").is_null()).then(pl.lit("entry")).when(is_unread).then(pl.lit("exit"))
    return cells.frame.with_columns(**columns).select(*columns, undated=undated)


def _named_contracts(columns: Sequence[pl.Series], dates: DateReader, count: int) -> pl.DataFrame:
    """The `root`, `expiry`, `strike` and `right` of each row that names an option in any of the columns."""
    schema = pl.Schema({"root": pl.String(), "expiry": pl.Date(), "is_call": pl.Boolean(), "strike": pl.Float64()})
    found = schema.to_frame().clear(count)
    for column in columns:
        unread = column.cast(pl.String).set(found["strike"].is_not_null(), None)
        if unread.str.contains(r"\d").any():
            parsed = parse_mixed_contracts(unread, dates)
            found = found.select(pl.col(name).fill_null(parsed[name]) for name in schema)
    right = pl.col("is_call").replace_strict({True: "call", False: "put"}, default=None, return_dtype=RIGHT)
    return found.select("root", "expiry", "strike", right=right)


def _classified(rows: pl.DataFrame, cells: _Cells, moments: Sequence[str]) -> pl.DataFrame:
    """Each row's kind and problem. Whatever looks like an option must never pass for shares."""
    has_strike, has_right = (pl.col("strike") != 0).fill_null(False), pl.col("right").is_not_null()
    is_coded = (pl.col("own").str.contains(r"\d") & (pl.col("own") != pl.col("ticker").fill_null(""))).fill_null(False)
    has_terms = pl.col("terms").str.contains("[^0., ]").fill_null(False)
    kind = (
        pl.when("is_coin_future")
        .then(pl.lit("future"))
        .when(has_right)
        .then(pl.lit("option"))
        .when(cells.say(_UNDERLYING, "kind") & ~has_strike)
        .then(pl.lit("underlying"))
        .when(cells.say(_FUTURE, "kind") & ~has_strike)
        .then(pl.lit("future"))
        .when(has_strike | has_terms | is_coded | cells.say(_OPTION, "kind"))
        .then(pl.lit("option"))
        .otherwise(pl.lit("underlying"))
    )
    is_option, is_derivative = pl.col("kind") == "option", pl.col("kind") != "underlying"
    # A row with nothing but a quantity is shares only where no row names its underlying. It may be a total.
    is_bare = pl.col("position").eq("") & ~cells.say(_UNDERLYING, "kind")
    lacks_unit = pl.col("lacks_unit")
    problems = {
        "it names no contract": is_bare & (pl.col("ticker").is_not_null().any() | (not cells.columns("strike"))),
        "its quantity cannot be read": pl.col("quantity").is_null(),
        "its contract cannot be read": is_option & is_coded & ~has_strike,
        "its expiry cannot be read": is_derivative & pl.col("expiry").is_null() & ~pl.col("is_perpetual"),
        "its quantity may be in dollars, coins or contracts: give USD or coin in a column named unit": lacks_unit,
        "its strike cannot be read": is_option & ~has_strike,
        "it is neither a call nor a put": is_option & ~has_right,
        "its multiplier is not positive": is_option & (pl.col("multiplier") <= 0),
    }
    if moments:
        problems |= {f"its {field} cannot be read": pl.col("undated") == field for field in ("entry", "exit")}
    rows = rows.with_columns(kind=kind).filter(
        pl.col("quantity").is_not_null() | has_right | (pl.col("is_garbled") & pl.col("position").ne(""))
    )
    return rows.select(
        "kind",
        "root",
        "right",
        "is_inverse",
        *moments,
        position=pl.when(pl.col("position") != "").then("position").otherwise(pl.lit("(unnamed)")),
        symbol=pl.when(~pl.col("symbol").is_in(_UNNAMED)).then("symbol"),
        expiry=pl.when(is_derivative).then("expiry"),
        strike=pl.when(is_option).then("strike"),
        quantity=pl.when(cells.say(_SHORT, "side")).then(-pl.col("quantity").abs()).otherwise("quantity"),
        multiplier=pl.when(is_derivative, pl.col("multiplier") > 0).then("multiplier"),
        problem=first_true(problems),
    )
