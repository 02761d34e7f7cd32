"""A stored data set as jobs read it: through filters, for any of its underlyings."""

import datetime as dt
import hashlib
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import polars as pl

from volcli.core.checks import DateLike, to_moment
from volcli.core.errors import DataError, no_quotes_in_range
from volcli.core.rows import in_blocks
from volcli.core.units import ONE_DAY
from volcli.features.spots import futures_rolls
from volcli.market.filters import Filters
from volcli.market.quotes import ALL_COLUMNS, IS_USABLE, SNAPSHOT_KEY, PackedQuotes, stored_columns
from volcli.market.venue import Venue
from volcli.store.catalogue import Catalogue
from volcli.store.parts import Contents

_QUOTES_AT_ONCE = 500_000
_LONGEST_CLOSURE = dt.timedelta(days=5)
"""How long before a given moment its last snapshot may be."""


class Universe:
    """All the underlyings of a data set, read through filters."""

    def __init__(self, catalogue: Catalogue, filters: Filters | None = None) -> None:
        self.catalogue, self.name, self.settings = catalogue, catalogue.name, catalogue.settings
        self.filters, self.simulated = filters or self.settings.filters, self.settings.simulated

    def closing(self, first: dt.date, last: dt.date, symbols: Collection[str] | None = None) -> pl.DataFrame:
        """The row of each underlying's closing snapshot on each day of a range, in order of date."""
        return self.nearest_the_close(self.catalogue.snapshots(symbols, first, last)).sort("date", "symbol")

    def at(self, when: DateLike) -> pl.DataFrame:
        """A row for each underlying that has one: its `latest` snapshot, a day's close, or its last by a time."""
        catalogue = self.catalogue
        if when == "latest":
            current = catalogue.underlyings.filter(~pl.col("symbol").is_in(catalogue.stale_symbols()))
            rows = catalogue.snapshots(None, current.select(pl.min("last")).item())
            return self._found(rows.filter(pl.col("symbol").is_in(current["symbol"].implode())), when)
        date, time = to_moment(when)
        # An evening's snapshot may be of the next day's session.
        days = (date - _LONGEST_CLOSURE, date + ONE_DAY) if time else (date, date)
        if (rows := self._found(catalogue.snapshots(None, *days), when)).is_empty():
            first, last = catalogue.span()
            raise DataError(f"Data set {self.name!r} has no quotes on {when}.", f"Its days run from {first} to {last}.")
        return rows

    def _found(self, snapshots: pl.DataFrame, when: DateLike) -> pl.DataFrame:
        """Among some snapshots in order, the one that a date, a moment or `latest` means for each underlying."""
        rows = snapshots.filter(IS_USABLE)
        if when != "latest":
            date, time = to_moment(when)
            if time is None:
                return self.nearest_the_close(rows.filter(date=date))
            moment = dt.datetime.combine(date, time)
            rows = rows.filter(pl.col("time").is_between(moment - _LONGEST_CLOSURE, moment))
            # An underlying whose last is of an earlier day than the others' is stale.
            rows = rows.filter(pl.min_horizontal("date", date) == pl.min_horizontal(pl.max("date"), date))
        return rows.unique("symbol", keep="last", maintain_order=True)

    def kept_quotes(self, snapshots: pl.DataFrame, columns: Sequence[str] = ALL_COLUMNS) -> pl.DataFrame:
        """The kept quotes of some snapshots, which are in order of date."""
        if self.filters == self.settings.filters and {*SNAPSHOT_KEY, "strike"}.issuperset(columns):
            # Nothing is wanted of the expiries, whose files are the slowest to open.
            strikes = self.catalogue.bare_quotes(snapshots, "kept", ["strike"])
            return PackedQuotes(snapshots.select(*SNAPSHOT_KEY, size="kept_rows"), strikes).unpacked(columns)
        return self._kept(snapshots, columns).unpacked(columns)

    def _kept(self, snapshots: pl.DataFrame, columns: Sequence[str]) -> PackedQuotes:
        wanted = stored_columns(columns)
        if self.filters == self.settings.filters:
            return self.catalogue.quotes(snapshots, "kept", wanted)
        own = pl.selectors.by_name(wanted, require_all=False)
        blocks = (block.kept for block in self._refiltered(snapshots))
        return PackedQuotes.joined([PackedQuotes(kept.expiries, kept.quotes.select(own)) for kept in blocks])

    def kept_in_any_order(self, snapshots: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        """The kept quotes of some snapshots. It spares their sorting."""
        contents, parts = self.catalogue.contents(snapshots.sort("part", *SNAPSHOT_KEY)), []
        for quotes in (contents.kept, contents.rest):
            kept = quotes.only(quotes.sifted(self.filters, is_grid=self.settings.is_grid).verdicts == 0)
            parts.append(kept.unpacked(columns))
        return pl.concat(parts)

    def all_quotes(self, snapshots: pl.DataFrame, columns: Sequence[str] = ALL_COLUMNS) -> pl.DataFrame:
        """Every quote of some snapshots, in no order, with its `status` under the filters."""
        return self._with_verdicts(self.catalogue.contents(snapshots), columns)

    def nearest_the_close(self, snapshots: pl.DataFrame) -> pl.DataFrame:
        """The snapshot of each underlying's day that an import of closes alone would keep, if it has sound quotes."""
        if not snapshots.select(pl.struct("symbol", "date").is_duplicated().any()).item():
            return snapshots
        best = {
            symbol: self.catalogue.venues[symbol].best_hour for symbol in snapshots.filter(IS_USABLE)["symbol"].unique()
        }
        hour = (pl.col("time") - pl.col("date").cast(pl.Datetime("ms"))).dt.total_seconds() / 3600
        distance = (hour - pl.col("symbol").replace_strict(best, default=0.0, return_dtype=pl.Float64)).abs()
        ranked = snapshots.sort("symbol", "date", pl.col("sound") == 0, distance, "time")
        return ranked.unique(["symbol", "date"], keep="first", maintain_order=True)

    def rolls_among(self, snapshots: pl.DataFrame, closing: pl.DataFrame) -> pl.DataFrame:
        """The key and the `roll` of each snapshot of a future. `closing` has the closes among them."""
        futures = [symbol for symbol, venue in self.catalogue.venues.items() if venue.underlying == "futures"]
        if not futures or (own := snapshots.filter(IS_USABLE, pl.col("symbol").is_in(futures))).is_empty():
            return snapshots.clear().select(*SNAPSHOT_KEY, roll=pl.lit(0.0))
        return futures_rolls(self.catalogue.expiries(own.sort("part", *SNAPSHOT_KEY)), closing)

    def _with_verdicts(self, contents: Contents, columns: Sequence[str]) -> pl.DataFrame:
        return pl.concat(
            quotes.with_verdicts(self.filters, is_grid=self.settings.is_grid, columns=columns)
            for quotes in (contents.kept, contents.rest)
        )

    def _recounted(self, days: pl.DataFrame) -> pl.DataFrame:
        days = days.with_columns(digest=pl.lit(0, pl.UInt64))
        return pl.concat(block.snapshots for block in self._refiltered(days))

    def _refiltered(self, snapshots: pl.DataFrame) -> Iterator[Contents]:
        for block in list(blocks_of(snapshots)) or [snapshots]:
            yield self.catalogue.contents(block).refiltered(self.filters, is_grid=self.settings.is_grid)


class Closes(Universe):
    """Some underlyings' closing snapshots, which are read by the day."""

    _DAY_KEY: tuple[str, ...] = ("symbol", "date")
    """What tells them apart."""

    @property
    def venues(self) -> dict[str, Venue]:
        """The terms of each of the data set's underlyings."""
        return self.catalogue.venues

    @cached_property
    def _closing(self) -> pl.DataFrame:
        """The row of each, in order of date."""
        raise NotImplementedError

    @cached_property
    def days(self) -> pl.DataFrame:
        """The same rows, whose `kept` counts the quotes that pass these filters."""
        if self.filters == self.settings.filters:
            return self._closing
        if self.filters == self.settings.filters.every_sound_quote():
            return self._closing.with_columns(kept="sound").drop("digest")
        return self._recounted(self._closing)

    def counts(self) -> pl.DataFrame:
        """`date` and `kept`, for the days that have kept quotes."""
        return self._between(dt.date.min, dt.date.max).group_by("date", maintain_order=True).agg(pl.sum("kept"))

    def fingerprint(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> str:
        """A checksum that changes when, and only when, the kept quotes in the range do."""
        days = self._between(first, last)
        days = days if "digest" in days else self._recounted(days)
        return hashlib.sha256(days.select(*self._DAY_KEY, "kept", "digest").write_csv().encode()).hexdigest()[:16]

    def no_quotes_in_range(self) -> DataError:
        """The error of a range of days that has no kept quotes."""
        if len(dates := self.counts()["date"]):
            return no_quotes_in_range(self.name, dates[0], dates[-1])
        return self._filtered_out("")

    def read(
        self,
        first: dt.date = dt.date.min,
        last: dt.date = dt.date.max,
        *,
        columns: Sequence[str] = ALL_COLUMNS,
        only: pl.Series | None = None,
    ) -> pl.DataFrame:
        """The kept quotes of a range, or of `only` some of its days, in order of date, expiry, root and strike."""
        return self.kept_quotes(self._chosen(first, last, only), columns)

    def packed(self, first: dt.date, last: dt.date, columns: Sequence[str]) -> PackedQuotes:
        """The kept quotes of a range, from which these columns can be unpacked."""
        return self._kept(self._chosen(first, last, None), columns)

    def read_all(
        self, first: dt.date, last: dt.date, *, columns: Sequence[str] = ALL_COLUMNS, only: pl.Series | None = None
    ) -> pl.DataFrame:
        """Every quote of those days, in no order, with its `status` under the filters."""
        return self.all_quotes(self._chosen(first, last, only), columns)

    def _chosen(self, first: dt.date, last: dt.date, only: pl.Series | None) -> pl.DataFrame:
        days = self._closing.filter(pl.col("date").is_between(first, last))
        return days if only is None else days.filter(pl.col("date").is_in(only.implode()))

    def _between(self, first: dt.date, last: dt.date) -> pl.DataFrame:
        return self.days.filter(pl.col("date").is_between(first, last), pl.col("kept") > 0)

    @property
    def _title(self) -> str:
        return f"Data set {self.name!r}"

    def _filtered_out(self, when: str) -> DataError:
        return DataError(
            f"{self._title} has no quotes{when} that pass the filters ({self.filters}).",
            "Widen them, as with `min_days=0` or a larger `max_days`.",
        )


def blocks_of(snapshots: pl.DataFrame, quotes: int = _QUOTES_AT_ONCE) -> Iterator[pl.DataFrame]:
    """Snapshots in order of date, in groups of whole days that hold about so many quotes."""
    for first, last in in_blocks(snapshots["date"], snapshots["read"], quotes) if len(snapshots) else ():
        yield snapshots.filter(pl.col("date").is_between(first, last))
