"""Which venue an underlying's options trade on, from what the user, the file and the quotes themselves say.

The first of these decides: the venue given or stored; the file's exchange column, layout or contract symbols; a symbol
that one venue lists; prices in coin; a currency that one venue has; a price that differs by expiry as futures do; and
else the US.
"""

import datetime as dt
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from volcli.core.checks import user_path
from volcli.core.errors import DataError, UsageError
from volcli.ingest.vendors.reader import ChainFile
from volcli.market.venue import Venue, hour_of, last_sessions, next_fridays
from volcli.market.venue_files import Exchange, read_exchange, shipped_exchanges

HOME, ANY_FUTURES = "us", "futures"
"""The venue of an underlying of which nothing else is known, and that of one which is only known to be futures."""
_SEVERAL_PRICES = 0.004
"""The range of the underlying's prices over one day's expiries, in logs, beyond which they may be futures."""
_SURELY_SEVERAL = 0.03
"""No one spot moves so far while a chain is being saved."""
_ROLLED = dt.timedelta(days=100)
"""Expiries this far apart are never on the same future."""
_A_MARKET = 10
"""The number of US tickers from which a file is taken for the US market's."""
_COULD_BE_A_TICKER = re.compile(r"[A-Z]{1,5}")
_US_SYMBOL = re.compile(r"([A-Z]{1,5}([-./ ][A-Z]{1,2}|\d)?)?")
"""A ticker with any class of its shares or number of its adjustment, or no name at all."""
_NAMES_A_MARKET = re.compile(r".+(\.([A-Z]{2}|L|T)| [A-TV-Z][A-Z]|_USD[CT]?)")
"""A symbol with its exchange's suffix, as in SAP.DE and SAP GY, or with the currency of its pair."""


@dataclass(frozen=True)
class Choice:
    """An underlying's exchange, with the reason in words that follow "going by"."""

    exchange: Exchange
    reason: str | None
    """The sign that decided, or None where the user did."""
    is_doubtful: bool = False
    """Whether it is the US by default, though the symbol does not look like one of that market."""


@dataclass(frozen=True)
class _Signs:
    """What one day of an underlying's quotes shows of their venue."""

    expiries: list[dt.date]
    price_range: float
    """The range of the underlying's price over the expiries, in logs."""
    parity_gap: float | None
    """The largest gap, in logs, between an expiry's parity forward and its own price of the underlying."""
    in_coin: bool
    expiry_utc_hour: float | None
    stamp: dt.datetime | None
    """The quotes' time, if the file gives its zone."""

    @property
    def shows_futures(self) -> bool:
        if self.parity_gap is None:
            return self.price_range > _SURELY_SEVERAL
        return self.price_range > _SEVERAL_PRICES and self.parity_gap < self.price_range / 4


def named_exchange(venue: Path | str, exchanges: Mapping[str, Exchange]) -> Exchange:
    """The exchange that a user names, or the one in their file."""
    if str(venue).lower() in exchanges:
        return exchanges[str(venue).lower()]
    if user_path(venue).is_file():
        return read_exchange(user_path(venue))
    if exchange := _called(str(venue).upper(), exchanges):
        return exchange
    raise UsageError(
        f"`venue` cannot be {str(venue)!r}.", f"Choose from {', '.join(exchanges)}, or give the path of a venue file."
    )


def _called(name: str | None, exchanges: Mapping[str, Exchange]) -> Exchange | None:
    """The exchange that goes by a name such as NYMEX."""
    return next((one for one in exchanges.values() if name in one.exchanges), None)


class ExchangeFinder:
    """The finder of the exchanges of some `names` in the `symbol` of a file's quotes."""

    def __init__(
        self, quotes: pl.DataFrame, names: list[str], exchanges: Mapping[str, Exchange], file: ChainFile, has_spot: bool
    ) -> None:
        self._quotes, self._exchanges, self._file, self._has_spot = quotes, exchanges, file, has_spot
        self._listed = {name: next((one for one in exchanges.values() if one.product_of(name)), None) for name in names}
        self._is_market = sum(listed is None for listed in self._listed.values()) >= _A_MARKET
        self._stated = _called(file.exchange, exchanges)
        self._is_foreign = file.currency not in (None, exchanges[HOME].terms["currency"])

    def choice(self, name: str) -> Choice:
        """One name's exchange. The error is the question that has to be answered first."""
        listed = self._listed[name]
        # Brokers write any market's contracts as the OCC does, so that says less than the user's own venue file,
        # or than a foreign currency.
        is_claimed = listed is not None and listed != shipped_exchanges().get(listed.name) and not listed.shares_symbols
        if self._stated and not ((is_claimed or self._is_foreign) and self._stated.name == HOME):
            return Choice(self._stated, "the file")
        if listed is None or (self._is_foreign and listed.name == HOME):
            return _unlisted(name, self._exchanges, self._signs[name], self._file.currency)
        could_be_a_ticker = _COULD_BE_A_TICKER.fullmatch(name)
        # Only options on futures can do without a spot.
        if could_be_a_ticker and listed.shares_symbols and self._has_spot:
            return _of_shared_symbol(name, listed, self._exchanges[HOME], self._signs[name], is_market=self._is_market)
        if could_be_a_ticker and self._is_market and not listed.shares_symbols and listed.name != HOME:
            raise _which(name, listed)
        return Choice(listed, f"the symbol {name}")

    @cached_property
    def _signs(self) -> dict[str, _Signs]:
        unsure = [name for name, listed in self._listed.items() if listed is None or listed.shares_symbols]
        if self._is_foreign:
            unsure = list(self._listed)
        return _signs(self._quotes.filter(pl.col("symbol").is_in(unsure)))


def _of_shared_symbol(name: str, other: Exchange, home: Exchange, signs: _Signs, *, is_market: bool) -> Choice:
    """The choice for a symbol that is both another exchange's product and a US ticker."""
    expiries = np.array(signs.expiries, "datetime64[D]")
    calendar = home.venue(name).sessions(signs.expiries[0], signs.expiries[-1])
    # Until 2015, US options were dated on the Saturday after their last session.
    off_days = last_sessions(next_fridays(expiries - 1), calendar) != last_sessions(expiries, calendar)
    if signs.shows_futures or signs.in_coin or _settles_as(other, name, signs):
        return Choice(other, f"the symbol {name} and its prices")
    if off_days.any():
        return Choice(other, f"the symbol {name} and its expiries")
    has_rolled = other.venue(name).prices == "cash" and signs.expiries[-1] - signs.expiries[0] > _ROLLED
    if is_market or (has_rolled and signs.price_range <= _SEVERAL_PRICES):
        return Choice(home, "the file")
    raise _which(name, other)


def _which(name: str, other: Exchange) -> DataError:
    return DataError(
        f"{name} could be a US ticker or one of the {other.title}, and the quotes do not show which these are.",
        f"Say which with `venue='{HOME}'` or `venue='{other.name}'`.",
    )


def _unlisted(name: str, exchanges: Mapping[str, Exchange], signs: _Signs, currency: str | None) -> Choice:
    """The choice for a symbol that no venue file lists."""
    for exchange in exchanges.values():
        if exchange.venue(name).prices == "coin" and (signs.in_coin or _settles_as(exchange, name, signs)):
            return Choice(exchange, "the prices, which are in coin" if signs.in_coin else "the hour of expiry")
    is_foreign = currency not in (None, exchanges[HOME].venue(name).currency)
    if len(local := [one for one in exchanges.values() if one.terms["currency"] == currency]) == 1 and is_foreign:
        return Choice(local[0], f"the currency {currency}")
    if is_foreign or _NAMES_A_MARKET.fullmatch(name):
        sign = f"are priced in {currency}" if is_foreign else f"have the symbol {name}"
        raise DataError(
            f"The quotes {sign}, which is not of the US market, and nothing says where they trade.",
            f"Give `venue`: {', '.join(exchanges)}, or the path of a venue file.",
        )
    if signs.stamp and signs.stamp.utcoffset() and not _is_local_to(exchanges[HOME].venue(name), signs.stamp):
        names = [one.name for one in exchanges.values() if _is_local_to(one.venue(name), signs.stamp)]
        home = exchanges[HOME].venue(name)
        if names or not home.opens.hour <= signs.stamp.astimezone(ZoneInfo(home.zone)).hour <= home.ends.hour + 1:
            raise DataError(
                f"The quotes{f' of {name}' if name else ''} are stamped {signs.stamp:%H:%M %Z}, "
                "and nothing says where they trade.",
                f"Give `venue`: {', '.join(dict.fromkeys([*names, HOME]))}, or the path of a venue file.",
            )
    if signs.shows_futures:
        return Choice(exchanges[ANY_FUTURES], "the underlying's price, which differs from expiry to expiry")
    return Choice(exchanges[HOME], "the lack of any sign of another", is_doubtful=not _US_SYMBOL.fullmatch(name))


def _settles_as(exchange: Exchange, name: str, signs: _Signs) -> bool:
    """Whether the expiries are stamped with the hour at which that exchange settles."""
    venue = exchange.venue(exchange.product_of(name))
    settles = dt.datetime.combine(signs.expiries[0], venue.closes, ZoneInfo(venue.zone)).astimezone(dt.UTC)
    return signs.expiry_utc_hour == hour_of(settles.time())


def _is_local_to(venue: Venue, stamp: dt.datetime) -> bool:
    """Whether the stamp is written on the venue's clock, at an hour when its quotes would be saved."""
    local = stamp.astimezone(ZoneInfo(venue.zone))
    return local.utcoffset() == stamp.utcoffset() and (venue.name == HOME or local.hour >= 8)


def _signs(quotes: pl.DataFrame) -> dict[str, _Signs]:
    """The signs in each symbol's first day."""
    wanted = {"spot", "bid", "ask", "mid", "strike", "hour", "utc_offset", "expiry_hour", "expiry_utc_offset"}
    quotes = quotes.filter(pl.col("date") == pl.min("date").over("symbol"))
    quotes = quotes.with_columns(pl.lit(None, pl.Float64).alias(name) for name in wanted - set(quotes.columns))
    is_call = pl.col("is_call") if "is_call" in quotes else pl.lit(True)
    price, spot = pl.coalesce((pl.col("bid") + pl.col("ask")) / 2, "mid").fill_nan(None), pl.col("spot").fill_nan(None)
    strikes = (
        quotes.with_columns(price=pl.when(price > 0).then(price), spot=pl.when(spot > 0).then(spot))
        .group_by("symbol", "expiry", "strike")
        .agg(
            pl.max("date", "hour", "utc_offset", "spot"),
            call=pl.when(is_call).then("price").max(),
            put=pl.when(~is_call).then("price").max(),
            expiry_utc_hour=((pl.col("expiry_hour") - pl.col("expiry_utc_offset")) % 24).max(),
        )
    )
    depth = (1 - pl.col("strike") / spot).abs()
    inside = pl.when(pl.col("strike") < spot).then("call").otherwise("put")
    gap = pl.col("call") - pl.col("put")
    expiries = strikes.group_by("symbol", "expiry").agg(
        pl.max("date", "hour", "utc_offset", "expiry_utc_hour"),
        spot.median(),
        forward=(pl.col("strike") + gap).sort_by(gap.abs(), "strike", nulls_last=True).first(),
        # In coin, an option well in the money costs about its depth, and in cash the spot times that.
        over_depth=(inside / depth).filter(depth > 0.05).median(),
    )
    symbols = expiries.group_by("symbol").agg(
        pl.max("date", "hour", "utc_offset", "expiry_utc_hour"),
        expiries=pl.col("expiry").sort(),
        price_range=(spot.max() / spot.min()).log().fill_null(0),
        parity_gap=(pl.col("forward") / spot).log().abs().max(),
        in_coin=(pl.median("over_depth").is_between(0.8, 5) & (spot.median() > 20)).fill_null(False),
    )
    return {
        row["symbol"]: _Signs(
            row["expiries"], row["price_range"], row["parity_gap"], row["in_coin"], row["expiry_utc_hour"], _stamp(row)
        )
        for row in symbols.iter_rows(named=True)
    }


def _stamp(row: Mapping[str, object]) -> dt.datetime | None:
    date, hour, offset = row["date"], row["hour"], row["utc_offset"]
    if not (isinstance(date, dt.date) and isinstance(hour, float) and isinstance(offset, float)):
        return None
    if not np.isfinite(hour + offset):
        return None
    return dt.datetime.combine(date, dt.time(), dt.timezone(dt.timedelta(hours=offset))) + dt.timedelta(hours=hour)
