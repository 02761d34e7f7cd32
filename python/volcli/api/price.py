"""`price`: contracts priced from their day's surface."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.arbitrage import check_market
from volcli.analysis.legs import lack_an_expiry, parse_legs
from volcli.analysis.marks import (
    FURTHEST_STRIKE,
    LONGEST_YEARS,
    Terms,
    disagreement_notes,
    exercise_notes,
    extrapolation_notes,
    futures_notes,
    listed_expiry,
    terms_of,
)
from volcli.analysis.spreads import price_spread
from volcli.api.data import open_dataset
from volcli.api.fit import fit_notes
from volcli.api.result import FromData, FromExpiry, FromSnapshot, expiry_fields, origin, snapshot_fields, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike, one_of, within
from volcli.core.errors import UsageError, warn_of_no_effect
from volcli.core.notes import Note
from volcli.core.units import Floats
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.filters import FilterOptions
from volcli.market.pricing import cent_of
from volcli.market.quotes import checked_root
from volcli.market.snapshot import Snapshot
from volcli.models.protocol import ModelLike, ModelOptions, failed
from volcli.training.retraining import day_and_model


@dataclass(frozen=True)
class Price(FromExpiry):
    """One contract's price and Greeks, for one unit of the underlying.

    Vega is for a vol point, theta for a day, and rho for 1%.
    """

    strike: float
    """The strike price."""
    right: str
    """`call` or `put`."""
    iv: float
    """The vol that it is priced at, as a decimal."""
    price: float
    """The fair value, with any early-exercise premium."""
    european_price: float
    """The value without early exercise."""
    delta: float
    """The change in value when the underlying rises by one."""
    gamma: float
    """The change in delta when the underlying rises by one."""
    vega: float
    """The change in value when vol rises by a point."""
    theta: float
    """The change in value over a day, or until expiry if that is sooner."""
    rho: float
    """The change in value when the rate rises by 1%."""
    bid: float | None
    """The market's bid, if the contract is quoted."""
    ask: float | None
    """The market's ask, if the contract is quoted."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""

    @property
    def table(self) -> pl.DataFrame:
        """Its fields as one row."""
        return _table([self])


@dataclass(frozen=True)
class Prices(FromData):
    """The prices of several strikes, from one surface."""

    prices: list[Price]
    """The price of each strike."""

    @property
    def table(self) -> pl.DataFrame:
        """A row for each strike."""
        return _table(self.prices)


@dataclass(frozen=True)
class Spread(FromSnapshot):
    """Several legs as one trade. Prices and Greeks are net, for one unit of the underlying: a credit is negative."""

    currency: str
    """The currency of prices."""
    multiplier: float | None
    """Units of the underlying in a contract, where that is known."""
    spot: float
    """The underlying's price."""
    price: float
    """The fair value."""
    bid: float | None
    """What selling it at each leg's market brings. Like `ask` and `mid`, it is None unless every leg is quoted."""
    ask: float | None
    """What buying it at each leg's market costs."""
    mid: float | None
    """The price at each leg's mid."""
    delta: float
    """The change in value when the underlying rises by one."""
    gamma: float
    """The change in delta when the underlying rises by one."""
    vega: float
    """The change in value when vol rises by a point."""
    theta: float
    """The change in value over a day, or until expiry if that is sooner."""
    rho: float
    """The change in value when the rate rises by 1%."""
    expiry: dt.date
    """The first of the legs' expiries, which is that of the payoff."""
    break_evens: list[float]
    """The underlying's prices at which the payoff is zero."""
    max_profit: float | None
    """The greatest profit at `expiry`, or None where there is no limit."""
    max_loss: float | None
    """The greatest loss at `expiry`, or None where there is no limit."""
    legs: pl.DataFrame
    """Each leg's `kind`, contract, `quantity`, market, price and Greeks. A future's price is in no net price.

    One that outlives `expiry` has a `forward_iv`: the vol that the surface implies from then to its own expiry.
    """
    notes: list[Note]
    """What was assumed, and what the reader should know."""
    payoff: pl.DataFrame = unlisted()
    """The `profit` at each price of the `underlying`, if traded at `price`. Later legs are at their `forward_iv`,
    futures move in proportion, and shares earn the dividends until then."""

    @property
    def table(self) -> pl.DataFrame:
        """A row for each leg, with the price and Greeks of one option."""
        return self.legs.with_columns(symbol=pl.lit(self.symbol, pl.String), date=self.date)


def _table(prices: list[Price]) -> pl.DataFrame:
    rows = [{name: value for name, value in vars(one).items() if name not in ("notes", "simulated")} for one in prices]
    contract = ["dataset", "symbol", "date", "time", "model", "root", "expiry", "strike", "right"]
    return pl.DataFrame(rows, infer_schema_length=None).select(*contract, pl.exclude(contract))


def price(
    date: DateLike,
    *,
    strike: float | Sequence[float] | None = None,
    expiry: DateLike | None = None,
    legs: str | None = None,
    right: str | None = None,
    root: str | None = None,
    model: ModelLike = defaults.MODEL,
    options: ModelOptions | None = None,
    data: str | None = None,
    symbol: str | None = None,
    min_days: int | None = None,
    max_days: int | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Price | Prices | Spread:
    """The vol, price and Greeks of any contract, listed or not, or of a list of strikes, from the day's surface.

    `legs`, such as `+1 400P, -1 25dP`, make it a spread. Otherwise `right` is `call` unless given.
    An `expiry` such as `30d` is the nearest that is listed.
    Where two roots share the expiry, the default is the one that is named as the underlying: SPX, and not SPXW.
    """
    if (strike is None) == (legs is None):
        raise UsageError("A price needs either `strike` or `legs`.", "Give one of them.")
    if legs is not None and right is not None:
        raise UsageError("`right` has no effect on `legs`.", "Give each leg its own, as in '+1 400P'.")
    right = defaults.PRICE_RIGHT if right is None else right
    right = one_of("right", {"c": "call", "p": "put"}.get(right.lower(), right), ("call", "put"))
    dataset = open_dataset(data, watch, symbol=symbol)
    day, trained = day_and_model(
        dataset, date, model, options, threads, watch, FilterOptions(min_days=min_days, max_days=max_days)
    )
    root = _checked_root(day, root)
    about, stale = snapshot_fields(dataset, day, trained), dataset.stale_notes(date)
    if legs is not None:
        parsed = parse_legs(legs)
        spread = Spread(**about, **price_spread(day, trained.calibrate(day), parsed, expiry, root))
        if expiry is not None and not lack_an_expiry(parsed):
            warn_of_no_effect("expiry", "every leg has its own")
        return replace(spread, notes=[*stale, *day.carry.notes(), *spread.notes])
    if expiry is None:
        raise UsageError("`expiry` is missing.", "Give a date, or a term such as 30d.")
    ends, strikes = listed_expiry(day, expiry, root), _checked_strikes(strike, day.spot)
    terms, surface = _live_terms(day, ends, root), trained.calibrate(day)
    vols = surface.iv_at_strike(strikes, terms.tau)
    if not (np.isfinite(vols) & (vols > 0)).all():
        raise failed(trained.name, day, "its surface has no vol at this contract")
    about |= expiry_fields(day, ends, terms)
    shared = [*stale, *terms.notes, *day.carry.notes(terms.tau), *futures_notes(day, terms.tau)]
    shared += fit_notes(surface, check_market(day))
    listed = day.chain.filter(tau=terms.tau).with_columns(iv=pl.when(status="kept").then("iv"))
    greeks = pl.DataFrame(vars(surface.greeks(strikes, terms.tau, right))).to_dicts()

    def priced(strike: float, vol: float, greeks: dict[str, Any]) -> Price:
        option, at_strike = surface.options(strike, terms.tau, right), listed.filter(strike=strike)
        quote = at_strike.filter(right=right)
        notes = disagreement_notes(at_strike, quote, option, vol, cent_of(day.venue))
        fair = float(option.prices(vol))
        notes += exercise_notes(day, pl.DataFrame({"strike": strike, "right": right, "price": fair}))
        return Price(
            **about,
            strike=strike,
            right=right,
            iv=vol,
            price=fair,
            european_price=float(replace(option, american=None).prices(vol)),
            **greeks,
            bid=quote["bid"][0] if len(quote) else None,
            ask=quote["ask"][0] if len(quote) else None,
            notes=[*notes, *extrapolation_notes(day, strike, terms.tau), *shared],
        )

    prices = list(map(priced, strikes.tolist(), vols.tolist(), greeks))
    return Prices(**origin(dataset, trained.run), prices=prices) if np.asarray(strike).ndim else prices[0]


def _checked_strikes(strike: float | Sequence[float] | None, spot: float) -> Floats:
    strikes = np.asarray(strike, np.float64).ravel()
    if not len(strikes):
        raise UsageError("`strike` is empty.", "Give at least one.")
    for one in strikes:
        within("strike", one, spot / FURTHEST_STRIKE, spot * FURTHEST_STRIKE)
    return strikes


def _checked_root(day: Snapshot, root: str | None) -> str | None:
    return root and checked_root(
        root, pl.Series([*day.expiries["root"], *day.venue.roots, day.symbol], dtype=pl.String)
    )


def _live_terms(day: Snapshot, expiry: dt.date, root: str | None) -> Terms:
    [terms] = terms_of(day, [(expiry, root)])
    if not 0 < terms.tau <= LONGEST_YEARS:
        when = f"is over {LONGEST_YEARS} years after" if terms.tau > 0 else "has expired by"
        raise UsageError(f"`expiry={expiry}` {when} {day.date}.", "Give another expiry.")
    return terms
