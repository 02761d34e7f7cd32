"""The nowcasting autoencoder, after Chataigner, Crepey and Pu, "Nowcasting Networks" (2020).

A decoder maps a contract and a day's factors to a vol. In training, each day's factors are free
parameters. A new day's are solved for, with the decoder frozen and a prior from the day before.
What the decoder misses is persistent, so it is smoothed and added back.
"""

import datetime as dt
import math
from dataclasses import dataclass, field, replace

import numpy as np

from volcli.core.memo import Memo
from volcli.core.units import Floats, Floats32
from volcli.core.watch import Watch
from volcli.features.history import Past
from volcli.features.state import LONGEST_MEMORY
from volcli.market.quotes import SPOT_MONEYNESS, values_of
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Fit, Surface
from volcli.models.coordinates import LogRatio, network_inputs, wing
from volcli.models.fitting import Epoch, Problem, Rows, fit_networks
from volcli.models.grid import SURFACE
from volcli.models.interface import History, ModelOptions, fitting
from volcli.models.network import Network, Schedule, parse_arch

DEFAULT_ARCH, CLASSIC_ARCH, DEFAULT_FACTORS = "48x48", "20x20", 15
_MOST_QUOTES = 250_000
_SAMPLES_TO_SEE, _BATCH = 16_000_000, 1024
_RATE, _DECAY = 0.01, 0.02
_OUTPUT = LogRatio(0.3)
_PERSISTENCE = 0.98
_STEP_SHARE = 0.7
"""Of the trained factors' daily changes, the share that is the market and not the fit's own noise."""
_NOISE = 0.02
"""The decoder's own error in log vol, which adds to a quote's noise."""
_MISFIT = 4.0
_KNOWN_DAYS = (0.02, 0.95)
"""The quantiles of the training days' levels between which the decoder is trusted."""
_CALM_MARGIN = 0.5
"""In log vol. Calm days differ in shape, not only in level, and the decoder follows them well beyond its range."""
_LEFTOVER_WIDTHS, _LEFTOVER_PRIOR, _YESTERDAYS_SHARE = (0.07, 0.12), 0.15, 0.4


@dataclass(frozen=True)
class _Gaussian:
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
    factors: Floats
    above_usual: float = 0.0
    """The day's median log vol over the usual day's."""
    scale: float = 1.0
    """The decoder saturates, so a day beyond the levels that it knows is scaled to the nearest one."""


@dataclass(frozen=True)
class Nowcast:
    past: Past
    decoder: Network
    weights: Floats32
    level: float
    known_levels: tuple[float, float]
    usual: _Gaussian
    step: _Gaussian
    trained_until: dt.date
    is_classic: bool
    _blocks: Memo[dict[dt.date, Snapshot]] = field(default_factory=lambda: Memo(2))

    @classmethod
    def train(cls, history: History, options: ModelOptions, threads: int, watch: Watch) -> "Nowcast":
        dates, past, generator = history.dates("nowcast"), Past(history.dataset), np.random.default_rng(options.seed)
        total = int(history.dataset.counts(dates[0], dates[-1])["kept"].sum())
        quotes = past.take(
            dates[0], dates[-1], np.sort(generator.choice(total, min(total, _MOST_QUOTES), replace=False))
        )
        vols, day = quotes["iv"].to_numpy(), quotes["date"].rle_id().to_numpy()
        level, factors, days = float(np.median(vols)), options.factors or DEFAULT_FACTORS, int(day[-1]) + 1
        inputs = _inputs(
            past, quotes["date"].to_numpy(), values_of(quotes, SPOT_MONEYNESS), quotes["tau"].to_numpy(), level
        )
        rows = Rows.of(np.column_stack([inputs, day]), _OUTPUT.targets(level, vols), (vols / level) ** 1.5)
        decoder = Network(
            inputs.shape[1] + factors,
            parse_arch(options.arch or (CLASSIC_ARCH if options.classic else DEFAULT_ARCH)),
            options.act or "tanh",
        )
        coupled = replace(decoder, groups=days, factors=factors)
        epochs = min(math.ceil(_SAMPLES_TO_SEE / len(vols)), 1000)
        schedule = Schedule(epochs, _BATCH, _RATE, 0.0, _DECAY, huber_threshold=0.1, seed=options.seed)

        def report(done: list[Epoch]) -> None:
            watch.report("Training the nowcast decoder", done[-1].number, epochs)

        [trained] = fit_networks(Problem(rows), coupled, [schedule], threads, report, watch).members
        found = trained[: days * factors].reshape(days, factors).astype(np.float64)
        centre = found.mean(axis=0)
        steps = found[1:] - centre - _PERSISTENCE * (found[:-1] - centre)
        usual, step = _Gaussian.of(centre, found - centre), _Gaussian.of(centre, _STEP_SHARE * steps)
        weights = trained[days * factors :]
        above_usual = np.log(vols / _OUTPUT.vols(level, _outputs(decoder, weights, inputs, centre)))
        levels = [np.median(part) for part in np.split(above_usual, np.flatnonzero(np.diff(day)) + 1)]
        low, high = np.quantile(levels, _KNOWN_DAYS)
        return cls(
            past=past,
            decoder=decoder,
            weights=weights,
            level=level,
            known_levels=(low - _CALM_MARGIN, high),
            usual=usual,
            step=step,
            trained_until=dates[-1],
            is_classic=options.classic,
        )

    def calibrate(self, day: Snapshot) -> Surface:
        prior, before, leftovers = self.usual, self.past.days_before(day.date, 1), np.zeros((2, 1, *SURFACE.shape))
        state = _State(self.usual.centre)
        if dt.timedelta(0) < day.date - before <= LONGEST_MEMORY:
            yesterday = self._stored_day(before)
            state, missed = self._solve(yesterday, self.usual, state)
            centre = self.usual.centre + _PERSISTENCE * (state.factors - self.usual.centre)
            prior = _Gaussian(centre, self.step.whitening)
            leftovers += _YESTERDAYS_SHARE * self._leftovers(yesterday, missed)
        state, missed = self._solve(day, prior, state)
        total, weight = SURFACE.smoothed(leftovers + self._leftovers(day, missed), *_LEFTOVER_WIDTHS)
        correction = total / (weight + _LEFTOVER_PRIOR) * (not self.is_classic)

        def iv(k: Floats, tau: Floats) -> Floats:
            added = SURFACE.reader(wing(k, tau, self.level), np.log(tau))(correction)
            return self._decoded(state, self._inputs(day, k, tau)) * np.exp(added)

        misfits = _misfits(day, missed)
        about = {
            "decoder": self.decoder.arch,
            "trained_until": self.trained_until,
            "factors": state.factors.tolist(),
            "scale": state.scale,
            "misfits": misfits,
        }
        named = ", ".join(misfits[:4]) + f" and {len(misfits) - 4} more" * (len(misfits) > 4)
        return Fit(iv, about, [f"Quotes that do not fit the day's factors: {named}."] if misfits else [])

    def _stored_day(self, date: dt.date) -> Snapshot:
        """Read with the rest of its month, as one read costs more than a fit, and days are often fitted in a row."""
        opening = date.replace(day=1)
        blocks = self.past.blocks(opening, opening + dt.timedelta(days=30))
        block = next((first, last) for first, last in blocks if date <= last)
        return self._blocks.get(block, lambda: {day.date: day for day in self.past.dataset.snapshots(*block)})[date]

    def _decoded(self, state: _State, inputs: Floats32) -> Floats:
        return _OUTPUT.vols(state.scale * self.level, _outputs(self.decoder, self.weights, inputs, state.factors))

    def _leftovers(self, day: Snapshot, missed: Floats) -> Floats:
        """On the grid: the weighted sums of what the decoder misses, and the weights. Misfits have next to none."""
        k, tau, surprises = day.column("k"), day.column("tau"), np.abs(missed) / _log_noise(day)
        # Where most quotes miss, the decoder is at fault and not they.
        trust = 1 / (1 + (surprises / _MISFIT / max(float(np.median(surprises)), 1)) ** 6)
        return SURFACE.binned(wing(k, tau, self.level), np.log(tau), missed, trust)

    def _solve(self, day: Snapshot, prior: _Gaussian, last: _State) -> tuple[_State, Floats]:
        """The day's state, and by how much the decoder then misses each quote, in log vol."""
        inputs, vols = self._inputs(day, day.column("k"), day.column("tau")), day.column("iv")
        # As a change since the last state: a few quotes show that far better than they show the level.
        above_usual = last.above_usual + float(np.median(np.log(vols / self._decoded(last, inputs))))
        scale = math.exp(above_usual - np.clip(above_usual, *self.known_levels))
        observed = inputs, _OUTPUT.targets(scale * self.level, vols), _OUTPUT.scale / _log_noise(day)
        with fitting("nowcast", day):
            factors = self.decoder.kernel(1).solve_factors(self.weights, observed, (prior.centre, prior.whitening))
        state = _State(factors, above_usual, scale)
        return state, np.log(vols / self._decoded(state, inputs))

    def _inputs(self, day: Snapshot, k: Floats, tau: Floats) -> Floats32:
        dates = np.full(len(k), np.datetime64(day.date))
        return _inputs(self.past, dates, k + np.log(day.carry.forward(tau) / day.spot), tau, self.level)


def _inputs(past: Past, dates: np.ndarray, x: Floats, tau: Floats, level: float) -> Floats32:
    return np.column_stack([network_inputs(x, tau, level), 5 * past.session_share(dates, tau)]).astype(np.float32)


def _outputs(decoder: Network, weights: Floats32, inputs: Floats32, factors: Floats) -> Floats32:
    rows = np.column_stack([inputs, np.broadcast_to(factors.astype(np.float32), (len(inputs), len(factors)))])
    return decoder.predict(weights, rows)


def _misfits(day: Snapshot, missed: Floats) -> list[str]:
    """The worst first."""
    surprises = np.abs(missed) / _log_noise(day)
    worst = day.quotes.with_columns(surprise=surprises).filter(surprises > _MISFIT).sort("surprise", descending=True)
    return [f"{expiry} {strike:g} {right}" for expiry, strike, right in worst["expiry", "strike", "right"].rows()]


def _log_noise(day: Snapshot) -> Floats:
    return np.hypot(_NOISE, day.column("noise") / day.column("iv"))
