"""Sensitivities, as differences of the core's prices, so that no pricing formula is written twice."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli.domain.pricing import Dividends, Options, escrowed_forward
from volcli.domain.quotes import IS_CALL
from volcli.domain.units import DAYS_PER_YEAR, POINTS, Floats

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
