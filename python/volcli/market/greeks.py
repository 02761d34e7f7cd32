"""Greeks: by bumping, for any options, and by Black's formulas, for whole tables of quotes."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli.core.notes import Note
from volcli.core.units import DAYS_PER_YEAR, POINTS, Floats
from volcli.market.pricing import American, Dividends, Options, borrow_rate, escrowed_forward
from volcli.market.quotes import FORWARD_MONEYNESS, IS_CALL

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
    """The change in value over a day, or until expiry if that is sooner."""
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
        """The change over the next day. An option that expires within it loses its time value, and no more."""
        return self.price(elapsed=1 / DAYS_PER_YEAR) - self.value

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
            borrow = borrow_rate(now.forward, without_borrow, now.tau)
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
