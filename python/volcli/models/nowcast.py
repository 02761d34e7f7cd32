"""The nowcasting autoencoder, after Chataigner, Crepey and Pu, "Nowcasting Networks" (2020).

A decoder maps a contract and a day's factors to a vol. In training, each day's factors are free
parameters. A new day's are solved for, with the decoder frozen and a prior from the day before.
What the decoder misses is persistent, so it is smoothed and added back.
"""

import datetime as dt
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from volcli.core.checks import one_of, within
from volcli.core.notes import Note, first_few
from volcli.core.units import ONE_DAY, Floats, Floats32
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import History
from volcli.market.carry import Carry
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.market.venue import Venue
from volcli.models.fitting import Epoch, Problem, Rows, fit_networks
from volcli.models.grid import Residuals, network_inputs, session_share, spot_moneyness, wing
from volcli.models.mixture import without_arbitrage
from volcli.models.network import ACTIVATIONS, LogRatio, Network, Schedule, parse_arch
from volcli.models.protocol import Model, days_to_learn_from, fitting

DEFAULT_ARCH, CLASSIC_ARCH = "48x48", "20x20"
_MOST_QUOTES, _MOST_FACTORS = 250_000, 64
_SAMPLES_TO_SEE, _BATCH = {"adam": 16_000_000, "soap": 4_000_000}, 1024
_RATE, _DECAY = 0.01, 0.02
_OUTPUT = LogRatio(0.3)
_PERSISTENCE = 0.98
_STEP_SHARE = 0.7
"""The share of the trained factors' daily changes that is the market and not the fit's own noise."""
_NOISE = 0.02
"""The decoder's own error in log vol, which adds to a quote's noise."""
_MISFIT = 4.0
_KNOWN_DAYS = (0.02, 0.95)
"""The quantiles of the training days' levels between which the decoder is trusted."""
_CALM_MARGIN = 0.5
"""The log vol by which the decoder is trusted below its range, as calm days differ in shape and not only in level."""
_RESIDUAL_WIDTHS, _RESIDUAL_PRIOR, _YESTERDAYS_SHARE = (0.07, 0.12), 0.15, 0.4


@dataclass(frozen=True)
class _Gaussian:
    """A prior on the factors."""

    centre: Floats
    whitening: Floats

    @classmethod
    def of(cls, centre: Floats, deviations: Floats) -> "_Gaussian":
        covariance = deviations.T @ deviations / len(deviations)
        # Few days say little about many factors, so the covariance leans toward a round one.
        covariance += np.eye(len(centre)) * (1e-8 + np.trace(covariance) / len(deviations))
        return cls(centre, np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(covariance))))


@dataclass(frozen=True)
class _State:
    """One day, as the decoder reads it."""

    factors: Floats
    above_usual: float = 0.0
    """The day's median log vol over the usual day's."""
    scale: float = 1.0
    """The factor that brings a day beyond the known levels to the nearest one, as the decoder saturates."""


@dataclass(frozen=True)
class Decoder:
    """The trained network, around the median vol of its training quotes."""

    network: Network
    weights: Floats32
    level: float

    def vols(self, inputs: Floats32, state: _State) -> Floats:
        factors = np.broadcast_to(state.factors.astype(np.float32), (len(inputs), len(state.factors)))
        outputs = self.network.predict(self.weights, np.column_stack([inputs, factors]))
        return _OUTPUT.vols(state.scale * self.level, outputs)


@dataclass(frozen=True)
class NowcastShape:
    """One day's vols: the decoder's, and what it misses."""

    decoder: Decoder
    state: _State
    venue: Venue
    date: dt.date
    spot: float
    carry: Carry
    residuals: Residuals | None = None

    def inputs(self, k: Floats, tau: Floats) -> Floats32:
        x = k + np.log(self.carry.forward(tau) / self.spot)
        return _inputs(self.venue, np.full(len(k), np.datetime64(self.date)), x, tau, self.decoder.level)

    def __call__(self, k: Floats, tau: Floats) -> Floats:
        vols = self.decoder.vols(self.inputs(k, tau), self.state)
        if self.residuals is None:
            return vols
        added = self.residuals.smoothed(
            wing(k, tau, self.decoder.level), np.log(tau), _RESIDUAL_WIDTHS, _RESIDUAL_PRIOR
        )
        return vols * np.exp(added)


@dataclass(frozen=True)
class FittedNowcast:
    """A decoder with the priors on its factors."""

    decoder: Decoder
    known_levels: tuple[float, float]
    usual: _Gaussian
    step: _Gaussian
    trained_until: dt.date
    is_classic: bool
    yesterday: Snapshot | None = None

    def following(self, history: History) -> "FittedNowcast":
        return replace(self, yesterday=history.previous(history.last + ONE_DAY))

    def calibrate(self, snapshot: Snapshot) -> Surface:
        prior, state, days = self.usual, _State(self.usual.centre), []
        if self.yesterday:
            before, missed = self._solve(self.yesterday, prior, state)
            state = before.state
            centre = self.usual.centre + _PERSISTENCE * (state.factors - self.usual.centre)
            prior = _Gaussian(centre, self.step.whitening)
            days.append(self._residuals(self.yesterday, missed, _YESTERDAYS_SHARE))
        shape, missed = self._solve(snapshot, prior, state)
        if not self.is_classic:
            wings, terms, values, weights = np.hstack([*days, self._residuals(snapshot, missed, 1)])
            shape = replace(shape, residuals=Residuals(wings, terms, values, weights, np.zeros(len(wings), np.int64)))
        misfits = _misfits(snapshot, missed)
        about = {
            "decoder": self.decoder.network.arch,
            "trained_until": self.trained_until,
            "factors": shape.state.factors.tolist(),
            "scale": shape.state.scale,
            "misfits": misfits,
        }
        named = first_few(misfits, 4)
        note = Note(f"Quotes that do not fit the day's factors: {named}.", "misfits", count=len(misfits))
        return Surface.of(
            snapshot,
            shape if self.is_classic else without_arbitrage(snapshot, shape, "nowcast"),
            about,
            [note] if misfits else [],
        )

    def _residuals(self, day: Snapshot, missed: Floats, share: float) -> tuple[Floats, Floats, Floats, Floats]:
        """The wings, terms, values and weights of what the decoder misses. Misfits have next to no weight."""
        k, tau, surprises = day.column("k"), day.column("tau"), np.abs(missed) / _log_noise(day)
        # Where most quotes miss, the decoder is at fault and not they.
        trust = 1 / (1 + (surprises / _MISFIT / max(float(np.median(surprises)), 1)) ** 6)
        return wing(k, tau, self.decoder.level), np.log(tau), missed, share * trust

    def _solve(self, day: Snapshot, prior: _Gaussian, last: _State) -> tuple[NowcastShape, Floats]:
        """The decoder's shape for the day, and by how much it misses each quote, in log vol."""
        decoder = self.decoder
        shape = NowcastShape(decoder, last, day.venue, day.date, day.spot, day.carry)
        inputs, vols = shape.inputs(day.column("k"), day.column("tau")), day.column("iv")
        # As a change since the last state: a few quotes show that far better than they show the level.
        above_usual = last.above_usual + float(np.median(np.log(vols / decoder.vols(inputs, last))))
        scale = math.exp(above_usual - np.clip(above_usual, *self.known_levels))
        observed = inputs, _OUTPUT.targets(scale * decoder.level, vols), _OUTPUT.scale / _log_noise(day)
        with fitting("nowcast", day):
            factors = decoder.network.kernel(1).solve_factors(
                decoder.weights, observed, (prior.centre, prior.whitening)
            )
        state = _State(factors, above_usual, scale)
        return replace(shape, state=state), np.log(vols / decoder.vols(inputs, state))


@dataclass(frozen=True)
class Nowcast(Model):
    """The nowcasting autoencoder: a decoder learned from history, whose factors are solved for on each day.

    It also reads the whole previous day. Unless it is `classic`, it passes through the mixture, and so is free of
    arbitrage.
    """

    name = "nowcast"
    caveat = "also reads the whole of the previous day"
    arch: str | None = None
    act: str = "tanh"
    factors: int = 15
    classic: bool = False
    """The nowcasting study's own setting: a 20x20 decoder, with nothing added to its output."""
    seed: int = 0
    threads: int = 1
    watch: Watch = UNWATCHED

    def checked(self) -> Self:
        parse_arch(DEFAULT_ARCH if self.arch is None else self.arch)
        within("factors", self.factors, 1, _MOST_FACTORS)
        return replace(self, act=one_of("act", self.act, ACTIVATIONS))

    @property
    def is_clocked(self) -> bool:
        return not self.classic

    def train(self, history: History) -> FittedNowcast:
        dates, total = days_to_learn_from(history, self.name), int(history.counts()["kept"].sum())
        chosen = np.random.default_rng(self.seed).choice(total, min(total, _MOST_QUOTES), replace=False)
        quotes = history.take(dates[0], dates[-1], np.sort(chosen))
        vols, day = quotes["iv"].to_numpy(), quotes["date"].rle_id().to_numpy()
        level, days = float(np.median(vols)), int(day[-1]) + 1
        inputs = _inputs(
            history.venue, quotes["date"].to_numpy(), spot_moneyness(quotes), quotes["tau"].to_numpy(), level
        )
        rows = Rows.of(np.column_stack([inputs, day]), _OUTPUT.targets(level, vols), (vols / level) ** 1.5)
        hidden = parse_arch(self.arch or (CLASSIC_ARCH if self.classic else DEFAULT_ARCH))
        network = Network(inputs.shape[1] + self.factors, hidden, self.act)
        optimiser = "adam" if self.classic else "soap"
        epochs = min(math.ceil(_SAMPLES_TO_SEE[optimiser] / len(vols)), 1000)
        schedule = Schedule(
            epochs, _BATCH, _RATE, 0.0, _DECAY, huber_threshold=0.1, seed=self.seed, optimiser=optimiser
        )

        def report(done: list[Epoch]) -> None:
            self.watch.report("Training the nowcast decoder", done[-1].number, epochs)

        coupled = replace(network, groups=days, factors=self.factors)
        [trained] = fit_networks(Problem(rows), coupled, [schedule], self.threads, report, self.watch).members
        found = trained[: days * self.factors].reshape(days, self.factors).astype(np.float64)
        decoder, centre = Decoder(network, trained[days * self.factors :], level), found.mean(axis=0)
        steps = found[1:] - centre - _PERSISTENCE * (found[:-1] - centre)
        above_usual = np.log(vols / decoder.vols(inputs, _State(centre)))
        levels = [np.median(part) for part in np.split(above_usual, np.flatnonzero(np.diff(day)) + 1)]
        low, high = np.quantile(levels, _KNOWN_DAYS)
        usual, step = _Gaussian.of(centre, found - centre), _Gaussian.of(centre, _STEP_SHARE * steps)
        return FittedNowcast(decoder, (low - _CALM_MARGIN, high), usual, step, dates[-1], self.classic)

    def save(self, fitted: FittedNowcast) -> FittedNowcast:
        return fitted


def _inputs(venue: Venue, dates: np.ndarray, x: Floats, tau: Floats, level: float) -> Floats32:
    return np.column_stack([network_inputs(x, tau, level), 5 * session_share(venue, dates, tau)]).astype(np.float32)


def _misfits(day: Snapshot, missed: Floats) -> list[str]:
    """The quotes that the decoder misses by far, the worst first."""
    surprises = np.abs(missed) / _log_noise(day)
    worst = day.quotes.with_columns(surprise=surprises).filter(surprises > _MISFIT).sort("surprise", descending=True)
    return [f"{expiry} {strike:g} {right}" for expiry, strike, right in worst["expiry", "strike", "right"].rows()]


def _log_noise(day: Snapshot) -> Floats:
    return np.hypot(_NOISE, day.column("noise") / day.column("iv"))
