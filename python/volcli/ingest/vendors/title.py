"""What a file says about its quotes outside the table: in the lines above it, and in its name."""

import re
from dataclasses import dataclass

import polars as pl

from volcli.ingest.files.numbers import decimal_mark, to_numbers
from volcli.ingest.files.table import Table
from volcli.ingest.vendors.symbols import clean_symbol


@dataclass(frozen=True)
class Title:
    """The facts in a file's title. The dates are text as written, since the table may prove their order."""

    stamp: str | None = None
    spot: float | None = None
    symbol: str | None = None


def read_title(table: Table) -> Title:
    """The title's facts. Only what is labelled counts: the date in a report's title need not be the quotes'."""
    stamp, spot, symbol = None, None, None
    for cells in (cells for row in table.preamble if (cells := [cell for cell in row if cell])):
        labelled = [match[1] for cell in cells if (match := re.fullmatch(r"(?:last|spot)\s*:\s*(.+)", cell, re.I))]
        if (named := re.fullmatch(r"(\^?[A-Za-z.]{1,6}) \(.*\)", cells[0])) and len(cells) > 1:
            symbol, labelled = clean_symbol(named[1]), [cells[1]]
        if labelled:
            written = pl.Series(labelled)
            spot = to_numbers(written, decimal_mark([written], table.name), f"The title of {table.name}")[0]
        if dated := re.fullmatch(r"(?:quote )?date\s*:\s*(.+)|(.+@.+ ET)", cells[0], re.I):
            stamp = dated[1] or dated[2]
    return Title(stamp, spot, symbol)
