"""Files about the underlying: its daily closes and its dividends."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from volcli.core.errors import DataError
from volcli.core.units import DAYS_PER_YEAR
from volcli.ingest.files.dated import DATE_NAMES, DatedTable
from volcli.ingest.files.sources import each_file
from volcli.ingest.files.table import Table, open_table, plain
from volcli.ingest.vendors.fields import NAMES
from volcli.ingest.vendors.symbols import underlying_of
from volcli.market.pricing import Dividends

# Never "Adj Close": strikes are not adjusted for later dividends.
CLOSE_NAMES = ("close", "closelast", "closeprice", "last", "pxlast", "spot", "price", "value")
_DIVIDEND_NAMES = ("dividend", "dividends", "amount", "cashamount", "cash", "value")

YEARS = pl.col("date").cast(pl.Int32) / DAYS_PER_YEAR
"""A date on the clock that dividends are timed by."""


def read_closes(path: Path, symbol: str | None, date_order: str | None) -> pl.DataFrame:
    """`date` and `spot`."""
    return _read(path, "spot", CLOSE_NAMES, "Close", symbol, date_order)


def read_dividends(path: Path, symbol: str | None, date_order: str | None) -> pl.DataFrame:
    """`date`, the ex-date, and `amount`."""
    return _read(path, "amount", _DIVIDEND_NAMES, "Dividend", symbol, date_order)


def schedule(dividends: pl.DataFrame | None) -> Dividends:
    return [] if dividends is None else dividends.select(YEARS, "amount").rows()


def _read(
    path: Path, series: str, names: tuple[str, ...], title: str, symbol: str | None, date_order: str | None
) -> pl.DataFrame:
    parts = []
    with TemporaryDirectory() as scratch:
        for file in each_file([path], Path(scratch)):
            table = open_table(file, lambda cell: plain(cell) in DATE_NAMES + names)
            dated = DatedTable(_own_columns(table, symbol), date_order)
            column = dated.value_column(names, title)
            if plain(dated.table.header[column]).startswith("adj"):
                raise DataError(f"{file.name} has only adjusted prices.", "Give the closes as they were quoted.")
            parts.append(_own_rows(dated, column, symbol).read({series: column}, add_up=series == "amount"))
    rows = pl.concat(parts).unique().sort("date")
    if rows["date"].is_duplicated().any():
        raise DataError(f"The files in {path} disagree about a day.", "Give one file, for one underlying.")
    if len(negative := rows.filter(pl.col("value") < 0)):
        raise DataError(f"{path} has a negative {title} on {negative['date'][0]}.", "Correct that row.")
    return rows.filter(pl.col("value") > 0).select("date", pl.col("value").alias(series))


def _own_rows(dated: DatedTable, values: int, symbol: str | None) -> DatedTable:
    table, column = dated.table, dated.find(NAMES["symbol"] + NAMES["security"])
    if column is None or column == values:
        return dated
    ticker = pl.col(str(column)).cast(pl.String).str.strip_chars().fill_null("")
    valued = replace(table, frame=table.frame.with_columns(ticker).filter(pl.col(str(values)).is_not_null()))
    # A vendor's number tells underlyings apart, but not which is which.
    is_number = plain(table.header[column]) in NAMES["security"]
    ours = _own_tickers(valued.distinct(column), None if is_number else symbol, table.name)
    return replace(dated, table=replace(table, frame=table.frame.filter(ticker.is_in(ours)))) if ours else dated


def _own_columns(table: Table, symbol: str | None) -> Table:
    """yfinance heads its columns with three rows, which start with Price, Ticker and Date."""
    below = pl.DataFrame([table.sample(column).head(2) for column in range(len(table.header))]).rows()
    rows = {plain(str(row[0])): row for row in (*table.preamble, table.header, *below) if len(row) == len(table.header)}
    if not {"price", "ticker", "date"} <= set(rows):
        return table
    tickers = [ticker or "" for ticker in rows["ticker"][1:]]
    ours = _own_tickers(tickers, symbol, table.name)
    names = [name if ticker in ours else "" for name, ticker in zip(rows["price"][1:], tickers, strict=True)]
    return replace(table, header=["Date", *names], frame=table.frame.slice(1 + (rows["ticker"] in below)))


def _own_tickers(tickers: Iterable[str], symbol: str | None, file: str) -> list[str]:
    """Those that spell the symbol. Without one, the file must hold a single underlying."""
    keys = {ticker: _key(ticker) for ticker in sorted(set(tickers))}
    named = set(keys.values()) - {""}
    if len(named) <= 1 and (not symbol or named <= {_key(symbol)}):
        return list(keys)
    holds, step = f"{file} holds {', '.join([*filter(None, keys)][:8])}", "Give a file of this underlying alone"
    if not symbol or "" in keys:
        raise DataError(
            f"{holds}, and does not tell which rows are the chain's.", f"{step}, or --symbol and a ticker on every row."
        )
    if _key(symbol) not in named:
        raise DataError(f"{holds}, but the chain is of {symbol}.", f"{step}, with no ticker or with {symbol}.")
    return [ticker for ticker, key in keys.items() if key == _key(symbol)]


def _key(ticker: str) -> str:
    return plain(underlying_of(ticker))
