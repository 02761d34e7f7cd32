"""Sensitivities, as differences of the core's prices, so that no pricing formula is written twice."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.domain.pricing import Options, escrowed_forward
from volcli.domain.quotes import IS_CALL
from volcli.domain.units import DAYS_PER_YEAR, POINTS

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


def with_greeks(quotes: pl.DataFrame, vol: str) -> pl.DataFrame:
    """Adds Black's `delta`, with the forward moving in proportion to the spot, and `vega`, for a share and a
    vol point.
    """
    forward, spot, vols = (quotes[name].to_numpy() for name in ("forward", "spot", vol))
    moves = 1 + _STEP * np.array([[1, -1, 0, 0], [0, 0, 1, -1]])[..., None]
    up, down, richer, cheaper = replace(european_options(quotes), forward=forward * moves[0]).prices(vols * moves[1])
    return quotes.with_columns(
        delta=(up - down) / (2 * _STEP * spot), vega=(richer - cheaper) / (2 * _STEP * vols * POINTS)
    )


def greeks_of(option: Options, vol: float, spot: float, dividends: list[tuple[float, float]]) -> Greeks:
    """Of one option, American or not. Dividends and the residual yield stay as they are."""
    tau, rate, forward = (float(np.asarray(value).item()) for value in (option.tau, option.rate, option.forward))
    leak = np.log(forward / escrowed_forward(spot, tau, rate, dividends)) / tau

    def price(moved: float = 0, later: float = 0, dearer: float = 0, vol_added: float = 0) -> float:
        left = tau - later
        # Theta must not let a dividend drop out, as the spot does not drop with it here.
        ahead = [(max(time - later, 2e-9), amount) for time, amount in dividends]
        grown = escrowed_forward(spot + moved, left, rate + dearer, ahead) * np.exp(leak * left)
        early = option.american and replace(option.american, spot=spot + moved, dividends=ahead)
        return float(
            Options(option.strike, option.is_call, left, grown, rate + dearer, early).prices(vol + vol_added).item()
        )

    # A lattice's price is slightly rough, so American steps are wider.
    width = 0.06 if option.american else 0.005
    step, day, now = width * spot * min(vol * tau**0.5, 1), min(1 / DAYS_PER_YEAR, tau / 2), price()
    up, down = price(moved=step), price(moved=-step)
    return Greeks(
        delta=(up - down) / (2 * step),
        gamma=(up - 2 * now + down) / step**2,
        vega=(price(vol_added=width * vol / 2) - price(vol_added=-width * vol / 2)) / (width * vol * POINTS),
        theta=(price(later=day) - now) / (day * DAYS_PER_YEAR),
        rho=(price(dearer=0.002) - price(dearer=-0.002)) / 0.4,
    )
