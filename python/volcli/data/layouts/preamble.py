"""The date, spot and symbol that a quote table states above its header, as Cboe's does."""

import datetime as dt
import re
from dataclasses import dataclass

import polars as pl

from volcli.data.tables.dates import DateReader
from volcli.data.tables.numbers import decimal_mark, to_numbers
from volcli.data.tables.table import Table


@dataclass(frozen=True)
class Preamble:
    saved_at: dt.datetime | None = None
    spot: float | None = None
    symbol: str | None = None


def read_preamble(table: Table, dates: DateReader) -> Preamble:
    """Only what is labelled, or in Cboe's own form, counts: the date in a report's title need not be the quotes'."""
    saved_at, spot, symbol = None, None, None
    for cells in (cells for row in table.preamble if (cells := [cell for cell in row if cell])):
        labelled = [match[1] for cell in cells if (match := re.fullmatch(r"(?:last|spot)\s*:\s*(.+)", cell, re.I))]
        if (named := re.fullmatch(r"(\^?[A-Za-z.]{1,6}) \(.*\)", cells[0])) and len(cells) > 1:
            symbol, labelled = named[1], [cells[1]]
        if labelled:
            written = pl.Series(labelled)
            spot = to_numbers(written, decimal_mark([written], table.name), f"The title of {table.name}")[0]
        if stamp := re.fullmatch(r"(?:quote )?date\s*:\s*(.+)|(.+@.+ ET)", cells[0], re.I):
            saved_at = dates.moments(pl.Series([stamp[1] or stamp[2]]))[0]
    return Preamble(saved_at, spot, symbol)
