"""`price`: contracts priced from their day's surface."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.analysis.arbitrage import check_market
from volcli.analysis.legs import parse_legs
from volcli.analysis.marks import LONGEST_YEARS, Terms, is_extrapolated, listed_expiry, terms_of
from volcli.api.data import open_dataset
from volcli.api.fit import day_and_model, fit_notes
from volcli.api.result import FromData, origin
from volcli.api.spread import Spread, price_spread
from volcli.core import defaults
from volcli.core.checks import DateLike, one_of, within
from volcli.core.errors import UsageError
from volcli.core.notes import Note
from volcli.core.units import POINTS
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.filters import FilterOptions
from volcli.market.pricing import FUTURES_NOTE, Options, cent_of
from volcli.market.quotes import checked_root
from volcli.market.snapshot import Snapshot
from volcli.models.protocol import ModelLike, ModelOptions, failed

_FAR_FROM_QUOTE = 0.03
"""The share of a quoted vol by which the fitted one may miss it without a note."""


@dataclass(frozen=True)
class Price(FromData):
    """One contract's price and Greeks, for one unit of the underlying.

    Vega is for a vol point, theta for a day, and rho for 1%.
    """

    symbol: str | None
    """The underlying, or None where nothing names it."""
    date: dt.date
    """The trading day."""
    time: dt.time
    """The snapshot's time of day, on its venue's clock."""
    model: str
    """The model's name."""
    root: str | None
    """The option root, such as SPXW."""
    expiry: dt.date
    """The day of expiry."""
    strike: float
    """The strike price."""
    right: str
    """`call` or `put`."""
    exercise: str
    """`american` or `european`."""
    currency: str
    """The currency of prices."""
    multiplier: float | None
    """Units of the underlying in a contract, where that is known."""
    spot: float
    """The underlying's price."""
    forward: float
    """The forward price at expiry."""
    tau: float
    """The time to expiry, in years."""
    rate: float
    """The continuous interest rate to expiry, as a decimal."""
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
    """The change in value over a day."""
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
    """One for each strike."""

    @property
    def table(self) -> pl.DataFrame:
        """A row for each strike."""
        return _table(self.prices)


def _table(prices: list[Price]) -> pl.DataFrame:
    rows = [{name: value for name, value in vars(one).items() if name not in ("notes", "simulated")} for one in prices]
    return pl.DataFrame(rows, infer_schema_length=None)


def price(
    date: DateLike,
    *,
    strike: float | Sequence[float] | None = None,
    expiry: DateLike | None = None,
    legs: str | None = None,
    right: str = defaults.PRICE_RIGHT,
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

    `legs`, such as `+1 400P, -1 25dP`, make it a spread. An `expiry` such as `30d` is the nearest that is listed.
    Where two roots share the expiry, the default is the one that is named as the underlying: SPX, and not SPXW.
    """
    right = one_of("right", {"c": "call", "p": "put"}.get(right.lower(), right), ("call", "put"))
    if (strike is None) == (legs is None):
        raise UsageError("A price needs either `strike` or `legs`.", "Give one of them.")
    if legs is not None and right != defaults.PRICE_RIGHT:
        raise UsageError("`right` has no effect on `legs`.", "Give each leg its own, as in '+1 400P'.")
    dataset = open_dataset(data, watch, symbol=symbol)
    day, trained = day_and_model(
        dataset, date, model, options, threads, watch, FilterOptions(min_days=min_days, max_days=max_days)
    )
    root = _checked_root(day, root)
    if legs is not None:
        spread = price_spread(dataset, day, trained, parse_legs(legs), expiry, root)
        return replace(spread, notes=[*dataset.stale_notes(date), *day.carry.notes(), *spread.notes])
    if expiry is None:
        raise UsageError("`expiry` is missing.", "Give a date, or a term such as 30d.")
    ends = listed_expiry(day, expiry, root)
    strikes = np.asarray(strike, np.float64).ravel()
    if not len(strikes):
        raise UsageError("`strike` is empty.", "Give at least one.")
    for one in strikes:
        within("strike", one, day.spot / 100, day.spot * 100)
    terms = _live_terms(day, ends, root)
    surface = trained.calibrate(day)
    vols = surface.iv_at_strike(strikes, terms.tau)
    if not (np.isfinite(vols) & (vols > 0)).all():
        raise failed(trained.name, day, "its surface has no vol at this contract")
    shared = [
        *dataset.stale_notes(date),
        *terms.notes,
        *day.carry.notes(terms.tau),
        *_futures_notes(day, terms.tau),
        *fit_notes(surface, check_market(day)),
    ]
    greeks = pl.DataFrame(vars(surface.greeks(strikes, terms.tau, right)))

    def priced(position: int) -> Price:
        strike, vol = float(strikes[position]), float(vols[position])
        option = surface.options(strike, terms.tau, right)
        at_strike = day.chain.filter(expiry=ends, strike=strike, tau=terms.tau)
        at_strike = at_strike.with_columns(iv=pl.when(status="kept").then("iv"))
        quote = at_strike.filter(right=right)
        return Price(
            **origin(dataset, trained.run),
            symbol=day.symbol,
            date=day.date,
            time=day.instant.time(),
            model=trained.name,
            root=terms.root,
            expiry=ends,
            strike=strike,
            right=right,
            exercise=day.venue.exercise_of(terms.root),
            currency=day.venue.currency,
            multiplier=terms.multiplier,
            spot=day.spot,
            forward=float(day.carry.forward(terms.tau)),
            tau=terms.tau,
            rate=float(day.carry.rate(terms.tau)),
            iv=vol,
            price=float(option.prices(vol)),
            european_price=float(replace(option, american=None).prices(vol)),
            **greeks.row(position, named=True),
            bid=quote["bid"][0] if len(quote) else None,
            ask=quote["ask"][0] if len(quote) else None,
            notes=[
                *_disagreement(at_strike, quote, option, vol, cent_of(day.venue)),
                *_extrapolation(day, strike, terms.tau),
                *shared,
            ],
        )

    prices = list(map(priced, range(len(strikes))))
    return Prices(**origin(dataset, trained.run), prices=prices) if np.asarray(strike).ndim else prices[0]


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


def _extrapolation(day: Snapshot, strike: float, tau: float) -> list[Note]:
    if not day.column("tau")[0] <= tau <= day.column("tau")[-1]:
        dividends = "" if day.carry.on_futures else ", and any later dividend not given,"
        return [Note(f"The expiry lies outside the fitted ones, so its vol{dividends} is a guess.", "beyond expiries")]
    if not is_extrapolated(day, np.log(strike / day.carry.forward([tau])), np.array([tau]))[0]:
        return []
    return [Note(f"The strike {strike:g} lies beyond the quoted ones, so its vol is extrapolated.", "beyond strikes")]


def _disagreement(at_strike: pl.DataFrame, quote: pl.DataFrame, option: Options, vol: float, cent: float) -> list[Note]:
    """A note where the fit is far from the market. `at_strike` has both rights, as only one may have a vol."""
    if len(quote) and quote["ask"][0]:
        bid, ask = quote["bid"][0] or 0.0, quote["ask"][0]
        if bid - cent / 2 <= option.prices(vol) <= ask + cent / 2:
            return []
        return [Note(f"The price lies outside the listed bid and ask, {bid:.2f} / {ask:.2f}.", "outside the spread")]
    vols = [*at_strike["iv"].drop_nulls(), *(float(option.implied_vols(mid)[0]) for mid in quote["mid"].drop_nulls())]
    return [
        Note(
            f"The fitted vol, {POINTS * vol:.2f}%, is far from the quoted {POINTS * quoted:.2f}%.", "far from the quote"
        )
        for quoted in vols[:1]
        if abs(vol / quoted - 1) > _FAR_FROM_QUOTE
    ]


def _futures_notes(day: Snapshot, tau: float) -> list[Note]:
    if not day.carry.on_futures:
        return []
    if tau > day.expiries["tau"][-1]:
        return [FUTURES_NOTE, Note("The forward is held flat past the last listed expiry.", "flat forward")]
    return [FUTURES_NOTE]
