"""The anchored recipe: the network predicts the log of a vol over its anchor, from inputs free of level.

The anchor is built in three steps: a level curve from VIX or the previous day's chain; a robust linear smile around
it, which keeps the residuals small and extrapolates gently; and earlier days' residuals, smoothed over the surface.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.machine import simd_level
from volcli.core.units import DAYS_PER_YEAR, Floats, Floats32, Ints
from volcli.features.chains import Chains, Contracts, days_of
from volcli.features.history import LONGEST_MEMORY, History
from volcli.market.pricing import cent_of
from volcli.market.venue import Dates, Venue
from volcli.models.grid import session_share
from volcli.models.mlp.inputs import Columns, DayStates, Encoded, Scaler, first_outside
from volcli.models.mlp.market_state import MarketState
from volcli.models.mlp.recipe import TrainSpec
from volcli.models.network import LogRatio, thinning

_STRETCHES = {"near": (30, 9, 0.0, 1.1), "term": (30, 93, 0.0, 1.0), "far": (93, 182, 0.0, 1.4)}
"""The days that each log ratio of the level curve runs from and to, and how far it is followed."""
_SHAPING = ("level", "term", "skew", "vvix", "move")
"""The state that bends the baseline smile."""
_RIDGE, _HUBER, _MOST_ROWS = 1e-5, 0.08, 25_000
_DAYS_REMEMBERED = 10
_IN_THE_HISTORY = ("realized", "skew", "vvix", "near", "far")
"""Slow state that earlier days' residuals already carry, and that would only let the network tell days apart."""
_OUTPUT = LogRatio(0.06)


class OverAnAnchor:
    """The output of a recipe whose network gives the log of a vol over its anchor."""

    def targets(self, anchor: Floats, vols: Floats) -> Floats:
        return _OUTPUT.targets(anchor, vols)

    def vols(self, anchor: Floats, outputs: Floats) -> Floats:
        return _OUTPUT.vols(anchor, outputs)

    def sensitivity(self, anchor: Floats) -> Floats:
        return _OUTPUT.scale * anchor


@dataclass(frozen=True)
class AnchoredDays(DayStates):
    """The state of days for this recipe."""

    residuals: _core.Residuals | None = None
    """Earlier days' quotes against their baselines."""
    remembered: tuple[Ints, Ints] | None = None
    """For each date, the first of those days that it reads, and the one after the last."""


@dataclass(frozen=True)
class Anchored(OverAnAnchor):
    """The anchored recipe, fitted to training quotes."""

    market: MarketState
    with_history: bool
    scaler: Scaler
    coefficients: list[float]
    """The baseline smile's: each bend's for each of the `_factors`, and then those of the `_shifts`."""
    with_ticks: bool = False
    """Whether the network also reads `tick_lift` and the side of the spot, which runs of format 1 do not."""

    @classmethod
    def fit(cls, history: History, quotes: pl.DataFrame, spec: TrainSpec, market: MarketState) -> "Anchored":
        dates, contracts, vols = days_of(quotes)["date"].to_numpy(), Contracts.of(quotes), quotes["iv"].to_numpy()
        state = market.on(history, dates)
        if np.isnan(state["level"]).all():
            state["level"] = np.full(len(dates), np.log(np.median(vols)))
        scaler = Scaler.of(state)
        state = scaler.filled(state)
        levels = contracts.for_each(_log_levels(state, contracts.day, contracts.taus))
        contract = _contract(history.venue, dates, contracts, levels)
        scaler = Scaler(scaler.figures | Scaler.of(contract).figures)
        recipe = cls(market, spec.features == "history", scaler, [], with_ticks=True)
        rows = thinning(len(vols), _MOST_ROWS)
        shaping = recipe._shaping(state, contracts.for_each(contracts.day)[rows])
        term, bends = contract["log tau"][rows], _core.smile_bends(contract["wing"][rows].copy(), simd_level())
        bends = np.ascontiguousarray(bends.reshape(len(term), -1).T)
        design = [factor * bends for factor in _factors(term, shaping)]
        design.append(np.array(_shifts(term, contract["sessions"][rows], shaping)))
        return replace(recipe, coefficients=_robust_fit(np.vstack(design), np.log(vols[rows]) - levels[rows]))

    @property
    def required(self) -> list[str]:
        return self.market.required

    @property
    def optional(self) -> list[str]:
        return self.market.optional

    @property
    def reads(self) -> str:
        earlier = f" and the {_DAYS_REMEMBERED} previous days' quotes, never the day's own" if self.with_history else ""
        return f"the contract, the spot, {self.market}{earlier}"

    def states(
        self, history: History, days: pl.DataFrame, threads: int = 1, chains: Chains | None = None
    ) -> AnchoredDays:
        dates = days["date"].to_numpy()
        if not self.with_history:
            return AnchoredDays(history.venue, dates, self.market.on(history, dates))
        chains = chains or Chains.before(history, dates[0].item(), dates[-1].item(), threads)
        earlier, residuals = self._residuals(history, chains, dates, threads)
        ends = np.searchsorted(earlier, dates)
        firsts = np.maximum(ends - _DAYS_REMEMBERED, np.searchsorted(earlier, dates - np.timedelta64(LONGEST_MEMORY)))
        return AnchoredDays(history.venue, dates, self.market.on(history, dates), residuals, (firsts, ends))

    def place(self, days: AnchoredDays, contracts: Contracts, threads: int) -> tuple[Floats32, pl.Series]:
        """A row of the core's `PLACED` for each contract, and what about it lies outside the training data."""
        day, history = contracts.day, None
        if days.residuals and days.remembered:
            history = days.residuals, {"first": days.remembered[0][day], "end": days.remembered[1][day]}
        asked = contracts.runs, contracts.taus, cent_of(days.venue)
        placed = self._baselines(days, day, contracts.taus).place(asked, history, simd_level(), threads)
        placed = placed.reshape(len(contracts.strikes), -1)
        market = {name: one for name, one in days.state.items() if "sessions" not in name and name != "share stale"}
        # The training mean stands in for a missing input, which must not pass unnoticed.
        strange = {"previous day": np.isnan(days.state["level"])}
        strange |= {name: flags | np.isnan(market[name]) for name, flags in self.scaler.outside(market).items()}
        far_out = self.scaler.outside({"wing": columns_of(placed)["wing"], "log tau": np.log(contracts.taus)})
        return placed, first_outside(far_out["wing"] | contracts.for_each(far_out["log tau"]), strange, contracts)

    def daily_inputs(self, days: DayStates) -> Columns:
        """The state that the network reads. The anchor follows the market anywhere, but this is held within range."""
        state = self.scaler.held(self.scaler.filled(days.state))
        return {name: values for name, values in state.items() if not (self.with_history and name in _IN_THE_HISTORY)}

    def encode(self, days: DayStates, contracts: Contracts, threads: int = 1) -> Encoded:
        assert isinstance(days, AnchoredDays)
        (rows, outside), day = self.place(days, contracts, threads), contracts.for_each(contracts.day)
        levels = contracts.for_each(_log_levels(self.scaler.filled(days.state), contracts.day, contracts.taus))
        placed, contract = columns_of(rows), self.scaler.held(_contract(days.venue, days.dates, contracts, levels))
        state, scaled = {name: values[day] for name, values in self.daily_inputs(days).items()}, []
        uncertainty = [contract["wing"], contract["wing"] ** 2, contract["log tau"], state["level"]]
        uncertainty += [np.abs(state[name]) for name in ("move", "level change") if name in state]
        if self.with_history:
            steps = [values for name, values in placed.items() if name.startswith("smoother")]
            scaled = [*((step / _OUTPUT.scale).clip(-4, 4) for step in steps), np.log(placed["support"]) / 2]
            uncertainty += [np.log(placed["support"]), np.minimum(np.abs(steps).sum(axis=0), 0.5)]
        scaled.append(placed["cheapness"])
        if self.with_ticks:
            # Where a vendor's forward is off, its puts' and calls' vols do not meet.
            scaled += [placed["tick_lift"], np.sign(contract["x"]) / 2]
        inputs = self.scaler.standardised(contract | state, scaled)
        anchor = np.exp(placed["log_vol"].astype(np.float64))
        return Encoded(inputs, anchor, np.column_stack(uncertainty).astype(np.float32), outside)

    def _baselines(self, days: DayStates, day: Ints, taus: Floats) -> _core.Baselines:
        """The baseline smiles of terms on the days of these numbers."""
        state = self.scaler.filled(days.state)
        levels, shaping = _log_levels(state, day, taus), self._shaping(self.scaler.held(state), day)
        terms = {"log tau": np.log(taus), "sessions": session_share(days.venue, days.dates[day], taus)}
        term, sessions = self.scaler.held(terms).values()
        factors, shifts = _factors(term, shaping), _shifts(term, sessions, shaping)
        by_factor = np.reshape(self.coefficients[: -len(shifts)], (len(factors), -1))
        # Summed term by term: a matrix product could round a smile differently in different company.
        bends = np.zeros((len(taus), by_factor.shape[1]))
        for factor, coefficients in zip(factors, by_factor, strict=True):
            bends += factor[:, None] * coefficients
        bends[:, 0] += levels
        for shift, coefficient in zip(shifts, self.coefficients[-len(shifts) :], strict=True):
            bends[:, 0] += coefficient * shift
        table = {"deviation": np.exp(levels) * np.sqrt(taus), "term": term}
        return _core.Baselines(table, bends, self.scaler.range("wing"))

    def _shaping(self, state: Columns, day: Ints) -> list[Floats]:
        names = [name for name in _SHAPING if name in state and (name != "move" or self.market.source == "chain")]
        scales = {"move": 0.1}
        return [((state[name] - self.scaler.figures[name][1]) * scales.get(name, 1))[day] for name in names]

    def _residuals(self, history: History, chains: Chains, dates: Dates, threads: int) -> tuple[Dates, _core.Residuals]:
        """The days before the dates that any of them remembers, and their quotes against their baselines."""
        quoted = chains.quoted["date"].to_numpy()
        earlier = np.unique(quoted[(quoted < dates[-1]) & (quoted <= np.datetime64(history.last))])
        earlier = earlier[history.market.cover(earlier, self.required)]
        earlier = earlier[max(np.searchsorted(earlier, dates[0]) - _DAYS_REMEMBERED, 0) :]
        spans = {"first": np.searchsorted(quoted, earlier), "end": np.searchsorted(quoted, earlier, "right")}
        baselines = _core.Baselines(dict.fromkeys(("deviation", "term"), np.zeros(0)), np.zeros((0, 0)), (0, 0))
        if len(earlier):
            settled = DayStates(history.venue, earlier, self.market.on(history, earlier, settled=True))
            day = np.repeat(np.arange(len(earlier)), spans["end"] - spans["first"])
            baselines = self._baselines(settled, day, chains.quoted["tau"].to_numpy()[np.isin(quoted, earlier)])
        return earlier, baselines.residuals(chains.smiles, spans, simd_level(), threads)


def columns_of(placed: Floats32) -> dict[str, np.ndarray]:
    """The columns of contracts on their anchor, by name."""
    return dict(zip(_core.Baselines.PLACED, placed.T, strict=True))


def _log_levels(state: Columns, day: Ints, taus: Floats) -> Floats:
    """The log of the level's vol at each term, which is linear in the root of time between the published terms."""
    root, log_vol = np.sqrt(taus * DAYS_PER_YEAR), state["level"][day]
    for name, (start, end, low, high) in _STRETCHES.items():
        if name in state:
            if name == "term":
                low, high = (low if "near" in state else -0.5), (high if "far" in state else 1.5)
            log_vol = log_vol + state[name][day] * ((root - start**0.5) / (end**0.5 - start**0.5)).clip(low, high)
    return log_vol


def _contract(venue: Venue, dates: Dates, contracts: Contracts, log_levels: Floats) -> Columns:
    """The inputs that describe each contract."""
    x, taus = contracts.moneyness(), contracts.taus
    deviations = x / (np.exp(log_levels) * contracts.for_each(np.sqrt(taus)))
    return {
        "deviations": deviations,
        "wing": np.arcsinh(deviations),
        "x": x,
        "log tau": contracts.for_each(np.log(taus)),
        "sessions": contracts.for_each(session_share(venue, dates[contracts.day], taus)),
    }


def _factors(term: Floats, shaping: list[Floats]) -> list[Floats]:
    """What each of the baseline smile's bends is multiplied by."""
    return [np.ones_like(term), term, term * term, *shaping]


def _shifts(term: Floats, sessions: Floats, shaping: list[Floats]) -> list[Floats]:
    """The regressors that move a whole baseline smile."""
    return [sessions, *(factor * term for factor in shaping)]


def _robust_fit(design: Floats, targets: Floats) -> list[float]:
    """The coefficients of the design's rows, by Huber's reweighted least squares."""
    # A short history cannot pin down how the state bends the smile, so the penalty does not fade with it.
    penalty = max(_RIDGE * len(targets), 0.3) * np.eye(len(design))
    # Only a matrix times itself does BLAS round alike on any number of threads, and training magnifies a last bit.
    rows = np.vstack([design, targets])
    products = rows @ rows.T

    def solved(sums: Floats) -> np.ndarray:
        return np.linalg.solve(sums[:-1, :-1] + penalty, sums[-1, :-1])

    coefficients = solved(products)
    for _ in range(2):
        misses = np.abs(np.einsum("i,ij", coefficients, design) - targets)
        # Few rows lose any weight, so only their loss is taken off the sums.
        far = np.flatnonzero(misses > _HUBER)
        lost = rows[:, far] * np.sqrt(1 - _HUBER / misses[far])
        coefficients = solved(products - lost @ lost.T)
    return coefficients.tolist()
