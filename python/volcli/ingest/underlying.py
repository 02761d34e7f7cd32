"""Files about the underlying: its daily closes and its dividends."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from volcli.core.errors import DataError
from volcli.core.notes import Note
from volcli.core.units import DAYS_PER_YEAR
from volcli.ingest.files.dated import DATE_NAMES, DatedTable
from volcli.ingest.files.formats import read_tables
from volcli.ingest.files.table import Table, WrongTable, plain
from volcli.ingest.vendors.fields import NAMES
from volcli.market.pricing import Dividends
from volcli.market.venue import clean_symbol

# Never "Adj Close": strikes are not adjusted for later dividends.
CLOSE_NAMES = ("close", "closelast", "closeprice", "last", "pxlast", "spot", "price", "value")
_DIVIDEND_NAMES = ("dividend", "dividends", "div", "amount", "cashamount", "cash", "value")

YEARS = pl.col("date").cast(pl.Int32) / DAYS_PER_YEAR
"""A date on the clock that dividends are timed by."""


ProductOf = Callable[[str], str]
"""A function from a ticker to the symbol of its underlying, such as from GSPC to SPX."""


def read_closes(
    path: Path, symbols: Collection[str], product_of: ProductOf, date_order: str | None, notes: list[Note] | None = None
) -> pl.DataFrame:
    """The `symbol`, `date` and `spot` of the closes in a file or folder, for those of the symbols that it holds.

    The files that are passed over are named in `notes`.
    """
    return _read(
        path, "spot", CLOSE_NAMES, "Close", _Wanted(symbols, product_of), date_order, [] if notes is None else notes
    )


def read_dividends(
    path: Path, symbols: Collection[str], product_of: ProductOf, date_order: str | None, notes: list[Note] | None = None
) -> pl.DataFrame:
    """The `symbol`, `date` (the ex-date) and `amount` of the dividends in a file or folder, likewise."""
    return _read(
        path,
        "amount",
        _DIVIDEND_NAMES,
        "Dividend",
        _Wanted(symbols, product_of),
        date_order,
        [] if notes is None else notes,
    )


def schedule(dividends: pl.DataFrame | None) -> Dividends:
    """Dividends as pairs of a time, on the clock of `YEARS`, and an amount."""
    return [] if dividends is None else dividends.select(YEARS, "amount").rows()


class _Wanted:
    """The underlyings of the chains. One without a name has the empty symbol."""

    def __init__(self, symbols: Collection[str], product_of: ProductOf) -> None:
        self.symbols, self._product_of = sorted(set(symbols)) or [""], product_of
        self._by_key = {self._key(symbol): symbol for symbol in self.symbols}

    def _key(self, ticker: str) -> str:
        return plain(self._product_of(clean_symbol(ticker))) if ticker else ""

    def symbols_of(self, tickers: Iterable[str], table: Table, *, are_numbers: bool = False) -> dict[str, str]:
        """The symbol that each of a file's tickers spells, for those that are wanted."""
        keys = {ticker: self._key(ticker) for ticker in sorted(set(tickers))}
        named = set(keys.values()) - {""}
        if len(self.symbols) == 1 and len(named) <= 1:
            if are_numbers or self.symbols == [""] or named <= set(self._by_key):
                return dict.fromkeys(keys, self.symbols[0])
        elif not named:
            if self._key(table.stem) in self._by_key:
                return dict.fromkeys(keys, self._by_key[self._key(table.stem)])
            raise WrongTable(
                f"{table.name} has no tickers, and is not named after any of the chains' underlyings.",
                "Give a file with a ticker on every row, or a folder of files named by their tickers.",
            )
        elif self.symbols == [""] or "" in keys or (are_numbers and not named & set(self._by_key)):
            raise DataError(
                f"{table.name} holds {', '.join([*filter(None, keys)][:8])}, and does not tell which rows are the "
                "chain's.",
                "Give a file of this underlying alone, or `symbol` and a ticker on every row.",
            )
        return {ticker: self._by_key[key] for ticker, key in keys.items() if key in self._by_key}


def _read(
    path: Path,
    series: str,
    names: tuple[str, ...],
    title: str,
    wanted: _Wanted,
    date_order: str | None,
    notes: list[Note],
) -> pl.DataFrame:
    tickers, passed_over = set[str](), list[Note]()

    def read(table: Table) -> pl.DataFrame | None:
        dated = DatedTable(_with_ticker_column(table), date_order)
        column = dated.value_column(names, title)
        if plain(dated.table.header[column]).startswith("adj"):
            raise DataError(f"{table.name} has only adjusted prices.", "Give the closes as they were quoted.")
        dated, held, is_wanted = _with_symbols(dated, column, wanted)
        tickers.update(held)
        symbols = len(dated.table.header) - 1
        return dated.read({series: column}, named_by=symbols, add_up=series == "amount") if is_wanted else None

    with TemporaryDirectory() as scratch:
        tables = read_tables(path, lambda cell: plain(cell) in DATE_NAMES + names, read, Path(scratch), passed_over)
        parts = [part for part in tables if part is not None]
    notes += [Note(note, f"{note.kind} for {series}", **note.facts) for note in passed_over]
    if not parts:
        symbols_wanted = ", ".join(wanted.symbols[:8])
        raise DataError(
            f"{path} holds {', '.join(sorted(tickers - {''})[:8])}, but the chain is of {symbols_wanted}.",
            f"Give a file of this underlying alone, with no ticker or with {symbols_wanted}.",
        )
    rows = pl.concat(parts).unique().sort("series", "date")
    if rows.select("series", "date").is_duplicated().any():
        raise DataError(f"The files in {path} disagree about a day.", "Give one file for each underlying.")
    if len(negative := rows.filter(pl.col("value") < 0)):
        raise DataError(f"{path} has a negative {title} on {negative['date'][0]}.", "Correct that row.")
    return rows.filter(pl.col("value") > 0).select(symbol="series", date="date", **{series: "value"})


def _with_symbols(dated: DatedTable, values: int, wanted: _Wanted) -> tuple[DatedTable, set[str], bool]:
    """The wanted rows with their symbols as a last column, the file's tickers, and whether any is wanted."""
    table, column = dated.table, dated.find(NAMES["symbol"] + NAMES["security"])
    ticker, tickers, are_numbers = pl.lit(""), {""}, False
    if column is not None and column != values:
        ticker = pl.col(str(column)).cast(pl.String).str.strip_chars().fill_null("")
        valued = replace(table, frame=table.frame.with_columns(ticker).filter(pl.col(str(values)).is_not_null()))
        # A vendor's number tells underlyings apart, but not which is which.
        tickers, are_numbers = set(valued.distinct(column)) or {""}, plain(table.header[column]) in NAMES["security"]
    ours, last = wanted.symbols_of(tickers, table, are_numbers=are_numbers), str(len(table.header))
    symbol = ticker.replace_strict(ours, default=None, return_dtype=pl.String).alias(last)
    table = replace(table, header=[*table.header, ""], frame=table.frame.with_columns(symbol).drop_nulls(last))
    return replace(dated, table=table), tickers, bool(ours)


def _with_ticker_column(table: Table) -> Table:
    """yfinance's table, whose three header rows start with Price, Ticker and Date, as rows with a ticker each."""
    below = pl.DataFrame([table.sample(column).head(2) for column in range(len(table.header))]).rows()
    rows = {plain(str(row[0])): row for row in (*table.preamble, table.header, *below) if len(row) == len(table.header)}
    if not {"price", "ticker", "date"} <= set(rows):
        return table
    body = table.frame.slice(1 + (rows["ticker"] in below))
    places = {
        (ticker or "", name): at
        for at, (ticker, name) in enumerate(zip(rows["ticker"], rows["price"], strict=True))
        if at
    }
    names = list(dict.fromkeys(name for _, name in places))

    def rows_of(ticker: str) -> pl.LazyFrame:
        cells = [
            pl.col(str(places[ticker, name])) if (ticker, name) in places else pl.lit(None, pl.String) for name in names
        ]
        return body.select(cell.alias(str(at)) for at, cell in enumerate([pl.col("0"), pl.lit(ticker), *cells]))

    frame = pl.concat(map(rows_of, dict.fromkeys(ticker for ticker, _ in places)))
    return replace(table, header=["Date", "Ticker", *names], frame=frame)
