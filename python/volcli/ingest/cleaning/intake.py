"""The reading of an import's files: their quotes, placed on their venues, and what is given beside them."""

import datetime as dt
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath

import numpy as np
import polars as pl

from volcli.core.checks import user_path
from volcli.core.errors import DataError
from volcli.core.notes import Note, one_of_each_kind
from volcli.ingest.cleaning.batches import Batcher
from volcli.ingest.cleaning.carry import GivenCarry
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.cleaning.sessions import Sessions
from volcli.ingest.cleaning.settings import check_file, is_simulated
from volcli.ingest.cleaning.underlyings import Underlyings
from volcli.ingest.underlying import read_closes, read_dividends
from volcli.ingest.vendors.reader import GIVE_A_SPOT, ChainFile
from volcli.market.filters import Settings
from volcli.market.quotes import SEED_KEY
from volcli.market.series import TREASURY_CURRENCY, treasury_rates
from volcli.market.venue_files import Exchange

_SAMPLE = range(5000)

SeriesOf = Callable[[ChainFile], pl.DataFrame]
"""A function from a file to the market series that go with it."""


def first_underlyings(file: ChainFile, options: ImportOptions, exchanges: Mapping[str, Exchange]) -> Underlyings:
    """The underlyings of a file's first rows, which name the data set before it can be opened."""
    underlyings = Underlyings(options, exchanges)
    # These rows may all be one bad chain's. Whether the file can be read is judged on the whole of it.
    with suppress(DataError):
        for quotes in file.quotes(with_vols=False, only=_SAMPLE):
            if len(readable := _readable(quotes)):
                underlyings.identified(readable, file, Counter())
    return underlyings


@dataclass(frozen=True)
class Origin:
    """A file's name, and the market that its quotes are of: the real one, or one that is simulated."""

    name: str
    market: tuple[bool, str | None]

    @classmethod
    def of(cls, file: ChainFile) -> "Origin":
        return cls(file.name, (is_simulated(file), file.metadata.get(SEED_KEY)))


@dataclass
class Intake:
    """The files of one import, read so far. `batcher` holds their quotes."""

    options: ImportOptions
    settings: Settings
    underlyings: Underlyings
    series: pl.DataFrame
    batcher: Batcher
    first: Origin
    dropped: Counter[str] = field(default_factory=Counter)
    """The quotes that belong to no snapshot."""
    file_notes: list[list[Note]] = field(default_factory=list)
    """What was assumed in each file. A list may grow until its file's last batch is read."""
    _of_given: list[Note] = field(default_factory=list)
    """The notes on the files of closes and dividends."""
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def name(self) -> str:
        """The name of the first file, without its folder."""
        return PurePath(self.first.name).name

    @property
    def notes(self) -> list[Note]:
        """What was assumed in reading."""
        return one_of_each_kind(
            [*self.underlyings.notes, *(note for notes in self.file_notes for note in notes), *self._of_given]
        )

    def add(self, file: ChainFile) -> Iterator[None]:
        """Reads a file, and yields after each step. A long history in parquet is only looked at, and read later."""
        check_file(file, self.settings)
        if Origin.of(file).market != self.first.market:
            raise DataError(
                f"{file.name} and {self.first.name} hold different kinds of data.", "Import each under its own `name`."
            )
        sessions = Sessions(file, self.options.hints(), self.underlyings.venues, self._carrying)
        self.file_notes += [file.notes, sessions.notes]
        runs = file.runs_of_days() if file.names_one_underlying() else None
        if runs is not None and runs["date"].drop_nulls().n_unique() > 1:
            sessions.has_one_day = False
            read = partial(self._placed, file, sessions, self.dropped)
            if self._settles(file, sessions) and self.batcher.add_in_place(runs, file.quotes_per_row, read):
                yield
                return
        for quotes in self._placed(file, sessions, self.dropped):
            self.batcher.add(quotes)
            yield

    def given_carry(self, dividends: pl.DataFrame | None = None) -> GivenCarry:
        """What is given beside the chains, with any `dividends` that were known before."""
        options, symbols = self.options, list(self.underlyings.venues)
        if options.dividends:
            given = read_dividends(
                user_path(options.dividends), symbols, self.underlyings.product_of, options.date_order, self._of_given
            )
            if dividends is not None:
                # The file replaces what was known from its first date on, so that a moved ex-date does not count twice.
                starts = given.group_by("symbol").agg(start=pl.min("date"))
                earlier = dividends.join(starts, on="symbol", how="left").filter(
                    ~pl.col("date").ge(pl.col("start")).fill_null(False)
                )
                given = pl.concat([earlier.drop("start"), given]).sort("symbol", "date")
            dividends = given
        rate = None if options.rate is None else float(options.rate)
        return GivenCarry(self.series, self._given_spot(), rate, dividends)

    def _given_spot(self) -> float | pl.DataFrame | None:
        spot, underlyings = self.options.spot, self.underlyings
        if not isinstance(spot, Path | str):
            return spot
        return read_closes(
            user_path(spot), list(underlyings.venues), underlyings.product_of, self.options.date_order, self._of_given
        )

    def _carrying(self, symbol: str, date: dt.date) -> tuple[float | None, float | None]:
        """The spot given and the short rate of a day, as far as they are known."""
        spot, rate = self._given_spot(), self.options.rate
        if isinstance(spot, pl.DataFrame):
            spot = next(iter(spot.filter(symbol=symbol, date=date)["spot"]), None)
        if rate is None and self.underlyings.venues[symbol].currency == TREASURY_CURRENCY:
            rate = float(np.nan_to_num(treasury_rates(pl.Series([date]), np.zeros(1), self.series)[0]))
        return spot, None if rate is None else float(rate)

    def _settles(self, file: ChainFile, sessions: Sessions) -> bool:
        """Settles a file's underlying and venue by its first rows, if they can. Only then may the others wait."""
        with self._lock:
            is_met = self.underlyings.has_met_underlying_of(file)
        return is_met or bool(list(self._placed(file, sessions, Counter(), _SAMPLE)))

    def _placed(
        self, file: ChainFile, sessions: Sessions, dropped: Counter[str], only: range | None = None
    ) -> Iterator[pl.DataFrame]:
        for chunk in file.quotes(with_vols=self.settings.iv == "vendor", only=only):
            quotes = _readable(chunk)
            with self._lock:
                dropped["unreadable row"] += len(chunk) - len(quotes)
                if len(quotes) < len(chunk) and "symbol" in chunk:
                    self.underlyings.damaged |= set(chunk["symbol"].unique().drop_nulls()) - set(
                        quotes["symbol"].unique()
                    )
                if len(quotes):
                    quotes = self.underlyings.identified(quotes, file, dropped)
            if len(quotes):
                self._check_spot(file, quotes)
                yield _with_untraded(sessions.placed(quotes), file)

    def _check_spot(self, file: ChainFile, quotes: pl.DataFrame) -> None:
        """Refuses a file without a spot. Options on futures need none, as parity gives each expiry's own."""
        if file.has_spot or self.options.spot is not None:
            return
        if not all(self.underlyings.venues[symbol].on_futures for symbol in quotes["symbol"].unique()):
            raise DataError(f"{file.name} has no price of the underlying.", GIVE_A_SPOT)


def _readable(quotes: pl.DataFrame) -> pl.DataFrame:
    """The quotes that have a date, an expiry, a strike and a right."""
    strike = "strike" if "strike" in quotes else "strike_ratio"
    keys = [name for name in ("date", "expiry", strike, "is_call") if name in quotes]
    if not any(quotes[name].has_nulls() for name in keys) and (quotes[strike] > 0).all():
        return quotes
    return quotes.drop_nulls(keys).filter(pl.col(strike) > 0)


def _with_untraded(quotes: pl.DataFrame, file: ChainFile) -> pl.DataFrame:
    """The quotes with `untraded`: a settlement price that no trade stands behind is the output of a model."""
    if not (file.is_settlement and "volume" in quotes):
        return quotes
    has_traded = pl.col("volume").fill_nan(None) > 0
    return quotes.with_columns(untraded=~has_traded.fill_null(False) & has_traded.any().over("date"))
