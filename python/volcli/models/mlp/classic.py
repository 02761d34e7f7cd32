"""The classic recipe's inputs, from David Arias, "Deep learning the SPY volatility surface"."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.core.units import Floats
from volcli.features.chains import Contracts, days_of
from volcli.features.history import History
from volcli.features.shapes import chain_shapes
from volcli.market.venue import Dates
from volcli.models.grid import wing
from volcli.models.mlp.inputs import Columns, DayStates, Encoded, Scaler, first_outside
from volcli.models.mlp.recipe import GEOMETRIES, TrainSpec

CLASSIC_SERIES = (
    "vix", "vix3m", "yield_3m", "yield_2y", "yield_5y", "yield_10y", "yield_30y", "credit", "nfci", "funding",
)  # fmt: skip
_LEAST_VOL = 0.01


@dataclass(frozen=True)
class Classic:
    """The classic recipe: the network predicts the vol itself."""

    geometry: int
    """The number of inputs that describe the contract."""
    state: str
    """The source of the day's state: `none`, `market`, or `chain` for a user without market series."""
    added_series: list[str]
    scaler: Scaler
    mean_vol: float

    @classmethod
    def choose(cls, history: History, dates: pl.Series, spec: TrainSpec) -> "Classic":
        """What to read, given the training `dates`. It is not fitted yet."""
        has_market = spec.anchor == "vix" or (
            spec.anchor == "auto" and not history.market.begun_by(dates[0]).isdisjoint(CLASSIC_SERIES)
        )
        source = "market" if has_market else "chain"
        state = "none" if spec.features in GEOMETRIES else source
        return cls(GEOMETRIES.get(spec.features or "", 9), state, list(spec.series), Scaler({}), 0.0)

    def fit(self, history: History, quotes: pl.DataFrame) -> "Classic":
        contracts, state = Contracts.of(quotes), self.states(history, days_of(quotes)).state
        day = contracts.for_each(contracts.day)
        columns = self._contract(contracts) | {name: values[day] for name, values in state.items()}
        return replace(self, scaler=Scaler.of(columns), mean_vol=float(quotes["iv"].to_numpy().mean()))

    @property
    def required(self) -> list[str]:
        return [*(CLASSIC_SERIES if self.state == "market" else ()), *self.added_series]

    @property
    def optional(self) -> list[str]:
        return []

    @property
    def reads(self) -> str:
        return {
            "none": "the contract alone",
            "market": f"the contract and {13 + len(self.added_series)} daily market series",
            "chain": "the contract, the spot's moves and the previous day's chain, in place of market series",
        }[self.state]

    def states(self, history: History, days: pl.DataFrame, threads: int = 1) -> DayStates:
        dates = days["date"].to_numpy()
        return DayStates(history.venue, dates, self._state(history, dates))

    def encode(self, days: DayStates, contracts: Contracts, threads: int = 1) -> Encoded:
        day = contracts.for_each(contracts.day)
        contract, state = self._contract(contracts), self.scaler.filled(days.state)
        inputs = self.scaler.standardised(contract | {name: values[day] for name, values in state.items()})
        is_strange = np.any(list(self.scaler.outside(contract).values()), axis=0)
        outside = first_outside(is_strange, self.scaler.outside(state), contracts)
        wings = wing(contract["x"], contract["tau"])
        uncertainty = np.column_stack([wings, wings**2, np.log(contract["tau"])]).astype(np.float32)
        return Encoded(inputs, np.full(len(day), self.mean_vol), uncertainty, outside)

    def targets(self, anchor: Floats, vols: Floats) -> Floats:
        return vols - anchor

    def vols(self, anchor: Floats, outputs: Floats) -> Floats:
        return np.maximum(anchor + outputs, _LEAST_VOL)

    def sensitivity(self, anchor: Floats) -> Floats:
        return np.ones_like(anchor)

    def _contract(self, contracts: Contracts) -> Columns:
        x, tau = contracts.moneyness(), contracts.for_each(contracts.taus)
        root = np.sqrt(tau)
        names = ("x", "tau", "x^2", "tau^2", "x tau", "x / sqrt(tau)", "1 / sqrt(tau)", "x^2 / tau", "x / tau")
        values = (x, tau, x * x, tau * tau, x * tau, x / root, 1 / root, x * x / tau, x / tau)
        return dict(list(zip(names, values, strict=True))[: self.geometry])

    def _state(self, history: History, dates: Dates) -> Columns:
        if self.state == "none":
            return {}
        history.market.require(dates, self.required)
        moves, state = history.moves(dates), {name: history.market.on(name, dates) for name in self.required}
        state["realized"] = moves["realized"]
        if self.state == "market":
            return state | {
                "vix3m": state["vix3m"] / state["vix"],
                "slope_10y_2y": state["yield_10y"] - state["yield_2y"],
                "slope_10y_3m": state["yield_10y"] - state["yield_3m"],
            }
        shapes = chain_shapes(history, moves["previous"])
        term = shapes["atm_90"] / shapes["atm_30"]
        return state | {"move": moves["move"], "atm_30": shapes["atm_30"], "skew": shapes["skew"], "term": term}
