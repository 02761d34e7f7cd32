"""Prices, implied vols and Greeks for arrays of options. The formulas are in the Rust core."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli import _core
from volcli.core.checks import common_shape
from volcli.core.machine import simd_level, thread_count
from volcli.core.units import DAYS_PER_YEAR, POINTS, Floats
from volcli.market.quotes import IS_CALL

NO_VOL_REASONS = ("", *_core.VERDICTS[1:])
"""By the numbers that the core gives."""

Dividends = Sequence[tuple[float, float]]
"""Pairs of a time in years and an amount."""


@dataclass(frozen=True)
class American:
    """What early exercise depends on. `today` is on the dividends' clock."""

    spot: npt.ArrayLike
    dividends: Dividends = ()
    today: npt.ArrayLike = 0.0
    steps: int = 768


@dataclass(frozen=True)
class Options:
    """Arrays that broadcast together."""

    strike: npt.ArrayLike
    is_call: npt.ArrayLike
    tau: npt.ArrayLike
    forward: npt.ArrayLike
    rate: npt.ArrayLike = 0.0
    american: American | None = None

    def prices(self, vol: npt.ArrayLike, threads: int | None = 1) -> Floats:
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

        arrays = SimpleNamespace(
            strikes=flat(self.strike),
            is_call=np.broadcast_to(np.asarray(self.is_call, np.bool_), shape).ravel(),
            taus=flat(self.tau),
            forwards=flat(self.forward),
            rates=flat(self.rate),
            american=early
            and SimpleNamespace(
                spots=flat(early.spot), times=flat(early.today), dividends=list(early.dividends), steps=early.steps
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


FUTURES_NOTE = "These options follow futures, so Greeks are against the expiry's forward, and not the spot."
_STEP = 1e-4


@dataclass(frozen=True)
class Greeks:
    """For one share, with the vol held still: vega for a vol point, theta for a day, and rho for 1%."""

    delta: float
    gamma: float
    vega: float
    theta: float
    rho: float


def european_options(quotes: pl.DataFrame) -> Options:
    strike, is_call, tau, forward, rate = (
        column.to_numpy() for column in quotes.select("strike", IS_CALL, "tau", "forward", "rate")
    )
    return Options(strike, is_call, tau, forward, rate)


def _slope(price: Callable[[Floats], Floats], step: npt.ArrayLike) -> Floats:
    size = np.asarray(step, np.float64)
    return (price(size) - price(-size)) / (2 * size)


def with_greeks(quotes: pl.DataFrame, vol: str, on_futures: bool = False, threads: int = 1) -> pl.DataFrame:
    """Adds Black's `delta` and `vega`, for a share and a vol point.

    Delta is against the spot, with the forward moving in proportion, or `on_futures` against the forward.
    """
    options = european_options(quotes)
    forward, base, vols = (quotes[name].to_numpy() for name in ("forward", "forward" if on_futures else "spot", vol))
    return quotes.with_columns(
        delta=_slope(
            lambda move: replace(options, forward=forward * (1 + move / base)).prices(vols, threads), _STEP * base
        ),
        vega=_slope(lambda added: options.prices(vols + added, threads), _STEP * vols) / POINTS,
    )


def greeks_of(option: Options, vol: float, spot: float, dividends: Dividends, on_futures: bool = False) -> Greeks:
    """Of one option, American or not. Dividends and the residual yield stay as they are.

    `on_futures`, the forward is what moves, and neither time nor the rate changes it.
    """
    tau, rate, forward = (float(np.asarray(value).item()) for value in (option.tau, option.rate, option.forward))
    base, leak = forward if on_futures else spot, np.log(forward / escrowed_forward(spot, tau, rate, dividends)) / tau

    def price(
        moved: Floats | float = 0, later: float = 0, dearer: Floats | float = 0, vol_added: Floats | float = 0
    ) -> Floats:
        left, shifted = tau - later, spot * (1 + moved / base)
        # Theta must not let a dividend drop out, as the spot does not drop with it here.
        ahead = [(max(time - later, 2e-9), amount) for time, amount in dividends]
        grown = (
            forward + moved
            if on_futures
            else escrowed_forward(shifted, left, rate + dearer, ahead) * np.exp(leak * left)
        )
        early = option.american and replace(option.american, spot=shifted, dividends=ahead)
        return Options(option.strike, option.is_call, left, grown, rate + dearer, early).prices(vol + vol_added)

    # A lattice's price is slightly rough, so American steps are wider.
    width = 0.06 if option.american else 0.005
    step, day = width * base * min(vol * tau**0.5, 1), min(1 / DAYS_PER_YEAR, tau / 2)
    return Greeks(
        delta=_slope(price, step).item(),
        gamma=_slope(lambda moved: _slope(lambda more: price(moved + more), step / 2), step / 2).item(),
        vega=_slope(lambda added: price(vol_added=added), width * vol / 2).item() / POINTS,
        theta=(price(later=day) - price()).item() / (day * DAYS_PER_YEAR),
        rho=_slope(lambda added: price(dearer=added), 0.002).item() / 100,
    )
