"""Where a history reads its days from."""

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

import polars as pl

from volcli.core.errors import DataError
from volcli.market.filters import Filters
from volcli.market.quotes import PackedQuotes
from volcli.market.snapshot import Snapshot
from volcli.market.venue import Venue


class Source(Protocol):
    """Where a history reads one underlying's days from, as they are needed."""

    @property
    def name(self) -> str: ...

    @property
    def symbol(self) -> str | None: ...

    @property
    def simulated(self) -> bool: ...

    @property
    def venue(self) -> Venue: ...

    @property
    def venues(self) -> Mapping[str, Venue]: ...

    @property
    def filters(self) -> Filters: ...

    @property
    def closes(self) -> pl.DataFrame: ...

    @property
    def rolls(self) -> pl.DataFrame: ...

    def counts(self) -> pl.DataFrame: ...

    def no_quotes_in_range(self) -> DataError: ...

    def fingerprint(self, first: dt.date = ..., last: dt.date = ...) -> str: ...

    def read(
        self, first: dt.date, last: dt.date, *, columns: Sequence[str], only: pl.Series | None = ...
    ) -> pl.DataFrame: ...

    def packed(self, first: dt.date, last: dt.date, columns: Sequence[str]) -> PackedQuotes: ...

    def read_all(
        self, first: dt.date, last: dt.date, *, columns: Sequence[str], only: pl.Series | None = ...
    ) -> pl.DataFrame: ...

    def snapshots(self, first: dt.date, last: dt.date) -> Iterator[Snapshot]: ...
