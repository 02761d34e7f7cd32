"""Prices and implied vols for arrays of options, and the costs of trading them. The formulas are in the Rust core."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli import _core
from volcli.core.checks import common_shape
from volcli.core.errors import UsageError
from volcli.core.machine import simd_level, thread_count
from volcli.core.units import Floats
from volcli.market.quotes import IS_CALL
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

        def flat(values: npt.ArrayLike, kind: type = np.float64) -> npt.NDArray[Any]:
            array: npt.NDArray[Any] = np.asarray(values, kind)
            return (array if array.shape == shape else np.full(shape, array)).ravel()

        arrays = SimpleNamespace(
            strikes=flat(self.strike),
            is_call=flat(self.is_call, np.bool_),
            taus=flat(self.tau),
            forwards=flat(self.forward),
            rates=flat(self.rate),
            american=early
            and SimpleNamespace(
                applies=flat(early.applies, np.bool_),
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
    return escrowed_forwards(spot, tau, rate, [dividends], 0, today)


def escrowed_forwards(
    spot: npt.ArrayLike,
    tau: npt.ArrayLike,
    rate: npt.ArrayLike,
    schedules: Sequence[Dividends],
    owner: npt.ArrayLike,
    today: npt.ArrayLike = 0.0,
) -> Floats:
    """The `escrowed_forward` of many snapshots' expiries. `owner` is the place of each one's among `schedules`."""
    years, interest = np.asarray(tau, np.float64), np.asarray(rate, np.float64)
    escrowed = np.asarray(spot, np.float64)
    if any(schedules):
        columns = np.broadcast_arrays(np.asarray(owner, np.uint32), np.asarray(today, np.float64), years, interest)
        escrowed = escrowed - _core.dividend_values(schedules, *map(np.ravel, columns)).reshape(columns[0].shape)
    return escrowed * np.exp(interest * years)


def borrow_rate(forward: npt.ArrayLike, escrowed: Floats, tau: npt.ArrayLike) -> Floats:
    """The yearly yield by which a forward falls short of the `escrowed_forward`."""
    return np.asarray(np.log(escrowed / np.asarray(forward)) / np.asarray(tau))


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


def unit_fee(venue: Venue, multiplier: pl.Expr, price: pl.Expr) -> pl.Expr:
    """The venue's fee for trading an option at a price, for one unit of the underlying at its `spot`."""
    if venue.fee is not None:
        return venue.fee / multiplier.fill_null(1)
    if venue.fee_of_underlying is not None:
        return pl.min_horizontal(venue.fee_of_underlying * pl.col("spot"), venue.fee_cap * price)
    return pl.lit(_USUAL_FEE * cent_of(venue))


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
