"""Prices and implied vols for arrays, without a data set. Arguments broadcast together."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from volcli.api.result import Result
from volcli.core.checks import check_years, common_shape, to_rate
from volcli.core.errors import UsageError
from volcli.core.units import Floats
from volcli.market.pricing import NO_VOL_REASONS, American, Dividends, Options, escrowed_forward, is_call
from volcli.models.heston import HestonParameters

_LIKELY_PERCENT = 7
"""The level that vols are all above only if they are percentages."""


@dataclass(frozen=True)
class Contracts:
    """Options to price, as arrays.

    `tau` is in years, rates and yields are continuous decimals, and `dividends` are pairs of years and amount.

    Give the `spot`, or for European options the `forward` instead. `right` is call or put, C or P, or True for a call.
    """

    strike: npt.ArrayLike
    """The strike prices."""
    tau: npt.ArrayLike
    """The times to expiry, in years."""
    right: npt.ArrayLike = "call"
    """`call` or `put`, `C` or `P`, or True for a call."""
    spot: npt.ArrayLike | None = None
    """The underlying's price."""
    forward: npt.ArrayLike | None = None
    """The forward price, which European options can take instead of `spot`."""
    rate: npt.ArrayLike = 0.0
    """The continuous interest rate, as a decimal."""
    dividend_yield: npt.ArrayLike = 0.0
    """The continuous dividend or borrow yield, as a decimal."""
    dividends: Dividends = ()
    """Cash dividends, as pairs of years and amount."""
    american: bool = False
    """Whether they can be exercised early."""

    def __post_init__(self) -> None:
        # They are read more than once, and a zip would be empty the second time.
        if isinstance(self.dividends, Iterator):
            object.__setattr__(self, "dividends", list(self.dividends))

    def options(self) -> Options:
        """The contracts, checked and ready to be priced."""
        if not isinstance(self.american, bool | np.bool_):
            raise UsageError("`american` is neither True nor False.", "Give one of them, for all the contracts.")
        if self.spot is None and (self.american or self.forward is None):
            raise UsageError("The contracts have no spot.", "Give `spot`, or for European options, `forward`.")
        rate = _rates(self.rate)
        yields, dividends = _yields(self.dividend_yield), _pairs(self.dividends)
        # Early exercise needs the dividends' dates even where the forward holds their sum.
        if self.forward is not None and (yields.any() or (dividends and not self.american)):
            raise UsageError("A forward already holds the dividends.", "Give `forward`, or `spot` with the dividends.")
        common_shape(**{name: value for name, value in vars(self).items() if name != "dividends"})
        tau = np.asarray(self.tau, np.float64)
        check_years(np.fmax.reduce(tau, None, initial=0))
        forward = self.forward
        if forward is None and self.spot is not None:
            forward = escrowed_forward(self.spot, tau, rate, dividends)
            forward = forward * np.exp(-yields * tau) if yields.any() else forward
        early = American(self.spot, dividends) if self.american and self.spot is not None else None
        return Options(self.strike, is_call(self.right), tau, forward, rate, early)  # type: ignore[arg-type]


def _rates(given: npt.ArrayLike) -> Floats:
    if isinstance(given, str):
        return np.asarray(to_rate(given))
    rates = np.asarray(given, np.float64)
    for extreme in {np.fmin.reduce(rates, None, initial=0), np.fmax.reduce(rates, None, initial=0)} - {0}:
        to_rate(float(extreme))
    return rates


def _yields(given: npt.ArrayLike) -> Floats:
    """Dividend or borrow yields. A stock that is hard to borrow can yield far more than any rate."""
    if isinstance(given, str):
        return _rates(given)
    yields = np.asarray(given, np.float64)
    if (largest := np.fmax.reduce(np.abs(yields), None, initial=0)) >= 1:
        raise UsageError(
            f"A yield of {largest:g} means {largest:.0%} a year, so its units look wrong.",
            f"Give it as a decimal, such as {largest / 100:g}, or give the forward.",
        )
    return yields


def _pairs(dividends: Dividends) -> Dividends:
    try:
        common_shape(**{f"dividend {number}": years for number, (years, _) in enumerate(dividends, 1)})
        pairs = [(float(years), float(amount)) for years, amount in dividends]
        if all(np.isfinite(years) and 0 <= amount < np.inf for years, amount in pairs):
            return pairs
    except (TypeError, ValueError):
        pass
    raise UsageError(
        "`dividends` must be pairs of years and an amount that is not negative.",
        "Give them as [(0.25, 1.6)], or give `dividend_yield`.",
    )


@dataclass(frozen=True)
class ImpliedVols(Result):
    """Vols, and for each price that has none, the reason."""

    iv: Floats
    """The vols, with NaN where a price has none."""
    codes: npt.NDArray[np.uint8]
    """Zero for each price that has a vol, and else the number of its reason."""

    @property
    def reasons(self) -> npt.NDArray[np.str_]:
        """The reasons: empty where there is a vol, and else "below intrinsic", "above maximum" or "no vol found"."""
        return np.asarray(np.array(NO_VOL_REASONS)[self.codes])

    def summary(self) -> str:
        """The number of prices with a vol, and of those without one for each reason."""
        counts = np.bincount(self.codes.ravel(), minlength=1)
        return ", ".join(
            f"{count:,} {reason or 'with a vol'}"
            for reason, count in zip(NO_VOL_REASONS, counts, strict=False)
            if count
        )


def option_price(contracts: Contracts, vol: npt.ArrayLike, *, threads: int | None = None) -> Floats:
    """Black-Scholes prices, with the early-exercise premium for American options."""
    if (least := np.fmin.reduce(np.asarray(vol, np.float64), None, initial=np.nan)) > _LIKELY_PERCENT:
        raise UsageError(f"A vol of {least:g} means {least:.0%}.", f"Give vols as decimals, such as {least / 100:g}.")
    return contracts.options().prices(vol, threads)


def implied_vol(contracts: Contracts, price: npt.ArrayLike, *, threads: int | None = None) -> ImpliedVols:
    """Implied vols by Jaeckel's method. A price without a vol gets NaN and a reason, and the rest go on."""
    return ImpliedVols(*contracts.options().implied_vols(price, threads))


def heston_price(contracts: Contracts, parameters: HestonParameters, *, threads: int | None = None) -> Floats:
    """European prices under Heston's model."""
    if contracts.american:
        raise UsageError("Heston prices are for European options.", "Leave out `american=True`.")
    options = contracts.options()
    intrinsic = options.prices(0, threads)
    strike, tau, forward, rate, _ = np.broadcast_arrays(
        options.strike, options.tau, options.forward, options.rate, intrinsic
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        k = np.log(strike / forward).ravel()
    time_value = parameters.checked().values(k, tau.ravel(), as_vols=False, threads=threads)
    return np.asarray(intrinsic + np.exp(-rate * tau) * forward * np.where(tau == 0, 0, time_value.reshape(tau.shape)))
