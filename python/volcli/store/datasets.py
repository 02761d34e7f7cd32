"""One underlying of a stored data set: its days and its snapshots."""

import datetime as dt
from collections.abc import Iterator
from functools import cached_property

import polars as pl

from volcli.core.checks import DateLike, to_moment
from volcli.core.errors import DataError
from volcli.core.notes import Note
from volcli.market.carry import Carry
from volcli.market.filters import Filters
from volcli.market.quotes import IS_USABLE, SLICE_KEY
from volcli.market.snapshot import CHAIN_COLUMNS, Snapshot, carry_of, snapshots_of
from volcli.store.catalogue import Catalogue, open_catalogue
from volcli.store.universe import Closes, blocks_of


class Dataset(Closes):
    """The history of one underlying. Whatever is read by the day is that day's closing snapshot."""

    _DAY_KEY = ("date",)

    def __init__(self, source: str | Catalogue, symbol: str | None = None, filters: Filters | None = None) -> None:
        super().__init__(open_catalogue(source) if isinstance(source, str) else source, filters)
        self._key = self.catalogue.underlying(symbol)
        self.symbol, self.venue = self._key or None, self.catalogue.venues[self._key]

    def through(self, filters: Filters) -> "Dataset":
        """The same underlying, read through other filters."""
        other = Dataset(self.catalogue, self._key, filters)
        other.index = self.index
        return other

    def table(self, kind: str) -> pl.DataFrame | None:
        """The `closes` or `dividends` that were given for it, or a simulated data set's own `series`."""
        table = self.catalogue.table(kind)
        if table is None or "symbol" not in table:
            return table
        own = table.filter(symbol=self._key).drop("symbol")
        return own if len(own) else None

    @cached_property
    def index(self) -> pl.DataFrame:
        """A row for each snapshot that was read. Those of closed days are here too, with nothing sound."""
        return self.catalogue.snapshots(self._key if len(self.venues) > 1 else None).filter(symbol=self._key)

    @cached_property
    def _closing(self) -> pl.DataFrame:
        return self.nearest_the_close(self.index)

    @cached_property
    def closes(self) -> pl.DataFrame:
        """`date` and `spot`, also of the sessions without quotes for which closes were given."""
        closes, given = self._closing.select("date", "spot").drop_nulls(), self.table("closes")
        return closes if given is None else pl.concat([given, closes]).unique("date", keep="last").sort("date")

    def stated_spots(self) -> pl.DataFrame:
        """The `date`, `time` and `spot` of every known price, also from days without a sound quote.

        Exercise goes by the price that was stated, even where the quotes, which may be of later, show another.
        """
        given = self.closes.join(self.index.drop_nulls("spot"), on="date", how="anti")
        given = given.with_columns(time=self.venue.close_of(given["date"].to_numpy()))
        stated = self.index.select("date", "time", spot=pl.coalesce("^stated_spot$", "spot"))
        return pl.concat([stated.drop_nulls(), given["date", "time", "spot"]]).sort("time")

    @cached_property
    def rolls(self) -> pl.DataFrame:
        """`date` and `roll`, for the closes of an underlying that is a future."""
        return self.rolls_among(self._closing, self._closing).select("date", "roll")

    def dates(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> list[dt.date]:
        """The days that have kept quotes."""
        return self._between(first, last)["date"].to_list()

    def span(self, first: dt.date, last: dt.date) -> tuple[dt.date, dt.date]:
        """The first and last day with kept quotes in a range, which must have some."""
        if not (dates := self.dates(first, last)):
            raise self.no_quotes_in_range()
        return dates[0], dates[-1]

    def carries(self, first: dt.date, last: dt.date) -> dict[dt.date, Carry]:
        """The carry of each day's close in a range, for which no quote is read."""
        rows, dividends = self._chosen(first, last, None).filter(IS_USABLE), self.table("dividends")
        listed = self.catalogue.expiries(rows).sort("date", "tau", maintain_order=True).partition_by("date")
        days = zip(rows.iter_rows(named=True), listed, strict=True)
        return {row["date"]: carry_of(row, expiries, self.venue, dividends) for row, expiries in days}

    def snapshot(self, when: DateLike = "latest") -> Snapshot:
        """The `latest` snapshot, a day's closing one, or for a date with a time the last at or before it."""
        row = self.find(when)
        if (snapshot := next(self.snapshots_at(row), None)) is None:
            raise self._filtered_out(f" on {row['date'][0]}")
        return snapshot

    def sound_snapshot(self, time: dt.datetime) -> Snapshot:
        """The snapshot that was taken at a moment, with every sound quote."""
        sound = self.through(self.filters.every_sound_quote())
        if (snapshot := next(sound.snapshots_at(self.index.filter(time=time)), None)) is None:
            raise DataError(f"{self._title} no longer has the quotes of {time}.", "Screen that day again.")
        return snapshot

    def snapshots(self, first: dt.date, last: dt.date) -> Iterator[Snapshot]:
        """The closing snapshot of each day with kept quotes in a range."""
        return self.snapshots_at(self._chosen(first, last, None))

    def snapshots_at(self, rows: pl.DataFrame) -> Iterator[Snapshot]:
        """The snapshots of some rows of `index`, but for any without a kept quote."""
        dividends = self.table("dividends")
        for block in blocks_of(rows.filter(IS_USABLE)):
            contents = self.catalogue.contents(block)
            chains = self._with_verdicts(contents, CHAIN_COLUMNS).sort("time", *SLICE_KEY, "strike", "right")
            yield from snapshots_of(block, contents.kept.expiries, chains, self.venue, dividends)

    def find(self, when: DateLike) -> pl.DataFrame:
        """The row of `index` that `snapshot` reads. If there is none, the error names the nearest days."""
        if len(found := self._found(self.index, when)):
            return found
        date, usable = to_moment(when)[0], self.index.filter(IS_USABLE)
        dates = usable["date"].unique(maintain_order=True)
        if date in dates:
            first = usable.filter(date=date)["time"][0]
            raise DataError(f"{self._title} has no quotes by {when}.", f"That day's first are of {first:%H:%M}.")
        nearest = [*dates.filter(dates < date).tail(1), *dates.filter(dates > date).head(1)]
        raise DataError(
            f"{self._title} has no quotes on {date}.",
            f"The nearest {'dates are' if len(nearest) > 1 else 'date is'} {' and '.join(map(str, nearest))}.",
        )

    def stale_notes(self, when: DateLike) -> list[Note]:
        """A note if the `latest` snapshot is asked for, and the other underlyings have later ones."""
        if when != "latest" or self._key not in self.catalogue.stale_symbols():
            return []
        last, others = self.find(when)["date"][0], self.catalogue.underlyings["last"].max()
        return [
            Note(
                f"{self.symbol} is stale: its quotes end on {last}, and others' on {others!s}.", "stale", last=str(last)
            )
        ]

    @property
    def _title(self) -> str:
        return super()._title if len(self.venues) == 1 else f"{self.symbol} in data set {self.name!r}"
