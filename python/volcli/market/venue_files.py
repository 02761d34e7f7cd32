"""Venue files: small TOML documents that give an exchange's terms, and those of its products."""

import datetime as dt
import re
import tomllib
from collections.abc import Iterable
from dataclasses import MISSING, dataclass, fields
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from volcli.core.errors import DataError
from volcli.market.venue import PLAIN_CALENDARS, SETTLEMENT_DAYS, Settlement, Venue

_SHIPPED = Path(__file__).with_name("venues")
_MOST_BYTES = 2**20
_CHOICES = {
    "exercise": ("american", "european"),
    "underlying": ("spot", "futures", "index"),
    "prices": ("cash", "coin"),
    "on": SETTLEMENT_DAYS,
}
_TIMES = ("opens", "closes", "ends", "half_day_closes", "last_day_ends", "at")
_LISTS = ("roots", "european_roots", "aliases", "exchanges")
_FLAGS = ("shares_symbols", "numbers_adjusted_roots")
_OF_THE_FILE = ("title", "exchanges", *_FLAGS, "products")
_TERMS = [term.name for term in fields(Venue) if term.name != "name"]
_ADJUSTED = re.compile(r"(?P<symbol>[A-Z.]+)[1-9]")
_FUTURE = re.compile(r"/?(?P<product>\w{2,3}?)[FGHJKMNQUVXZ]\d\d?")


@dataclass(frozen=True)
class Exchange:
    """One venue file. Each product has the exchange's terms, but for those that it states itself."""

    name: str
    title: str
    exchanges: tuple[str, ...]
    """What files call it."""
    shares_symbols: bool
    """Whether its products' symbols may also be US tickers."""
    numbers_adjusted_roots: bool
    """Whether contracts that a split or a merger has adjusted get a digit after their root, as in AAPL1."""
    terms: dict[str, Any]
    products: dict[str, dict[str, Any]]
    symbols: dict[str, str]
    """The product of each symbol, alias and root."""

    def product_of(self, name: str) -> str | None:
        """The product that a symbol, an alias, a root or a future such as CLK24 belongs to."""
        future = _FUTURE.fullmatch(name) if self.terms.get("underlying") == "futures" else None
        if future and name.removeprefix("/") not in self.symbols:
            name = future["product"]
        return self.symbols.get(name) or self.symbols.get(_bare(name))

    def unadjusted(self, root: str) -> str:
        """The root of the standard contracts, which is another only if this one is of adjusted contracts."""
        adjusted = _ADJUSTED.fullmatch(root) if self.numbers_adjusted_roots else None
        return adjusted["symbol"] if adjusted else root

    def venue(self, symbol: str | None) -> Venue:
        """The terms of one underlying, which need not be a listed product."""
        return self._venue(self.products[symbol]) if symbol in self.products else self._usual_venue

    @cached_property
    def _usual_venue(self) -> Venue:
        return self._venue({})

    def _venue(self, own_terms: dict[str, Any]) -> Venue:
        terms = self.terms | own_terms
        terms.pop("aliases", None)
        terms["roots"] = [*terms.get("roots", ()), *terms.get("european_roots", ())]
        return Venue.from_record({"name": self.name, "ends": terms["closes"], "multiplier": None} | terms)


@cache
def shipped_exchange(name: str) -> Exchange:
    """One of the venue files that come with volcli."""
    return read_exchange(_SHIPPED / f"{name}.toml")


@cache
def _bare(name: str) -> str:
    """A name without a future's slash, the spaces and marks of S&P 500, or the exchange after a code: 510050.SH."""
    return re.sub(r"^/|[ &]|(?<=\d{6})\.[A-Z]+$", "", name)


@cache
def shipped_exchanges() -> dict[str, Exchange]:
    """The venue files that come with volcli, by name."""
    return {path.stem: shipped_exchange(path.stem) for path in sorted(_SHIPPED.glob("*.toml"))}


def read_exchanges(paths: Iterable[Path]) -> dict[str, Exchange]:
    """Venue files by name, which is that of the file."""
    return {exchange.name: exchange for exchange in map(read_exchange, paths)}


def read_exchange(path: Path) -> Exchange:
    """A venue file, with every key checked: a misspelt one would otherwise leave a wrong default in force.

    Its keys are the fields of `Venue`, and for the whole file a `title`, the `exchanges` that vendors call it,
    `shares_symbols` if its symbols may also be US tickers, and `numbers_adjusted_roots` if a root such as AAPL1 is of
    adjusted contracts. A table such as `[products."HSI HSCEI"]` may give any field again, and `aliases`, which are
    other spellings of its symbol.
    """
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise DataError(f"{path} is over the limit of 1 MiB for a venue file.", "Check the path.")
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"{path} cannot be read as a venue file: {reason}.", "Correct it.") from error
    document = _checked(document, [*_TERMS, *_OF_THE_FILE], path)
    terms = {key: value for key, value in document.items() if key not in _OF_THE_FILE}
    required = [term.name for term in fields(Venue) if term.default is MISSING]
    if missing := [key for key in required if key not in (*terms, "name", "ends", "multiplier")]:
        raise DataError(f"{path} does not give {', '.join(missing)}.", "Add what is missing above the first [table].")
    products = {
        symbol: _checked(own, [*_TERMS, "aliases"], path)
        for symbols, own in document.get("products", {}).items()
        for symbol in symbols.upper().split()
    }
    for own in (terms, *(terms | own for own in products.values())):
        if own.get("european_roots") and own.get("underlying", "spot") == "spot":
            raise DataError(
                f"{path} gives european_roots, which only options on futures can have.",
                'Make such a root a product of its own, with exercise = "european".',
            )
    symbols = {
        name: symbol
        for symbol, own in products.items()
        for name in (*own.get("aliases", ()), *own.get("roots", ()), *own.get("european_roots", ()), symbol)
    }
    name, title = path.stem.lower(), document.get("title", path.stem)
    exchanges = (name.upper(), *document.get("exchanges", ()))
    flags = {flag: document.get(flag, False) for flag in _FLAGS}
    return Exchange(name, title, exchanges, terms=terms, products=products, symbols=symbols, **flags)


def _checked(table: object, keys: list[str], path: Path) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise DataError(f"{path} has {table!r} where a table of terms belongs.", "Correct it.")
    checked = {}
    for key, value in table.items():
        if key not in keys:
            raise DataError(f"{path} has a key {key!r}, which volcli does not know.", f"Use {', '.join(keys)}.")
        try:
            checked[key] = _value(key, value, path)
        except (ValueError, TypeError, NotImplementedError, ZoneInfoNotFoundError, OSError):
            raise DataError(f"In {path}, {key} cannot be {value!r}.", f"Give {_wanted(key)}.") from None
    return checked


def _value(key: str, value: Any, path: Path) -> object:  # noqa: ANN401
    """The value in the form that `Venue` takes. One that makes no sense raises whatever its reader does."""
    if key in _TIMES:
        time = dt.time.fromisoformat(str(value))
        return _provided(time, time.tzinfo is None)
    if key in _LISTS:
        return [str.upper(name) for name in _provided(value, isinstance(value, list))]
    if key in _CHOICES:
        return _provided(str.lower(value), str.lower(value) in _CHOICES[key])
    if key in ("multiplier", "tick", "strike_tick"):
        return _provided(float(value), 0 < value < 1e12)
    if key in ("fee", "least_strike"):
        return _provided(float(value), 0 <= value < 1e12)
    if key in ("fee_of_underlying", "fee_cap"):
        return _provided(float(value), 0 <= value <= 1)
    if key == "months":
        return _provided(value, set(value) <= set(range(1, 13)))
    if key == "settlement":
        rules = [_checked(rule, [term.name for term in fields(Settlement)], path) for rule in value]
        return _provided(rules, all("at" in rule for rule in rules))
    if key == "zone":
        return ZoneInfo(value).key
    if key == "calendar":
        return _calendar(str.lower(value))
    return _provided(value, isinstance(value, {"products": dict, **dict.fromkeys(_FLAGS, bool)}.get(key, str)))


def _provided(value: Any, is_sound: bool) -> Any:  # noqa: ANN401
    if not is_sound:
        raise ValueError(value)
    return value


def _calendar(name: str) -> str:
    if name in PLAIN_CALENDARS:
        return name
    from holidays.registry import FINANCIAL

    return _provided(name, any(name.upper() in codes[1:] for codes in FINANCIAL.values()))


def _wanted(key: str) -> str:
    if key in _CHOICES:
        return " or ".join(f'"{choice}"' for choice in _CHOICES[key])
    if key in _TIMES:
        return "a time of day on the venue's clock, such as 16:30:00"
    if key in _LISTS:
        return 'a list of names, such as ["SPXW"]'
    return {
        "multiplier": "a positive number",
        "tick": "a positive number",
        "strike_tick": "a positive number",
        **dict.fromkeys(("fee", "least_strike"), "an amount of money, such as 0.65"),
        **dict.fromkeys(("fee_of_underlying", "fee_cap"), "a share from 0 to 1, such as 0.0003"),
        "months": "a list of months, such as [3, 6, 9, 12]",
        "settlement": 'a list of rules, such as [{ at = 09:30:00, on = "third friday" }]',
        "zone": 'a time zone, such as "Europe/London"',
        "calendar": '"weekdays", "everyday", or an exchange that the holidays library knows, such as "LSE"',
        "products": "a table for each product, such as [products.UKX]",
        **dict.fromkeys(_FLAGS, "true or false"),
    }.get(key, "text in quotes")
