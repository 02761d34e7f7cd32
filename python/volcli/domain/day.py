"""One day's chain, as models see it."""

import datetime as dt
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import polars as pl

from volcli.domain.pricing import American, Dividends, Options, escrowed_forward
from volcli.domain.surface import Surface
from volcli.domain.units import Flags, Floats

_QUARTER = 0.25


@dataclass(frozen=True)
class Day:
    date: dt.date
    spot: float
    quotes: pl.DataFrame
    """In order of `tau` and `k`, with `noise`, about half the spread in vol."""
    expiries: pl.DataFrame
    """`expiry`, `tau`, `rate` and `forward`, in order of `tau`. Hiding quotes does not hide these."""
    is_american: bool
    implied_spot: float
    """The spot that agrees with the forwards, which were quoted at a slightly different moment."""
    dividends: Dividends
    """Those in the forwards, and then those that were given for later."""
    on_futures: bool = False

    def showing(self, visible: Flags) -> "Day":
        return replace(self, quotes=self.quotes.filter(visible))

    def column(self, name: str) -> Floats:
        return np.ascontiguousarray(self.quotes[name].to_numpy())

    def quoted_expiries(self) -> pl.DataFrame:
        """`expiry` and `tau` of each smile among the visible quotes, in order."""
        return self.quotes.select("expiry", "tau").unique("tau", keep="first", maintain_order=True)

    def smiles(self) -> SimpleNamespace:
        """In the form that the core reads."""
        return SimpleNamespace(
            tau=self.column("tau"), k=self.column("k"), vols=self.column("iv"), noise=self.column("noise")
        )

    def scored(self, surface: Surface) -> pl.DataFrame:
        return self.quotes.with_columns(model_iv=surface.iv(self.column("k"), self.column("tau")))

    def rate(self, tau: Floats) -> Floats:
        return np.interp(tau, self.expiries["tau"], self.expiries["rate"])

    def forward(self, tau: Floats) -> Floats:
        """Exact at the listed expiries.

        Between them dividends drop on their dates, and the rest of the carry is linear. Past the last both
        go on, except `on_futures`, where the curve's slope is no carry, and the forward is held flat.
        """
        taus, rates, forwards = (self.expiries[name].to_numpy() for name in ("tau", "rate", "forward"))
        tau = np.minimum(tau, taus[-1]) if self.on_futures else tau
        leaks = np.log(forwards / escrowed_forward(self.implied_spot, taus, rates, self.dividends))
        leak = np.interp(tau, np.append(0, taus), np.append(0, leaks)) * np.maximum(tau / max(taus[-1], 0.1), 1)
        known = escrowed_forward(self.implied_spot, tau, self.rate(tau), self.dividends)
        return known * np.exp(leak - self._later_dividends(tau))

    def _later_dividends(self, tau: Floats) -> Floats:
        """As a share of the spot, at the yield so far. One implied dividend alone would be too noisy to repeat."""
        known = max([self.expiries["tau"][-1], _QUARTER, *(time for time, _ in self.dividends)])
        return sum(amount for _, amount in self.dividends) / self.spot * np.maximum(tau / known - 1, 0)

    def options(self, strike: Floats, is_call: Flags, tau: Floats) -> Options:
        early = American(self.implied_spot, self.dividends) if self.is_american else None
        return Options(strike, is_call, tau, self.forward(tau), self.rate(tau), early)
