"""Option prices and implied vols for arrays. The formulas are in the Rust core."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import numpy.typing as npt

from volcli import _core
from volcli.domain.checks import common_shape
from volcli.domain.machine import simd_level, thread_count
from volcli.domain.units import Floats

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
