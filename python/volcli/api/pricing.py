"""Prices and implied vols for arrays, without a data set. Arguments broadcast together."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli.api.result import unlisted
from volcli.domain.checks import to_rate, within
from volcli.domain.errors import UsageError
from volcli.domain.pricing import NO_VOL_REASONS, American, Dividends, Options, escrowed_forward
from volcli.domain.surface import Surface
from volcli.domain.units import DAYS_PER_YEAR, Floats
from volcli.models.heston import NAMES, HestonParameters

_LONGEST_YEARS = 100


@dataclass(frozen=True)
class Contracts:
    """`tau` is in years, rates and yields are continuous decimals, and `dividends` are pairs of years and amount.

    Give the `spot`, or for European options the `forward` instead. `right` is "call" or "put", or True for a call.
    """

    strike: npt.ArrayLike
    tau: npt.ArrayLike
    right: npt.ArrayLike = "call"
    spot: npt.ArrayLike | None = None
    forward: npt.ArrayLike | None = None
    rate: npt.ArrayLike = 0.0
    dividend_yield: npt.ArrayLike = 0.0
    dividends: Dividends = ()
    american: bool = False

    def options(self) -> Options:
        if self.spot is None and (self.american or self.forward is None):
            raise UsageError("The contracts have no spot.", "Give spot, or for European options, forward.")
        rate, tau = np.asarray(self.rate, np.float64), np.asarray(self.tau, np.float64)
        for extreme in (np.fmin.reduce(rate, None, initial=0), np.fmax.reduce(rate, None, initial=0)):
            to_rate(float(extreme))
        within("tau, which is in years,", np.fmax.reduce(tau, None, initial=0), 0, _LONGEST_YEARS)
        forward = self.forward
        if forward is None and self.spot is not None:
            forward = escrowed_forward(self.spot, tau, rate, self.dividends)
            forward = (
                forward * np.exp(-np.asarray(self.dividend_yield) * tau) if np.any(self.dividend_yield) else forward
            )
        early = American(self.spot, self.dividends) if self.american and self.spot is not None else None
        return Options(self.strike, _is_call(self.right), tau, forward, rate, early)  # type: ignore[arg-type]


def _is_call(right: npt.ArrayLike) -> npt.NDArray[np.bool_]:
    given = np.asarray(right)
    if given.dtype == np.bool_:
        return given
    calls = given == "call"
    if not (known := calls | (given == "put")).all():
        raise UsageError(f"A right cannot be {given[~known].flat[0]!r}.", 'Give "call" or "put", or True for a call.')
    return np.asarray(calls)


@dataclass(frozen=True)
class ImpliedVols:
    iv: Floats
    """NaN where a price has no vol."""
    codes: npt.NDArray[np.uint8]

    @property
    def reasons(self) -> npt.NDArray[np.str_]:
        """Empty where there is a vol, and else "below intrinsic", "above maximum" or "no vol found"."""
        return np.asarray(np.array(NO_VOL_REASONS)[self.codes])

    def summary(self) -> str:
        counts = np.bincount(self.codes.ravel(), minlength=1)
        return ", ".join(
            f"{count:,} {reason or 'with a vol'}"
            for reason, count in zip(NO_VOL_REASONS, counts, strict=False)
            if count
        )


def option_price(contracts: Contracts, vol: npt.ArrayLike, *, threads: int | None = None) -> Floats:
    """Black-Scholes prices, with the early-exercise premium for American options."""
    return contracts.options().prices(vol, threads)


def implied_vol(contracts: Contracts, price: npt.ArrayLike, *, threads: int | None = None) -> ImpliedVols:
    """By Jaeckel's method. A price without a vol gets NaN and a reason, and the rest go on."""
    return ImpliedVols(*contracts.options().implied_vols(price, threads))


def heston_price(contracts: Contracts, parameters: HestonParameters, *, threads: int | None = None) -> Floats:
    """European prices under Heston's model."""
    if contracts.american:
        raise UsageError("Heston prices are for European options.", "Leave out american=True.")
    options = contracts.options()
    strike, is_call, tau, forward, rate = np.broadcast_arrays(
        options.strike, options.is_call, options.tau, options.forward, options.rate
    )
    time_value = parameters.checked().values(
        np.log(strike / forward).ravel(), tau.ravel(), as_vols=False, threads=threads
    )
    intrinsic = np.maximum(np.where(is_call, forward - strike, strike - forward), 0)
    return np.asarray(
        np.exp(-rate * tau) * (forward * np.where(tau == 0, 0, time_value.reshape(tau.shape)) + intrinsic)
    )


@dataclass(frozen=True)
class HestonSurface:
    simulated: bool
    """Always: it rests on no market."""
    parameters: dict[str, Any]
    days: int
    moves: pl.DataFrame
    """The smile at `days` with each parameter in turn at a lower and a higher `value`."""
    table: pl.DataFrame = unlisted()
    surface: Surface = unlisted()


def heston_surface(parameters: HestonParameters | None = None, *, days: int = 90) -> HestonSurface:
    """The surface of five given parameters, and how each of them moves one smile."""
    model = (parameters or HestonParameters()).checked()
    within("--days", days, 1, 3650)

    def smile(model: HestonParameters, days: int, width: float) -> pl.DataFrame:
        k = np.linspace(-2.2, 1.4, 37) * width * np.sqrt(days / DAYS_PER_YEAR)
        return pl.DataFrame(
            {"days": days, "moneyness": np.exp(k), "iv": model.values(k, np.full(len(k), days / DAYS_PER_YEAR))}
        )

    def variants(name: str) -> list[float]:
        value = getattr(model, name)
        return (
            [max(value - 0.25, -0.99), value, min(value + 0.25, 0.99)]
            if name == "rho"
            else [value / 2, value, value * 2]
        )

    width = max(model.v0, model.theta) ** 0.5
    moves = pl.concat(
        smile(replace(model, **{name: value}), days, width).select(
            pl.lit(name).alias("parameter"), pl.lit(value, pl.Float64).alias("value"), "moneyness", "iv"
        )
        for name in NAMES
        for value in variants(name)
    )
    table = pl.concat(smile(model, term, width) for term in (7, 14, 30, 60, 90, 180, 365))
    return HestonSurface(True, model.described(), days, moves, table, model.surface())
