"""A carry curve: how an underlying gets from its spot to each forward."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt

from volcli.core.notes import Note
from volcli.core.units import POINTS, Floats
from volcli.market.pricing import American, Dividends, Options, borrow_rate, escrowed_forward

_QUARTER = 0.25

_NOTABLE_POINTS = 1.0
_DELTA_OVER_VEGA = 1.25
"""The ratio of delta to vega at the money, for a forward of one and a year to expiry."""


@dataclass(frozen=True)
class Carry:
    """The rates, dividends and forwards of one snapshot. The arrays have an entry for each expiry, in order."""

    spot: float
    """The spot that agrees with the forwards, which may have been quoted at another moment than the file's own."""
    taus: Floats
    """The times to expiry, in years."""
    rates: Floats
    """The continuous interest rates, as decimals."""
    forwards: Floats
    """The forward prices."""
    forward_errors: Floats
    """The standard error of each forward, as a share of it."""
    dividends: Dividends
    """The dividends in the forwards, and then those that were given for later."""
    is_american: bool
    """Whether the options can be exercised early."""
    on_futures: bool
    """Whether each expiry has a future of its own, which no carry ties to the spot or to the others."""
    european_taus: Sequence[float] = ()
    """The expiries that are European although the others are American."""

    def rate(self, tau: npt.ArrayLike) -> Floats:
        """The continuous zero rate to each time."""
        return np.interp(np.asarray(tau, np.float64), self.taus, self.rates)

    def forward(self, tau: npt.ArrayLike) -> Floats:
        """The forward to each time, which is exact at the listed expiries.

        Between them dividends drop on their dates, and the rest of the carry is linear. Past the last both go on.
        A futures curve's slope is no carry, so it is held flat beyond both of its ends.
        """
        tau = np.asarray(tau, np.float64)
        if self.on_futures:
            return np.exp(np.interp(tau, self.taus, np.log(self.forwards)))
        listed = self.borrow_rates() * self.taus
        borrowed = np.interp(tau, np.append(0, self.taus), np.append(0, listed))
        borrowed = borrowed * np.maximum(tau / max(self.taus[-1], 0.1), 1)
        known = escrowed_forward(self.spot, tau, self.rate(tau), self.dividends)
        return known * np.exp(-borrowed - self._later_dividends(tau))

    def borrow_rates(self) -> Floats:
        """The yearly yield, to each expiry, that the forwards hold beyond the dividends."""
        return borrow_rate(self.forwards, escrowed_forward(self.spot, self.taus, self.rates, self.dividends), self.taus)

    def options(self, strike: npt.ArrayLike, is_call: npt.ArrayLike, tau: npt.ArrayLike) -> Options:
        """Contracts on this underlying, ready to be priced."""
        forward, early = self.forward(tau), None
        if self.is_american:
            # Exercise delivers the future itself, which costs nothing to hold.
            early = American(forward) if self.on_futures else American(self.spot, self.dividends)
            if self.european_taus:
                is_european = np.isclose(np.asarray(tau)[..., None], self.european_taus, 0, 1e-9).any(-1)
                early = replace(early, applies=~is_european)
        return Options(strike, is_call, tau, forward, self.rate(tau), early)

    def _later_dividends(self, tau: Floats) -> Floats:
        """The dividends past the last known one, as a share of the spot, at the yield so far.

        One implied dividend alone would be too noisy to repeat.
        """
        known = max([self.taus[-1], _QUARTER, *(time for time, _ in self.dividends)])
        return sum(amount for _, amount in self.dividends) / self.spot * np.maximum(tau / known - 1, 0)

    def notes(self, tau: float | None = None) -> list[Note]:
        """A note if the forward's standard error is worth over a vol point, at a time or else at the middle expiry."""
        tau = float(np.median(self.taus)) if tau is None else tau
        error = float(np.interp(tau, self.taus, self.forward_errors))
        if not (points := POINTS * _DELTA_OVER_VEGA * error / max(tau, self.taus[0]) ** 0.5) > _NOTABLE_POINTS:
            return []
        words = (
            f"The quotes leave the forward unsure by {error:.1%}, which is worth {points:.1f} vol points at the money. "
            "Tight calls and puts of the same strikes would settle it."
        )
        return [Note(words, "unsure forward", error=error, points=points)]
