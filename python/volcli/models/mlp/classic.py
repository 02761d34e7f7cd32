"""The classic recipe's inputs, from David Arias, "Deep learning the SPY volatility surface"."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.core.units import Floats
from volcli.features.history import History
from volcli.features.shapes import chain_shapes
from volcli.models.grid import spot_moneyness, wing
from volcli.models.mlp.recipe import (
    GEOMETRIES,
    Columns,
    DayStates,
    Encoded,
    Scaler,
    TrainSpec,
    as_columns,
    day_index,
    first_outside,
)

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
            spec.anchor == "auto" and not history.series_begun_by(dates[0]).isdisjoint(CLASSIC_SERIES)
        )
        state = "none" if spec.features in GEOMETRIES else "market" if has_market else "chain"
        return cls(GEOMETRIES.get(spec.features or "", 9), state, list(spec.series), Scaler({}), 0.0)

    def fit(self, history: History, quotes: pl.DataFrame) -> "Classic":
        days, day = day_index(quotes)
        dates = days["date"]
        columns = self._contract(quotes) | {name: values[day] for name, values in self._state(history, dates).items()}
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

    def states(self, history: History, days: pl.DataFrame) -> DayStates:
        return DayStates(history.venue, days["date"].to_numpy(), self._state(history, days["date"]))

    def encode(self, days: DayStates, points: pl.DataFrame) -> Encoded:
        _, day = day_index(points)
        contract, state = self._contract(points), self.scaler.filled(days.state)
        inputs = self.scaler.standardised(contract | {name: values[day] for name, values in state.items()})
        outside = first_outside(self.scaler.outside(contract), self.scaler.outside(state), day)
        wings = wing(contract["x"], contract["tau"])
        uncertainty = np.column_stack([wings, wings**2, np.log(contract["tau"])]).astype(np.float32)
        return Encoded(inputs, np.full(len(points), self.mean_vol), uncertainty, outside)

    def targets(self, anchor: Floats, vols: Floats) -> Floats:
        return vols - anchor

    def vols(self, anchor: Floats, outputs: Floats) -> Floats:
        return np.maximum(anchor + outputs, _LEAST_VOL)

    def sensitivity(self, anchor: Floats) -> Floats:
        return np.ones_like(anchor)

    def _contract(self, points: pl.DataFrame) -> Columns:
        x, tau = spot_moneyness(points), points["tau"].to_numpy()
        root = np.sqrt(tau)
        names = ("x", "tau", "x^2", "tau^2", "x tau", "x / sqrt(tau)", "1 / sqrt(tau)", "x^2 / tau", "x / tau")
        values = (x, tau, x * x, tau * tau, x * tau, x / root, 1 / root, x * x / tau, x / tau)
        return dict(list(zip(names, values, strict=True))[: self.geometry])

    def _state(self, history: History, dates: pl.Series) -> Columns:
        if self.state == "none":
            return {}
        underlying = history.moves(dates)
        table = history.series_on(dates, self.required).with_columns(underlying["realized"])
        if self.state == "market":
            ten = pl.col("yield_10y")
            table = table.with_columns(
                vix3m=pl.col("vix3m") / pl.col("vix"),
                slope_10y_2y=ten - pl.col("yield_2y"),
                slope_10y_3m=ten - pl.col("yield_3m"),
            )
        else:
            shapes = chain_shapes(history, underlying["previous"])
            table = table.with_columns(
                underlying["move"], shapes["atm_30"], shapes["skew"], term=shapes["atm_90"] / shapes["atm_30"]
            )
        return as_columns(table)
