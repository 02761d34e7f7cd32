"""Prices, implied vols and Greeks for arrays of options. The formulas are in the Rust core."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli import _core
from volcli.core.checks import common_shape
from volcli.core.errors import UsageError
from volcli.core.machine import simd_level, thread_count
from volcli.core.notes import Note
from volcli.core.units import DAYS_PER_YEAR, POINTS, Floats
from volcli.market.quotes import FORWARD_MONEYNESS, IS_CALL
from volcli.market.venue import Venue

NO_VOL_REASONS = ("", *_core.VERDICTS[1:])
"""The reasons why a price has no vol, by the numbers that the core gives."""
ASSUMED_HALF_SPREAD = (2.5, 0.02)
"""Half the spread of a quote with only a mid: a number of the venue's cents, plus a share of the price."""
_USUAL_FEE = 0.65
"""The fee where a venue states none, in its cents for each unit of the underlying."""

Dividends = Sequence[tuple[float, float]]
"""Pairs of a time in years and an amount."""


@dataclass(frozen=True)
class American:
    """What early exercise depends on. `today` is on the dividends' clock."""

    spot: npt.ArrayLike
    dividends: Dividends = ()
    today: npt.ArrayLike = 0.0
    steps: int = 768
    applies: npt.ArrayLike = True
    """Whether each option can be exercised early."""


@dataclass(frozen=True)
class Options:
    """Contracts, as arrays that broadcast together."""

    strike: npt.ArrayLike
    is_call: npt.ArrayLike
    tau: npt.ArrayLike
    forward: npt.ArrayLike
    rate: npt.ArrayLike = 0.0
    american: American | None = None

    def prices(self, vol: npt.ArrayLike, threads: int | None = 1) -> Floats:
        """The prices at these vols."""
        arrays, given, shape = self._flatten(vol, threads)
        return _core.option_prices(arrays, given).reshape(shape)

    def implied_vols(self, price: npt.ArrayLike, threads: int | None = 1) -> tuple[Floats, npt.NDArray[np.uint8]]:
        """The vols, NaN where there is none, and indices into `NO_VOL_REASONS`."""
        arrays, given, shape = self._flatten(price, threads)
        vols, failures = _core.implied_vols(arrays, given)
        return vols.reshape(shape), failures.reshape(shape)

    def _flatten(self, given: npt.ArrayLike, threads: int | None) -> tuple[SimpleNamespace, Floats, tuple[int, ...]]:
        early = self.american
        extra = {"spot": early.spot, "today": early.today} if early else {}
        shape = common_shape(
            values=given,
            strike=self.strike,
            right=self.is_call,
            tau=self.tau,
            forward=self.forward,
            rate=self.rate,
            **extra,
        )

        def flat(values: npt.ArrayLike) -> Floats:
            return np.broadcast_to(np.asarray(values, np.float64), shape).ravel()

        def flags(values: npt.ArrayLike) -> npt.NDArray[np.bool_]:
            return np.broadcast_to(np.asarray(values, np.bool_), shape).ravel()

        arrays = SimpleNamespace(
            strikes=flat(self.strike),
            is_call=flags(self.is_call),
            taus=flat(self.tau),
            forwards=flat(self.forward),
            rates=flat(self.rate),
            american=early
            and SimpleNamespace(
                applies=flags(early.applies),
                spots=flat(early.spot),
                times=flat(early.today),
                dividends=list(early.dividends),
                steps=early.steps,
            ),
            simd=simd_level(),
            threads=thread_count(threads),
        )
        return arrays, flat(given), shape


def escrowed_forward(
    spot: npt.ArrayLike, tau: npt.ArrayLike, rate: npt.ArrayLike, dividends: Dividends, today: npt.ArrayLike = 0.0
) -> Floats:
    """The spot, less the dividends that go ex after `today` and by the expiry, grown at the rate."""
    years, interest = np.asarray(tau, np.float64), np.asarray(rate, np.float64)
    escrowed = np.asarray(spot, np.float64)
    if dividends:
        columns = np.broadcast_arrays(np.asarray(today, np.float64), years, interest)
        escrowed = escrowed - _core.dividend_values(dividends, *map(np.ravel, columns)).reshape(columns[0].shape)
    return escrowed * np.exp(interest * years)


def is_call(right: npt.ArrayLike) -> npt.NDArray[np.bool_]:
    """Whether each right is a call. It may be spelt call or put, C or P, or True for a call."""
    given = np.asarray(right)
    if given.dtype == np.bool_:
        return given
    calls = given == "call"
    # Changing the case costs more than the vols do.
    if (calls | (given == "put")).all():
        return np.asarray(calls)
    spelt = np.char.lower(given.astype(np.str_))
    if not (known := np.isin(spelt, ("call", "c", "put", "p"))).all():
        raise UsageError(
            f"A right cannot be {str(given[~known].flat[0])!r}.", 'Give "call" or "put", or True for a call.'
        )
    return np.isin(spelt, ("call", "c"))


def cent_of(venue: Venue) -> float:
    """The last decimal place of the venue's prices, by which amounts of money scale: 0.01 for a tick of 0.05."""
    return 10.0 ** math.floor(math.log10(venue.tick) + 1e-9)


def unit_fee(venue: Venue, multiplier: pl.Expr) -> pl.Expr:
    """The venue's fee each way for one unit of the underlying, in a contract of some size or else of one unit."""
    if venue.fee is None:
        return pl.lit(_USUAL_FEE * cent_of(venue))
    return venue.fee / multiplier.fill_null(1)


def assumed_half_spread(venue: Venue, price: pl.Expr) -> pl.Expr:
    """Half the spread of an option of this price, where the quotes show none."""
    cents, share = ASSUMED_HALF_SPREAD
    return cents * cent_of(venue) + share * price


def european_options(quotes: pl.DataFrame) -> Options:
    """The contracts of a table of quotes, without early exercise."""
    strike, calls, tau, forward, rate = (
        column.to_numpy() for column in quotes.select("strike", IS_CALL, "tau", "forward", "rate")
    )
    return Options(strike, calls, tau, forward, rate)


FUTURES_NOTE = Note(
    "These options follow futures, so Greeks are against the expiry's forward, and not the spot.", "on futures"
)
_EUROPEAN_BUMP, _AMERICAN_BUMP = 3e-4, 0.06
"""The sizes of bumps, as shares of a standard deviation or of the vol. A lattice's price is slightly rough."""
_RATE_BUMP = 0.002
_LAST_INSTANT = 1e-12


@dataclass(frozen=True)
class Greeks:
    """Greeks for one unit of the underlying: vega for a vol point, theta for a day, and rho for 1%."""

    delta: Floats
    """The change in value when the underlying rises by one."""
    gamma: Floats
    """The change in delta when the underlying rises by one."""
    vega: Floats
    """The change in value when vol rises by a point."""
    theta: Floats
    """The change in value over a day."""
    rho: Floats
    """The change in value when the rate rises by 1%."""


@dataclass(frozen=True)
class Sensitivities:
    """Greeks of options, American or not, by bumping one input with the vols, dividends and borrow rate held still.

    `on_futures`, the forward is what moves, and neither time nor the rate changes it.
    """

    options: Options
    vols: Floats
    spot: npt.ArrayLike
    dividends: Dividends = ()
    on_futures: bool = False
    threads: int = 1

    def all(self) -> Greeks:
        return Greeks(self.delta(), self.gamma(), self.vega(), self.theta(), self.rho())

    def with_steps(self, steps: int) -> "Sensitivities":
        """The same options on a lattice of another size."""
        if not (early := self.options.american):
            return self
        return replace(self, options=replace(self.options, american=replace(early, steps=steps)))

    def delta(self) -> Floats:
        below, above = self._beside
        return (above - below) / (2 * self._move())

    def gamma(self) -> Floats:
        below, above = self._beside
        return (above - 2 * self.value + below) / self._move() ** 2

    def vega(self) -> Floats:
        step = self._bump() * self.vols / 2
        higher, lower = (self.options.prices(self.vols + bump, self.threads) for bump in (step, -step))
        return (higher - lower) / (2 * step * POINTS)

    def theta(self) -> Floats:
        """The change over the next day, or at the rate of the first half of what is left where that is less."""
        spans, now = np.minimum(1 / DAYS_PER_YEAR, np.asarray(self.options.tau) / 2), self.value
        later = now
        for span in np.unique(spans):
            later = np.where(spans == span, self.price(elapsed=float(span)), later)
        return (later - now) / (spans * DAYS_PER_YEAR)

    def rho(self) -> Floats:
        return (self.price(rate_bump=_RATE_BUMP) - self.price(rate_bump=-_RATE_BUMP)) / (2 * _RATE_BUMP * 100)

    @cached_property
    def value(self) -> Floats:
        """The prices as things stand."""
        return self.price()

    @cached_property
    def _beside(self) -> tuple[Floats, Floats]:
        return self.price(move=-self._move()), self.price(move=self._move())

    def _bump(self) -> float:
        early = self.options.american
        # A bump spans about one of the lattice's nodes.
        return _AMERICAN_BUMP * math.sqrt(American.steps / early.steps) if early else _EUROPEAN_BUMP

    def _move(self) -> Floats:
        underlying = np.asarray(self.options.forward if self.on_futures else self.spot)
        deviation = np.minimum(self.vols * np.sqrt(self.options.tau), 1)
        # Options share a lattice only if they share a spot, so bumps come in few sizes: the powers of root two.
        return self._bump() * underlying * 2 ** (np.round(2 * np.log2(deviation)) / 2)

    def price(self, move: Floats | float = 0.0, elapsed: float = 0.0, rate_bump: float = 0.0) -> Floats:
        """The prices once the underlying has moved, some years have passed, or the rate has changed."""
        now = self.options
        tau, rate = np.maximum(np.asarray(now.tau) - elapsed, _LAST_INSTANT), np.asarray(now.rate) + rate_bump
        # No dividend drops out as time passes, since the spot does not drop with it here.
        dividends = [(max(time, elapsed + 2e-9), amount) for time, amount in self.dividends]
        if self.on_futures:
            forward = spot = np.asarray(now.forward) + move
        else:
            spot = np.asarray(self.spot) + move
            without_borrow = escrowed_forward(self.spot, now.tau, now.rate, self.dividends)
            borrow = np.log(without_borrow / np.asarray(now.forward)) / np.asarray(now.tau)
            forward = escrowed_forward(spot, tau, rate, dividends, elapsed) * np.exp(-borrow * tau)
        early = now.american and replace(
            now.american, spot=spot, dividends=() if self.on_futures else dividends, today=elapsed
        )
        return Options(now.strike, now.is_call, tau, forward, rate, early).prices(self.vols, self.threads)


def with_greeks(quotes: pl.DataFrame, vol: str, on_futures: bool = False) -> pl.DataFrame:
    """The quotes with Black's `delta` and `vega` at the vols in a column. Whole histories cannot afford bumps.

    Delta is against the spot, with the forward moving in proportion, or `on_futures` against the forward.
    """
    root_tau, discount = pl.col("tau").sqrt(), (-pl.col("rate") * pl.col("tau")).exp()
    gearing, d1 = 1.0 if on_futures else pl.col("forward") / pl.col("spot"), pl.col("d1")
    quotes = quotes.with_columns(d1=_d1(vol))
    return quotes.with_columns(
        delta=gearing * discount * _delta_at(d1),
        vega=discount * pl.col("forward") * root_tau * (-d1 * d1 / 2).exp() / (POINTS * math.sqrt(math.tau)),
    ).drop("d1")


def forward_delta(vol: str) -> pl.Expr:
    """Black's delta against the forward, without discounting, at the vols in a column. Traders name strikes by it."""
    return _delta_at(_d1(vol))


def _d1(vol: str) -> pl.Expr:
    deviation = pl.col(vol).fill_null(math.nan) * pl.col("tau").sqrt()
    return deviation / 2 - FORWARD_MONEYNESS / deviation


def _delta_at(d1: pl.Expr) -> pl.Expr:
    sign = pl.when(IS_CALL).then(1).otherwise(-1)
    return sign * (-sign * d1 / math.sqrt(2)).erfc() / 2
