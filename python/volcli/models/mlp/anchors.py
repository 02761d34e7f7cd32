"""The anchored recipe's daily state: a vol level, its term structure, and inputs that are free of level."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli.core.units import DAYS_PER_YEAR, SESSIONS_PER_YEAR, Floats
from volcli.features.history import Past
from volcli.features.state import chain_shapes, known_series, own_series, underlying_state
from volcli.market.series import as_known_on
from volcli.models.mlp.inputs import Columns, as_columns
from volcli.models.mlp.spec import TrainSpec

_FOLLOW_VIX = (None, "SPX", "SPY", "XSP", "ES", "VOO", "IVV", "SPLG")
_INDICES = ("vix3m", "vix9d", "vix6m", "skew", "vvix")
_SLOW_SERIES = ("yield_3m", "yield_2y", "yield_10y", "credit", "nfci", "funding")
"""They drift, so out of time they mislead. Between training days they help to tell those apart."""
_WAY_OUT = ", narrow the dates, or train on the chain alone with --anchor chain"

_STRETCHES = {"near": (30, 9, 0.0, 1.1), "term": (30, 93, 0.0, 1.0), "far": (93, 182, 0.0, 1.4)}
"""For each log ratio: the days that it runs from and to, and how far it is followed."""

SHAPING = ("level", "term", "skew", "vvix", "move")
"""The state that bends the baseline smile."""


def wanted_series(past: Past, spec: TrainSpec, first: dt.date) -> tuple[str, list[str]]:
    """The source of the level for training that starts on `first`, and the series to read beside it, if there."""
    follows = past.dataset.symbol in _FOLLOW_VIX and "vix" in past.series_begun_by(first)
    source = spec.anchor if spec.anchor != "auto" else "vix" if follows else "chain"
    wanted = [*(_INDICES if source == "vix" else ("vix",) if spec.anchor == "auto" else ()), *own_series(past)]
    wanted += _SLOW_SERIES if spec.split == "random" and spec.anchor != "chain" else ()
    return source, wanted


@dataclass(frozen=True)
class Anchors:
    source: str
    """`vix`, or `chain` for the previous day's at-the-money vols."""
    series: list[str]
    """Those that were there to be used, beside VIX as the source."""
    with_changes: bool

    @classmethod
    def choose(cls, past: Past, dates: pl.Series, used_on: dt.date, spec: TrainSpec) -> "Anchors":
        """Takes each series that covers a quarter of the training `dates` and is fresh on `used_on`."""
        source, wanted = wanted_series(past, spec, dates[0])
        values = as_known_on(pl.concat([dates, pl.Series([used_on])]), past.series, wanted)
        usable = [known.name for known in values if known[-1] is not None and 4 * known.count() > len(known)]
        return cls(source, usable, spec.features == "history")

    @property
    def required(self) -> list[str]:
        return ["vix"] if self.source == "vix" else []

    def __str__(self) -> str:
        named = [name.upper() if name in ("vix", *_INDICES) else name for name in self.series]
        return ", ".join(["VIX" if self.source == "vix" else "the previous day's chain (in place of VIX)", *named])

    def state(self, past: Past, dates: pl.Series, *, settled: bool = False) -> Columns:
        """NaN where unknown. `settled` gives the state of days gone by, whose own chains may be read."""
        underlying = underlying_state(past, dates)
        today = self._levels(past, dates, dates if settled else underlying["previous"])
        table = today.with_columns(
            realized=underlying["realized"].clip(0.01).log() - pl.col("level"),
            move=underlying["move"] * SESSIONS_PER_YEAR**0.5 / pl.col("level").exp(),
        )
        if self.source == "chain":
            table = table.with_columns(pl.lit(0.0).alias("move") if settled else pl.col("move").fill_null(0))
        # Against another underlying's vol, only VIX's change says something.
        changing = [
            name
            for name in today.columns
            if name in (("level", "term", "near", "skew", "vvix") if self.source == "vix" else ("vix",))
        ]
        if changing and (self.with_changes or self.source == "chain"):
            previous = underlying["previous"].fill_null(underlying["date"])
            before = self._indices(past, previous.unique().sort(), strict=False)
            before = previous.to_frame("date").join(before, on="date", how="left", maintain_order="left")
            table = table.with_columns((today[name] - before[name]).alias(f"{name} change") for name in changing)
        elif self.source == "vix":
            table = table.drop("move")
        return as_columns(table.drop("vix", strict=False))

    def _levels(self, past: Past, dates: pl.Series, chain_days: pl.Series) -> pl.DataFrame:
        table = self._indices(past, dates, strict=True)
        if self.source == "vix":
            return table
        shapes = chain_shapes(past, chain_days)
        atm = shapes["atm_30"]
        return table.with_columns(level=atm.log(), term=(shapes["atm_90"] / atm).log(), skew=shapes["skew"] / atm)

    def _indices(self, past: Past, dates: pl.Series, *, strict: bool) -> pl.DataFrame:
        source = self.required
        table = known_series(past, dates, source * strict, [*source * (not strict), *self.series], _WAY_OUT)
        vix = pl.col("vix")
        derived = {
            "vix": (vix / 100).log().alias("level" if source else "vix"),
            "vix3m": (pl.col("vix3m") / vix).log().alias("term"),
            "vix9d": (pl.col("vix9d") / vix).log().alias("near"),
            "vix6m": (pl.col("vix6m") / (pl.col("vix3m") if "vix3m" in table else vix)).log().alias("far"),
            "skew": 3 * (pl.col("skew") / 120).log(),
            "vvix": (pl.col("vvix") / 90).log(),
        }
        return table.select(derived.get(name, pl.col(name)) for name in table.columns)


def level_curve(state: Columns, day: np.ndarray, tau: Floats) -> Floats:
    """The anchor's vol at each point: its log is linear in the root of time between the published terms."""
    root, log_vol = np.sqrt(tau * DAYS_PER_YEAR), state["level"][day]
    for name, (start, end, low, high) in _STRETCHES.items():
        if name in state:
            if name == "term":
                low, high = (low if "near" in state else -0.5), (high if "far" in state else 1.5)
            log_vol = log_vol + state[name][day] * ((root - start**0.5) / (end**0.5 - start**0.5)).clip(low, high)
    return np.exp(log_vol)
