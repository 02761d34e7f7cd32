"""A surface: one snapshot's implied vols, with the carry and the venue that turn them into prices.

`k` is ln(strike / forward), and `tau` is in years.
"""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli import _core
from volcli.core.atomic import replacing
from volcli.core.checks import common_shape, user_path
from volcli.core.errors import DataError, UsageError
from volcli.core.plain import NotPlain, from_bytes, to_bytes
from volcli.core.units import Floats
from volcli.market.carry import Carry
from volcli.market.greeks import Greeks, Sensitivities
from volcli.market.pricing import Options, is_call
from volcli.market.snapshot import Snapshot
from volcli.market.venue import Venue

Shape = Callable[[Floats, Floats], Floats]
"""Vols at `k` and `tau`, which are two vectors of one length. The built-in ones are dataclasses of arrays."""
Smile = Callable[[Floats], Floats]
"""One expiry's total variance, by `k`."""

_FORMAT = 1
_WIDEST_K = 20.0
_HALVINGS, _CHORDS = 12, 5


@dataclass(frozen=True)
class Surface:
    """Vols, prices and Greeks of any contracts at one instant. Arguments broadcast together."""

    shape: Shape = field(repr=False)
    """The model's vols as a function of log-moneyness and time."""
    carry: Carry = field(repr=False)
    """The rates, dividends and forwards."""
    venue: Venue | None = field(default=None, repr=False)
    """The terms of its options. Like `date` and `instant`, it is None for a surface that rests on no market."""
    date: dt.date | None = None
    """The trading day."""
    instant: dt.datetime | None = None
    """The moment of the quotes, in the venue's zone."""
    parameters: dict[str, Any] = field(default_factory=dict, repr=False)
    """What the model found, for the user to read."""
    notes: Sequence[str] = ()
    """What the user should know about this fit."""

    @classmethod
    def of(
        cls, snapshot: Snapshot, shape: Shape, parameters: dict[str, Any] | None = None, notes: Sequence[str] = ()
    ) -> "Surface":
        """The snapshot's surface whose vols are `shape(k, tau)`."""
        return cls(shape, snapshot.carry, snapshot.venue, snapshot.date, snapshot.instant, parameters or {}, notes)

    @classmethod
    def through(cls, snapshot: Snapshot, points: pl.DataFrame) -> "Surface":
        """The snapshot's surface that interpolates points with `k`, `tau` and `iv`."""
        return cls.of(snapshot, Slices.through(points))

    def iv(self, k: npt.ArrayLike, tau: npt.ArrayLike) -> Floats:
        """Vols by the log of the strike over the forward."""
        shape = common_shape(k=k, tau=tau)
        ks, taus = (np.array(np.broadcast_to(values, shape), np.float64).ravel() for values in (k, tau))
        if not (np.isfinite(ks) & np.isfinite(taus) & (taus > 0)).all():
            raise UsageError(
                "A surface has vols only at a positive strike, or a finite k, and a positive tau.",
                "Give k as ln(strike / forward), and tau in years.",
            )
        return np.array(np.broadcast_to(self.shape(ks, taus), len(ks)) if len(ks) else ks, np.float64).reshape(shape)

    def iv_at_strike(self, strike: npt.ArrayLike, tau: npt.ArrayLike) -> Floats:
        """Vols by strike."""
        common_shape(strike=strike, tau=tau)
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.iv(np.log(np.asarray(strike, np.float64) / self.carry.forward(tau)), tau)

    def iv_at_moneyness(self, moneyness: npt.ArrayLike, tau: npt.ArrayLike) -> Floats:
        """Vols by the strike over the forward, which is 1 at the money."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.iv(np.log(np.asarray(moneyness, np.float64)), tau)

    def iv_at_delta(self, delta: npt.ArrayLike, tau: npt.ArrayLike) -> Floats:
        """Vols by Black's forward delta: 0.25 for the 25-delta call, and -0.25 for the put."""
        return self.iv_at_strike(self.strike_at_delta(delta, tau), tau)

    def strike_at_delta(self, delta: npt.ArrayLike, tau: npt.ArrayLike) -> Floats:
        """The strikes that have these forward deltas, each at its own vol."""
        from statistics import NormalDist

        shape, deltas = common_shape(delta=delta, tau=tau), np.asarray(delta, np.float64)
        if not ((deltas != 0) & (np.abs(deltas) < 1)).all():
            raise UsageError("A delta must lie between -1 and 1, and not be 0.", "Give 0.25 for a 25-delta call.")
        wanted = np.vectorize(NormalDist().inv_cdf, otypes=[float])(deltas % 1)
        # Bisection, as d1 falls with the strike wherever there is no arbitrage (Fukasawa, 2012), and then chords.
        low, high = np.full(shape, -_WIDEST_K), np.full(shape, _WIDEST_K)
        low_miss, high_miss = np.full(shape, np.nan), np.full(shape, np.nan)
        for step in range(_HALVINGS + _CHORDS):
            k = np.sinh((np.arcsinh(100 * low) + np.arcsinh(100 * high)) / 2) / 100
            if step >= _HALVINGS:
                crossing = low + (high - low) * low_miss / (low_miss - high_miss)
                k = np.where(np.isfinite(crossing), crossing, k)
            deviation = self.iv(k, tau) * np.sqrt(tau)
            miss = deviation**2 / 2 - k - wanted * deviation
            low, low_miss = np.where(miss > 0, (k, miss), (low, low_miss))
            high, high_miss = np.where(miss > 0, (high, high_miss), (k, miss))
        return self.carry.forward(tau) * np.exp(k)

    def price(self, strike: npt.ArrayLike, tau: npt.ArrayLike, right: npt.ArrayLike = "call") -> Floats:
        """Prices for one unit of the underlying, with early exercise where the options have it."""
        return self.options(strike, tau, right).prices(self.iv_at_strike(strike, tau))

    def greeks(self, strike: npt.ArrayLike, tau: npt.ArrayLike, right: npt.ArrayLike = "call") -> Greeks:
        """Greeks with each vol held still: against the spot, or for options on futures against their own future."""
        return pricer_on(self, strike, tau, right).all()

    def options(self, strike: npt.ArrayLike, tau: npt.ArrayLike, right: npt.ArrayLike = "call") -> Options:
        """Contracts on this underlying, ready to be priced at any vol."""
        return self.carry.options(strike, is_call(right), tau)

    def years_to(self, expiry: npt.ArrayLike, root: npt.ArrayLike = "") -> Floats:
        """The `tau` of each expiry date, to the moment at which the venue settles that root."""
        if not (self.venue and self.date and self.instant):
            raise UsageError("This surface rests on no market, and has no date.", "Give tau in years.")
        return years_to(self.venue, self.date, self.instant, expiry, root)

    def save(self, path: Path | str) -> None:
        """Writes it as one safetensors file, which `Surface.load` reads."""
        try:
            content = to_bytes({"format": _FORMAT, "surface": self})
        except NotPlain as error:
            raise UsageError(
                f"This surface holds a {error}, which is not plain data.",
                "Make it with Surface.through, from a table of its vols.",
            ) from None
        with replacing(user_path(path)) as draft:
            draft.write_bytes(content)

    @classmethod
    def load(cls, path: Path | str) -> "Surface":
        """The surface that `save` wrote."""
        try:
            stored = from_bytes(user_path(path).read_bytes())
            if stored["format"] > _FORMAT:
                raise DataError(f"{path} is a surface from a newer volcli.", "Upgrade volcli.")
            return replace(stored["surface"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise DataError(
                f"{path} cannot be read as a saved surface.", "Check the path, or save it again."
            ) from error


def pricer_on(
    surface: Surface, strike: npt.ArrayLike, tau: npt.ArrayLike, right: npt.ArrayLike, threads: int = 1
) -> Sensitivities:
    """The pricer of some contracts at the surface's vols, which also gives their Greeks."""
    vols, carry = surface.iv_at_strike(strike, tau), surface.carry
    options = surface.options(strike, tau, right)
    return Sensitivities(options, vols, carry.spot, carry.dividends, carry.on_futures, threads)


def years_to(venue: Venue, date: dt.date, instant: dt.datetime, expiry: npt.ArrayLike, root: npt.ArrayLike) -> Floats:
    """The time from an instant of a trading day to the settlement of each expiry."""
    expiries, roots = np.broadcast_arrays(np.asarray(expiry, "datetime64[D]"), np.asarray(root))
    day, now = np.array([date], "datetime64[D]"), np.array([instant.replace(tzinfo=None)], "datetime64[ms]")
    settlements = venue.settlement_of(expiries.ravel(), roots.ravel())
    settlements = venue.with_late_trading(settlements, day, is_live=now < settlements)
    return venue.years_to(day, now, settlements).reshape(expiries.shape)


def with_model_vols(snapshot: Snapshot, surface: Surface) -> pl.DataFrame:
    """The snapshot's quotes with `model_iv`, the surface's vol at each."""
    return snapshot.quotes.with_columns(model_iv=surface.iv(snapshot.column("k"), snapshot.column("tau")))


@dataclass(frozen=True)
class Polyline:
    """A smile that is linear in total variance, with wings that carry on at a tempered slope."""

    k: Floats
    variance: Floats

    def __call__(self, k: Floats) -> Floats:
        inside = np.interp(k, self.k, self.variance)
        if len(self.k) == 1:
            return inside
        # The slope over the outer fifth of the quotes, as the last two alone are mostly tick noise.
        reach = max(1, len(self.k) // 5)
        ends, inner = [0, -1], [reach, -1 - reach]
        slopes = (self.variance[ends] - self.variance[inner]) / np.abs(self.k[ends] - self.k[inner])
        left, right = slopes.clip(0, _core.STEEPEST_WING)
        return inside + (left * np.maximum(self.k[0] - k, 0) + right * np.maximum(k - self.k[-1], 0))


@dataclass(frozen=True)
class Slices:
    """A shape of smiles that are joined linearly in total variance.

    They are read at equal `k / sqrt(tau)`, so that a smile keeps its form as it is carried to another
    expiry. Beyond the first and the last, its vols stay as they are.
    """

    taus: Floats
    smiles: Sequence[Smile]

    @classmethod
    def through(cls, points: pl.DataFrame) -> "Slices":
        """Polylines through the columns `k`, `tau` and `iv`."""
        k, tau, vols = (points[name].to_numpy() for name in ("k", "tau", "iv"))
        order = np.lexsort((k, tau))
        k, tau, variance = k[order], tau[order], (vols**2 * tau)[order]
        distinct = np.append(True, (np.diff(k) > 0) | (np.diff(tau) > 0))
        k, tau, variance = k[distinct], tau[distinct], variance[distinct]
        taus, starts = np.unique(tau, return_index=True)
        return cls(taus, list(map(Polyline, np.split(k, starts[1:]), np.split(variance, starts[1:]))))

    def __call__(self, k: Floats, tau: Floats) -> Floats:
        after = np.searchsorted(self.taus, tau).clip(max=len(self.taus) - 1)
        before = np.where(tau < self.taus[after], np.maximum(after - 1, 0), after)
        start, end = self.taus[before], self.taus[after]
        weight = np.where(end > start, (tau - start) / np.where(end > start, end - start, 1), tau / end)
        variance = np.zeros(len(k))
        for index, shares in ((after, weight), (before, np.where(end > start, 1 - weight, 0))):
            for position in np.unique(index[shares > 0]):
                rows = np.flatnonzero((index == position) & (shares > 0))
                scaled = k[rows] * np.sqrt(self.taus[position] / tau[rows])
                variance[rows] += shares[rows] * self.smiles[position](scaled)
        return np.sqrt(np.maximum(variance, 0) / tau)
