"""The anchored recipe: the network predicts the log of a vol over its anchor, from inputs free of level."""

import datetime as dt
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.core.units import DAYS_PER_YEAR, Floats
from volcli.features.history import Past
from volcli.market.pricing import Options
from volcli.market.quotes import SPOT_MONEYNESS, values_of
from volcli.models.coordinates import LogRatio, wing
from volcli.models.mlp.anchors import SHAPING, Anchors, level_curve
from volcli.models.mlp.baseline import baseline, fit_baseline
from volcli.models.mlp.history import DAYS_REMEMBERED, Places, recall
from volcli.models.mlp.inputs import Columns, Encoded, Seen, day_index, first_outside
from volcli.models.mlp.spec import TrainSpec

_IN_THE_HISTORY = ("realized", "skew", "vvix", "near", "far")
"""Slow state that earlier days' residuals already carry, and that would only let the network tell days apart."""
_OUTPUT = LogRatio(0.06)


@dataclass(frozen=True)
class _Placed:
    """Points with everything but their history."""

    places: Places
    state: Columns
    anchor: Floats
    outside: pl.Series


@dataclass(frozen=True)
class Anchored:
    anchors: Anchors
    with_history: bool
    seen: Seen
    coefficients: list[float]

    @classmethod
    def fit(cls, past: Past, quotes: pl.DataFrame, spec: TrainSpec, anchors: Anchors) -> "Anchored":
        dates, day = day_index(quotes)
        state = _state(anchors, past, dates)
        if np.isnan(state["level"]).all():
            state["level"] = np.full(len(dates), np.log(np.median(quotes["iv"].to_numpy())))
        seen = Seen.of(state)
        state = seen.filled(state)
        level = level_curve(state, day, quotes["tau"].to_numpy())
        contract = _contract(past, quotes, level)
        seen = Seen(seen.figures | Seen.of(contract).figures)
        recipe = cls(anchors, spec.features == "history", seen, [])
        coefficients = fit_baseline(contract, recipe._shaping(state, day), np.log(quotes["iv"].to_numpy() / level))
        return replace(recipe, coefficients=coefficients)

    @property
    def required(self) -> list[str]:
        return self.anchors.required

    @property
    def reads(self) -> str:
        history = f" and the {DAYS_REMEMBERED} previous days' quotes, never the day's own" if self.with_history else ""
        return f"the contract, the spot, {self.anchors}{history}"

    def encode(self, past: Past, points: pl.DataFrame) -> Encoded:
        placed = self._place(past, points)
        day, contract, anchor = placed.places.day, placed.places.contract, placed.anchor
        state = {
            name: values[day]
            for name, values in placed.state.items()
            if not (self.with_history and name in _IN_THE_HISTORY)
        }
        extras = []
        doubts = [contract["wing"], contract["wing"] ** 2, contract["log tau"], state["level"]]
        doubts += [np.abs(state[name]) for name in ("move", "level change") if name in state]
        if self.with_history:
            expected, steps = self._recall(past, placed.places)
            weight = steps.pop("history weight")
            anchor = anchor * np.exp(expected)
            extras = [*((step / _OUTPUT.scale).clip(-4, 4) for step in steps.values()), weight / 2]
            doubts += [weight, np.minimum(sum(np.abs(step) for step in steps.values()), 0.5)]
        inputs = self.seen.standardised(contract | state, [*extras, _cheapness(points, anchor)])
        return Encoded(inputs, anchor, np.column_stack(doubts).astype(np.float32), placed.outside)

    def targets(self, anchor: Floats, vols: Floats) -> Floats:
        return _OUTPUT.targets(anchor, vols)

    def vols(self, anchor: Floats, outputs: Floats) -> Floats:
        return _OUTPUT.vols(anchor, outputs)

    def sensitivity(self, anchor: Floats) -> Floats:
        return _OUTPUT.scale * anchor

    def _place(self, past: Past, points: pl.DataFrame, *, settled: bool = False) -> _Placed:
        dates, day = day_index(points)
        known = _state(self.anchors, past, dates, settled=settled)
        state = self.seen.filled(known)
        level = level_curve(state, day, points["tau"].to_numpy())
        contract = _contract(past, points, level)
        beyond = self.seen.outside({name: values for name, values in state.items() if "sessions" not in name})
        # The training mean stands in for a missing input, which must not pass unnoticed.
        strange = {"previous day": np.isnan(known["level"])} | {
            name: flags | np.isnan(known[name]) for name, flags in beyond.items()
        }
        outside = first_outside(self.seen.outside({name: contract[name] for name in ("wing", "log tau")}), strange, day)
        # The anchor follows the market anywhere. What was learned is held at the edge of what was seen.
        state, contract = self.seen.held(state), self.seen.held(contract)
        anchor = level * np.exp(baseline(self.coefficients, contract, self._shaping(state, day)))
        return _Placed(Places(dates.to_numpy(), day, contract), state, anchor, outside)

    def _shaping(self, state: Columns, day: np.ndarray) -> list[Floats]:
        names = [name for name in SHAPING if name in state and (name != "move" or self.anchors.source == "chain")]
        scales = {"move": 0.1}
        return [((state[name] - self.seen.figures[name][1]) * scales.get(name, 1))[day] for name in names]

    def _recall(self, past: Past, points: Places) -> tuple[Floats, Columns]:
        first, last = points.dates[0].item(), points.dates[-1].item()
        quotes = past.quotes(past.days_before(first, DAYS_REMEMBERED), last - dt.timedelta(days=1))
        quotes = quotes.filter(past.has_series(quotes["date"], self.required))
        if quotes.is_empty():
            nowhere = Places(
                points.dates[:0], points.day[:0], {name: values[:0] for name, values in points.contract.items()}
            )
            return recall(nowhere, np.empty(0), points)
        earlier = self._place(past, quotes, settled=True)
        return recall(earlier.places, np.log(quotes["iv"].to_numpy() / earlier.anchor), points)


def _state(anchors: Anchors, past: Past, dates: pl.Series, *, settled: bool = False) -> Columns:
    """With the weekends that the 9-day and 30-day levels span, which move them through the week."""
    spans = {f"sessions in {days} days": np.full(len(dates), days / DAYS_PER_YEAR) for days in (9, 30)}
    return anchors.state(past, dates, settled=settled) | {
        name: past.session_share(dates.to_numpy(), tau) for name, tau in spans.items()
    }


def _cheapness(points: pl.DataFrame, anchor: Floats) -> Floats:
    """The log price at the anchor's vol. Near the smallest tick, quotes stick and their vols climb."""
    strike, spot = points["strike"].to_numpy(), points["spot"].to_numpy()
    prices = Options(strike, strike > spot, points["tau"].to_numpy(), spot).prices(anchor)
    return np.log(prices.clip(0.007, 3)) / 1.5


def _contract(past: Past, points: pl.DataFrame, level: Floats) -> Columns:
    x, tau = values_of(points, SPOT_MONEYNESS), points["tau"].to_numpy()
    return {
        "deviations": x / (level * np.sqrt(tau)),
        "wing": wing(x, tau, level),
        "x": x,
        "log tau": np.log(tau),
        "sessions": past.session_share(points["date"].to_numpy(), tau),
    }
