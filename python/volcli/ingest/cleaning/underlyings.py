"""The underlyings of an import: which one each row belongs to, and the venue of each."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import polars as pl

from volcli.core.errors import DataError
from volcli.core.notes import Note
from volcli.core.rows import by_distinct
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.cleaning.settings import differs
from volcli.ingest.cleaning.venues import HOME, Choice, ExchangeFinder, named_exchange
from volcli.ingest.vendors.reader import PENCE, ChainFile
from volcli.market.venue import Venue
from volcli.market.venue_files import Exchange, shipped_exchanges

UNNAMED = ""
"""The symbol of an underlying that nothing names."""
_FREE_TERMS = ("tick", "strike_tick", "fee", "fee_of_underlying", "fee_cap", "vol_index", "least_strike")
"""The terms of a venue that no stored quote rests on, so that they can change between imports."""


@dataclass
class Underlyings:
    """The underlyings that an import has met so far. Each one's venue is settled by the first rows that have it."""

    options: ImportOptions
    exchanges: Mapping[str, Exchange]
    dataset: str = ""
    stored: Mapping[str, Venue] = field(default_factory=dict)
    """The venues of the underlyings that the data set has already."""
    venues: dict[str, Venue] = field(default_factory=dict)
    refused: dict[str, DataError] = field(default_factory=dict)
    """The underlyings whose venue is in doubt, or at odds with the data set's."""
    others: set[str] = field(default_factory=set)
    """The underlyings that were not asked for."""
    damaged: set[str] = field(default_factory=set)
    """The names of which some stretch of a file had no readable row."""
    notes: list[Note] = field(default_factory=list)
    are_named_by_files: bool = False
    nameless_file: str = ""
    """The first file that names no underlying, and so is taken for the only one."""
    _symbols: dict[str, str] = field(default_factory=dict)

    @cached_property
    def _named_exchange(self) -> Exchange | None:
        return named_exchange(self.options.venue, self.exchanges) if self.options.venue else None

    @property
    def met(self) -> list[str]:
        """The symbols that were asked for, whether or not they can be imported."""
        return [*self.venues, *self.refused]

    @property
    def unreadable(self) -> list[str]:
        """The names that were asked for, and of which no row at all is readable."""
        return [name for name in self.damaged - set(self._symbols) if self.options.symbol in (None, name)]

    def product_of(self, name: str) -> str:
        """The underlying that a ticker, an alias or a root stands for."""
        if name in self._symbols:
            return self._symbols[name]
        exchanges = [self._named_exchange] if self._named_exchange else self.exchanges.values()
        return next(filter(None, (exchange.product_of(name) for exchange in exchanges)), name)

    def has_met_underlying_of(self, file: ChainFile) -> bool:
        """Whether a file's rows name no underlying, and the one that they are taken for has been met."""
        return not file.has_names and self._underlying_of(file) in self._symbols

    def check_nameless_file(self) -> None:
        """Refuses a file that names no underlying where there are several, as it could hold any of them."""
        if self.nameless_file and len({*self.venues, *self.stored}) > 1:
            raise DataError(
                f"{self.nameless_file} does not say which underlying it holds.",
                "Start its name with its ticker in capitals, or import it alone with `symbol`.",
            )

    def identified(self, quotes: pl.DataFrame, file: ChainFile, dropped: Counter[str]) -> pl.DataFrame:
        """The wanted quotes, each with its underlying's `symbol`, and its `root` if that is not the same."""
        written = [name for name in ("symbol", "root") if name in quotes and quotes[name].count()]
        self.are_named_by_files |= bool(written)
        quotes = self._named_by_rows(quotes, written, file, dropped) if written else self._named_after(file, quotes)
        for reason, unwanted in (("other symbol", self.others), ("skipped underlying", self.refused)):
            if unwanted:
                is_unwanted = quotes["symbol"].is_in(list(unwanted))
                dropped[reason] += int(is_unwanted.sum())
                quotes = quotes.filter(~is_unwanted)
        return self._with_roots(quotes) if written else quotes

    def _named_after(self, file: ChainFile, quotes: pl.DataFrame) -> pl.DataFrame:
        """The quotes of a file whose rows name no underlying, with the `symbol` that they are taken for."""
        name = self._underlying_of(file)
        if not self.options.symbol and self._symbol_in_name(file):
            words = f"The underlying is {self.product_of(name)}, going by the file's name."
            self.notes.append(Note(words, "symbol from name", "symbol", symbol=self.product_of(name)))
        self._meet([name], quotes.head(20_000).with_columns(symbol=pl.lit(name)), file)
        return quotes.drop("root", strict=False).with_columns(symbol=pl.lit(self._symbols[name], pl.Categorical()))

    def _named_by_rows(
        self, quotes: pl.DataFrame, written: list[str], file: ChainFile, dropped: Counter[str]
    ) -> pl.DataFrame:
        """The quotes with the `symbol` and the `root` that their `written` columns stand for."""
        quotes = quotes.with_columns(symbol=pl.coalesce(written), root=pl.coalesce(written[::-1]))
        if quotes["symbol"].has_nulls():
            quotes = self._with_blanks_filled(quotes, dropped)
        self._meet(sorted(quotes["symbol"].unique()), quotes, file)
        symbols = by_distinct(
            quotes["symbol"], lambda names: pl.Series([self._symbols[name] for name in names], dtype=pl.Categorical())
        )
        return quotes.with_columns(symbol=symbols)

    def as_record(self) -> dict[str, Any]:
        """What has been met, which `join` reads again from JSON."""
        by_venue: dict[Venue, list[str]] = {}
        for symbol, venue in self.venues.items():
            by_venue.setdefault(venue, []).append(symbol)
        return {
            "venues": [(venue.as_record(), symbols) for venue, symbols in by_venue.items()],
            "refused": {symbol: error.args for symbol, error in self.refused.items()},
            "others": sorted(self.others),
            "damaged": sorted(self.damaged),
            "notes": [note.as_record() for note in self.notes],
            "are_named_by_files": self.are_named_by_files,
            "nameless_file": self.nameless_file,
            "symbols": self._symbols,
        }

    def join(self, record: dict[str, Any]) -> bool:
        """Adds what a copy of this met in a later file. False, and no change, if it settled something otherwise."""
        groups = [(Venue.from_record(terms), symbols) for terms, symbols in record["venues"]]
        venues = {symbol: venue for venue, symbols in groups for symbol in symbols}
        refused = {symbol: DataError(*words) for symbol, words in record["refused"].items()}
        if (
            any(self.venues.get(symbol, venue) != venue or symbol in self.refused for symbol, venue in venues.items())
            or any(self._symbols.get(name, symbol) != symbol for name, symbol in record["symbols"].items())
            or self.venues.keys() & refused.keys()
        ):
            return False
        known = {*self.notes, *self.venues}
        self.notes += [Note(**note) for note in record["notes"] if not {note["text"], note.get("symbol")} & known]
        self.venues |= venues
        self.refused = refused | self.refused
        self.others |= set(record["others"])
        self.damaged |= set(record["damaged"])
        self.are_named_by_files |= record["are_named_by_files"]
        self.nameless_file = self.nameless_file or record["nameless_file"]
        self._symbols |= record["symbols"]
        return True

    def _with_blanks_filled(self, quotes: pl.DataFrame, dropped: Counter[str]) -> pl.DataFrame:
        """Rows without a symbol belong to the others' underlying, if they all have the same."""
        names = sorted(quotes["symbol"].unique().drop_nulls())
        if len(set(map(self.product_of, names))) == 1:
            return quotes.with_columns(pl.col("symbol", "root").fill_null(self.product_of(names[0])))
        dropped["unreadable row"] += quotes["symbol"].null_count()
        return quotes.drop_nulls("symbol")

    def _underlying_of(self, file: ChainFile) -> str:
        """The underlying of a file whose rows name none."""
        if name := self.options.symbol or self._symbol_in_name(file):
            return name
        self.nameless_file = self.nameless_file or file.name
        self.check_nameless_file()
        return next(iter(self.venues or self.stored), UNNAMED)

    def _symbol_in_name(self, file: ChainFile) -> str | None:
        """The underlying that a file's own name gives."""
        first = file.name_words[0] if file.name_words else UNNAMED
        if any(exchange.product_of(first) for exchange in self.exchanges.values()):
            return first
        # An underlying that was stored without a name goes on without one.
        name = None if UNNAMED in self.stored else file.ticker_in_name
        if name and len(self.stored) == 1 and name not in self.stored:
            raise DataError(
                f"{file.name} may hold {name}, by its name, but data set {self.dataset!r} has {min(self.stored)}.",
                "Say which it holds with `symbol`.",
            )
        return name

    def _meet(self, names: list[str], quotes: pl.DataFrame, file: ChainFile) -> None:
        """Settles the underlying and the venue of each name that is new."""
        if not (names := [name for name in names if name not in self._symbols]):
            return
        new = [name for name in names if name not in self.stored]
        has_spot = file.has_spot or self.options.spot is not None
        finder = ExchangeFinder(quotes, new, self.exchanges, file, has_spot)
        for name in names:
            symbol = name
            try:
                choice = self._settled_choice(name) or finder.choice(name)
                standard = choice.exchange.unadjusted(name)
                symbol = self._symbols[name] = choice.exchange.product_of(standard) or standard
                if self._is_wanted(symbol) and symbol not in self.venues:
                    self.venues[symbol] = self._venue(symbol, choice, file, is_alone=len(names) == 1)
            except DataError as error:
                if self._is_wanted(symbol):
                    self.refused[symbol] = error
            if not self._is_wanted(symbol):
                self.others.add(symbol)
            self._symbols.setdefault(name, name)

    def _is_wanted(self, symbol: str) -> bool:
        wanted = self.options.symbol
        return not wanted or symbol in (wanted, self.product_of(wanted))

    def _settled_choice(self, name: str) -> Choice | None:
        """The exchange that the user named, or that the data set has for the name."""
        if self._named_exchange:
            return Choice(self._named_exchange, None)
        if venue := self.stored.get(name):
            return Choice(self.exchanges.get(venue.name, self.exchanges[HOME]), None)
        return None

    def _venue(self, symbol: str, choice: Choice, file: ChainFile, *, is_alone: bool) -> Venue:
        """The underlying's terms: those that are stored, or else its exchange's."""
        # A style read from a file's first rows says nothing of an index further down.
        stated = file.exercise() if is_alone or symbol not in choice.exchange.products else None
        if not (stored := self.stored.get(symbol)):
            return self._new_venue(symbol, choice, file, stated)
        options, exchange = self.options, choice.exchange
        asked = {
            "venue": (stored.name, options.venue and exchange.name),
            "exercise": (stored.exercise, options.exercise or stated),
            "calendar": (stored.calendar, options.calendar),
        }
        terms = {term: (has, given) for term, (has, given) in asked.items() if given}
        venue = stored
        if exchange.name == stored.name and exchange != shipped_exchanges().get(exchange.name):
            # The user may have edited their own file since.
            written = self._with_options(exchange.venue(symbol), file, stated)
            venue = replace(stored, **{term: getattr(written, term) for term in _FREE_TERMS})
            # Unless the file is named again, an earlier import's options stand.
            unasked = () if options.venue else ("exercise", "calendar", "european_roots")
            terms |= {term: (has, getattr(written, term)) for term, has in vars(venue).items() if term not in unasked}
        for term, (has, given) in terms.items():
            if given != has:
                what = f"`{term}`" if term in asked else term
                raise differs(self.dataset, f"for {symbol or 'its underlying'} the {what}", has, given)
        return venue

    def _with_options(self, venue: Venue, file: ChainFile, stated: str | None) -> Venue:
        """An exchange's terms, with the user's changes and the style of exercise that the file has `stated`."""
        options = self.options
        exercise = options.exercise or stated or ("european" if file.is_grid else venue.exercise)
        if exercise == venue.exercise and not (options.exercise or options.calendar):
            return venue
        european_roots = () if options.exercise else venue.european_roots
        calendar = options.calendar or venue.calendar
        return replace(venue, exercise=exercise, calendar=calendar, european_roots=european_roots)

    def _new_venue(self, symbol: str, choice: Choice, file: ChainFile, stated: str | None) -> Venue:
        """The terms of an underlying that is not stored, with notes on what was assumed for them."""
        options, venue = self.options, self._with_options(choice.exchange.venue(symbol), file, stated)
        exercise = venue.exercise
        # A user's own file settles the currency. Vendors write GBP beside prices in pence, and a coin beside its own.
        is_open = choice.exchange == shipped_exchanges().get(venue.name) and venue.prices == "cash"
        if is_open and file.currency and (file.currency, venue.currency) != ("GBP", PENCE):
            venue = replace(venue, currency=file.currency)
        if venue.currency == PENCE:
            words = f"Prices and money are in pence ({PENCE}), as UK stocks are quoted."
            self.notes.append(Note(words, "pence", symbol=symbol))
        if choice.is_doubtful:
            words = f"{symbol} is no US ticker, but is given that market's hours, dollars and contracts of 100."
            self.notes.append(Note(words, "venue by default", "venue", symbol=symbol))
        if choice.reason and choice.exchange.name != HOME:
            words = f"The venue is {venue.name} ({choice.exchange.title}), going by {choice.reason}."
            self.notes.append(Note(words, f"venue {venue.name}", "venue", symbol=symbol, venue=venue.name))
        if not (options.exercise or stated):
            basis = "on" if exercise == choice.exchange.terms["exercise"] else f"for {symbol} on"
            words = f"Exercise is {exercise.title()}, as is usual {basis} venue {venue.name}."
            words = "A grid's vols are taken as European." if file.is_grid else words
            self.notes.append(Note(words, f"exercise {exercise}", "exercise", symbol=symbol))
        return venue

    def _with_roots(self, quotes: pl.DataFrame) -> pl.DataFrame:
        """The quotes with one root for each series of contracts, and `is_adjusted` where a root shows that."""
        pairs = quotes.select("symbol", "root").unique().rows()
        adjusted = [root for symbol, root in pairs if self._is_adjusted(symbol, root)]
        # Before 2010, each range of strikes had a root of its own, such as SXY and SXZ for SPX.
        merged = [
            root
            for symbol, root in pairs
            if root not in (symbol, *self.venues[symbol].roots) and not self.venues[symbol].on_futures
        ]
        if adjusted:
            flagged = pl.col("is_adjusted").fill_null(False) if "is_adjusted" in quotes else pl.lit(False)
            quotes = quotes.with_columns(is_adjusted=flagged | pl.col("root").is_in(adjusted))
        if merged := sorted(set(merged) - set(adjusted)):
            quotes = quotes.with_columns(root=pl.when(pl.col("root").is_in(merged)).then("symbol").otherwise("root"))
        return quotes

    def _is_adjusted(self, symbol: str, root: str) -> bool:
        exchange = self._named_exchange or self.exchanges.get(self.venues[symbol].name)
        return exchange is not None and root not in (symbol, exchange.unadjusted(root))
