"""One chain, and the reader's view of it in any form."""

import datetime as dt
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from chains import black_chain
from volcli.core.watch import UNWATCHED
from volcli.ingest.vendors.hints import Hints
from volcli.ingest.vendors.reader import open_chains

DAY = dt.date(2023, 8, 31)
CLOSE = 1693512000
"""16:00 in New York on that day, in Unix time."""
CHAIN = black_chain((15, 50), DAY, 4500.0, vol=lambda *_: 0.2, strikes=range(4300, 4701, 100)).with_columns(
    pl.col("bid", "ask").round(2)
)
QUOTE = ["date", "expiry", "strike", "is_call", "bid", "ask"]


def read(source, **hints):
    """The last file of the source, and all its quotes in order."""
    with TemporaryDirectory() as scratch:
        opened = [(file, list(file.quotes())) for file in open_chains(source, Hints(**hints), Path(scratch), UNWATCHED)]
    quotes = pl.concat([chunk for _, chunks in opened for chunk in chunks], how="diagonal")
    return opened[-1][0], quotes.sort("date", "expiry", "strike", "is_call", maintain_order=True)


def quotes_of(source, **hints):
    return read(source, **hints)[1].select(QUOTE)


def as_quotes(chain=CHAIN):
    """What `quotes_of` should give."""
    return chain.with_columns(is_call=pl.col("right") == "call").select(QUOTE).sort(QUOTE)


def only(quotes, *names):
    """The one value that each of the columns has."""
    (values,) = quotes.select(names).unique().rows()
    return values
