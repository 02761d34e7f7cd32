"""The anchored recipe: the network predicts the log of a vol over its anchor, from inputs free of level.

The anchor is built in three steps: a level curve from VIX or the previous day's chain; a robust linear smile around
it, which keeps the residuals small and extrapolates gently; and earlier days' residuals, smoothed over the surface.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from volcli.core.units import DAYS_PER_YEAR, SESSIONS_PER_YEAR, Floats
from volcli.features.history import LONGEST_MEMORY, ONE_DAY, History
from volcli.features.rolled import SP500
from volcli.features.shapes import chain_shapes
from volcli.market.pricing import Options, cent_of
from volcli.market.venue import Venue
from volcli.models.grid import SURFACE, Residuals, session_share, spot_moneyness, wing
from volcli.models.mlp.recipe import (
    Columns,
    DayStates,
    Encoded,
    Scaler,
    TrainSpec,
    as_columns,
    day_index,
    first_outside,
)
from volcli.models.network import LogRatio, thinning

_FOLLOW_VIX = (None, *SP500)
_INDICES = ("vix3m", "vix9d", "vix6m", "skew", "vvix")
_SLOW_SERIES = ("yield_3m", "yield_2y", "yield_10y", "credit", "nfci", "funding")
"""Series that drift, and so mislead out of time. Between training days they help to tell those apart."""
_STRETCHES = {"near": (30, 9, 0.0, 1.1), "term": (30, 93, 0.0, 1.0), "far": (93, 182, 0.0, 1.4)}
"""The days that each log ratio of the level curve runs from and to, and how far it is followed."""
_SHAPING = ("level", "term", "skew", "vvix", "move")
"""The state that bends the baseline smile."""
_KNOTS = (-3.0, -2.0, -1.0, 0.0, 0.6, 1.2)
_RIDGE, _HUBER, _MOST_ROWS = 1e-5, 0.08, 100_000
_DAYS_REMEMBERED = 10
_SWING_DAYS = 20
_JUNK = 0.3
"""The log residual beyond which a quote is more likely bad than a market, and fades from the average."""
_IN_THE_HISTORY = ("realized", "skew", "vvix", "near", "far")
"""Slow state that earlier days' residuals already carry, and that would only let the network tell days apart."""
OUTPUT = LogRatio(0.06)


class _Smoother(NamedTuple):
    """One way to average earlier days' residuals. Each falls back on the one before it where quotes are few."""

    widths: tuple[float, float]
    half_life: float
    prior_weight: float


_SMOOTHERS = (
    _Smoother((0.25, 0.3), 4.0, 0.1),
    _Smoother((0.1, 0.15), 4.0, 0.1),
    _Smoother((0.5, 0.5), 0.4, 1.0),
    _Smoother((0.18, 0.17), 0.4, 0.5),
)


@dataclass(frozen=True)
class Anchors:
    """The sources of a day's state: a vol level, its term structure, and inputs that are free of level."""

    source: str
    """The source of the level: `vix`, or `chain` for the previous day's at-the-money vols."""
    series: list[str]
    """The optional series."""
    with_changes: bool
    betas: dict[str, float] | None = None
    """How each optional input moves with the level, by which a stale one is carried on from its last value.

    Runs of format 1 have none, and take the training mean.
    """
    stand_in: list[float] | None = None
    """What gives the level on a day without VIX: its log over the chain's vol, and its change with the spot's move."""

    @classmethod
    def choose(cls, history: History, dates: pl.Series, spec: TrainSpec) -> "Anchors":
        """The sources for these training dates. A series must cover a quarter of them, and some of the last."""
        follows = history.symbol in _FOLLOW_VIX and "vix" in history.series_begun_by(dates[0])
        if spec.features == "history":
            # This one can do without VIX, so it is not tied to a series that has ended.
            has_vix = history.has_series(dates, ["vix"])
            follows = follows and has_vix.mean() > 0.5 and bool(has_vix[-_DAYS_REMEMBERED:].any())
        source = spec.anchor
        if source == "auto":
            source = "vix" if follows else "chain"
        wanted = list(_INDICES) if source == "vix" else []
        if source == "chain" and spec.anchor == "auto":
            wanted.append("vix")
        wanted += spec.series if spec.features == "state" else ()
        if spec.split == "random" and spec.anchor != "chain":
            wanted += _SLOW_SERIES
        coverage = {name: history.has_series(dates, [name]) for name in wanted}
        usable = [name for name, known in coverage.items() if known.mean() > 0.25 and known[-_DAYS_REMEMBERED:].any()]
        anchors = cls(source, usable, spec.features == "history")
        changes = (
            anchors._ratios(history.series_on(dates, optional=[*anchors.required, *usable]))
            .drop("date")
            .select(pl.all().diff())
        )
        betas = dict.fromkeys((name for name in changes.columns if name != "level"), 0.0)
        for name in betas if source == "vix" else ():
            level, own = changes.select("level", name).drop_nulls().to_numpy().T
            betas[name] = float(level @ own / (level @ level + 1e-3))
        anchors = replace(anchors, betas=betas)
        if source == "vix" and spec.features == "history" and spec.anchor == "auto":
            return replace(anchors, stand_in=_stand_in(history, dates))
        return anchors

    @property
    def required(self) -> list[str]:
        return [] if self.stand_in else self.levels

    @property
    def levels(self) -> list[str]:
        """The series that gives the level, if one does."""
        return ["vix"] if self.source == "vix" else []

    @property
    def indices(self) -> list[str]:
        """The optional series that shape VIX's level curve and smile."""
        return [name for name in self.series if name in _INDICES]

    def __str__(self) -> str:
        named = [name.upper() if name in ("vix", *_INDICES) else name for name in self.series]
        return ", ".join(["VIX" if self.source == "vix" else "the previous day's chain (in place of VIX)", *named])

    def state(self, history: History, dates: pl.Series, *, settled: bool = False) -> Columns:
        """Each day's state, with NaN where unknown. `settled` is for days gone by, whose own chains may be read."""
        underlying = history.moves(dates)
        today = self._indices(history, dates, self.required)
        if self.source == "chain":
            shapes = chain_shapes(history, dates if settled else underlying["previous"])
            atm = shapes["atm_30"]
            today = today.with_columns(level=atm.log(), term=(shapes["atm_90"] / atm).log(), skew=shapes["skew"] / atm)
        level_change = None
        if self.stand_in and today["level"].has_nulls():
            level, level_change = self._level_without_vix(history, underlying, settled=settled)
            today = today.with_columns(pl.col("level").fill_null(level))
        table = today.with_columns(
            realized=underlying["realized"].clip(0.01).log() - pl.col("level"),
            move=underlying["move"] * SESSIONS_PER_YEAR**0.5 / pl.col("level").exp(),
        )
        if self.source == "chain":
            table = table.with_columns(pl.lit(0.0).alias("move") if settled else pl.col("move").fill_null(0))
        # Against another underlying's vol, only VIX's change says something.
        telling = ("level", "term", "near", "skew", "vvix") if self.source == "vix" else ("vix",)
        changing = [name for name in today.columns if name in telling]
        if changing and (self.with_changes or self.source == "chain"):
            previous = underlying["previous"].fill_null(underlying["date"])
            before = self._indices(history, previous.unique().sort())
            before = previous.to_frame("date").join(before, on="date", how="left", maintain_order="left")
            table = table.with_columns((today[name] - before[name]).alias(f"{name} change") for name in changing)
            if level_change is not None:
                table = table.with_columns(pl.col("level change").fill_null(level_change))
        elif self.source == "vix":
            table = table.drop("move")
        # The weekends that the 9-day and 30-day levels span move them through the week.
        weekends = {
            f"sessions in {days} days": session_share(
                history.venue, dates.to_numpy(), np.full(len(dates), days / DAYS_PER_YEAR)
            )
            for days in (9, 30)
        }
        if self.betas and self.indices:
            stale = np.isnan(history.series_on(dates, optional=self.indices).drop("date").to_numpy()).mean(axis=1)
            table = table.with_columns(pl.Series("share stale", stale))
        return as_columns(table.drop("vix", strict=False)) | weekends

    def _level_without_vix(
        self, history: History, underlying: pl.DataFrame, *, settled: bool
    ) -> tuple[pl.Series, pl.Series]:
        """Each day's level, and its change, from the day before and the spot's move, or if settled from its chain."""
        assert self.stand_in
        (ratio, slope), dates, previous = self.stand_in, underlying["date"], underlying["previous"]
        before = (history.series_on(previous.fill_null(dates), optional=["vix"])["vix"] / 100).log()
        before = before.fill_null(chain_shapes(history, previous)["atm_30"].log() + ratio)
        change = (slope * underlying["move"] / before.exp()).clip(-0.4, 0.7)
        return chain_shapes(history, dates)["atm_30"].log() + ratio if settled else before + change, change

    def _indices(self, history: History, dates: pl.Series, required: list[str] | None = None) -> pl.DataFrame:
        """The inputs that come from series. A stale one is carried on, so that one model serves all days."""
        optional = self.series if required else [*self.levels, *self.series]
        table, betas = self._ratios(history.series_on(dates, required or [], optional)), self.betas or {}
        if not (gapped := [name for name in betas if table[name].has_nulls()]):
            return table
        # An input follows the level's swings about its recent average, and not the level's drift.
        swing = pl.lit(0.0)
        if self.source == "vix":
            level = pl.col("level").forward_fill()
            swing = level - level.ewm_mean(half_life=_SWING_DAYS, ignore_nulls=True)
        carried = self._ratios(history.series_by_day).select(
            "date", *((pl.col(name) - betas[name] * swing).forward_fill() + betas[name] * swing for name in gapped)
        )
        carried = table.select("date").join_asof(carried, on="date")
        return table.with_columns(pl.col(name).fill_null(carried[name]) for name in gapped)

    def _ratios(self, series: pl.DataFrame) -> pl.DataFrame:
        """`date`, and the inputs that its series give."""
        names = *self.levels, *self.series
        columns = (pl.col(name) if name in series else pl.lit(None, pl.Float64).alias(name) for name in names)
        table, vix = series.select("date", *columns), pl.col("vix")
        derived = {
            "vix": (vix / 100).log().alias("level" if self.source == "vix" else "vix"),
            "vix3m": (pl.col("vix3m") / vix).log().alias("term"),
            "vix9d": (pl.col("vix9d") / vix).log().alias("near"),
            "vix6m": (pl.col("vix6m") / (pl.col("vix3m") if "vix3m" in table else vix)).log().alias("far"),
            "skew": 3 * (pl.col("skew") / 120).log(),
            "vvix": (pl.col("vvix") / 90).log(),
        }
        return table.select(derived.get(name, pl.col(name)) for name in table.columns)


class _Placed(NamedTuple):
    """Points on their baseline: everything about them but earlier days' residuals."""

    day: np.ndarray
    contract: Columns
    state: Columns
    baseline: Floats
    outside: pl.Series


@dataclass(frozen=True)
class Anchored:
    """The anchored recipe, fitted to training quotes."""

    anchors: Anchors
    with_history: bool
    scaler: Scaler
    coefficients: list[float]
    """The baseline smile's coefficients."""

    @classmethod
    def fit(cls, history: History, quotes: pl.DataFrame, spec: TrainSpec, anchors: Anchors) -> "Anchored":
        days, day = day_index(quotes)
        dates = days["date"]
        state = anchors.state(history, dates)
        if np.isnan(state["level"]).all():
            state["level"] = np.full(len(dates), np.log(np.median(quotes["iv"].to_numpy())))
        scaler = Scaler.of(state)
        state = scaler.filled(state)
        level = _level_curve(state, day, quotes["tau"].to_numpy())
        contract = _contract(history.venue, quotes, level)
        recipe = cls(anchors, spec.features == "history", Scaler(scaler.figures | Scaler.of(contract).figures), [])
        coefficients = _fit_baseline(contract, recipe._shaping(state, day), np.log(quotes["iv"].to_numpy() / level))
        return replace(recipe, coefficients=coefficients)

    @property
    def required(self) -> list[str]:
        return self.anchors.required

    @property
    def optional(self) -> list[str]:
        return [*(self.anchors.levels if self.anchors.stand_in else ()), *self.anchors.series]

    @property
    def reads(self) -> str:
        earlier = f" and the {_DAYS_REMEMBERED} previous days' quotes, never the day's own" if self.with_history else ""
        return f"the contract, the spot, {self.anchors}{earlier}"

    def states(self, history: History, days: pl.DataFrame) -> DayStates:
        dates = days["date"]
        states = DayStates(history.venue, dates.to_numpy(), self.anchors.state(history, dates))
        return self._with_residuals(states, history, dates) if self.with_history else states

    def encode(self, days: DayStates, points: pl.DataFrame) -> Encoded:
        day, contract, daily, anchor, outside = self._place(days, points)
        state = {
            name: values[day] for name, values in daily.items() if not (self.with_history and name in _IN_THE_HISTORY)
        }
        extras, expected = {}, np.zeros(len(day))
        uncertainty = [contract["wing"], contract["wing"] ** 2, contract["log tau"], state["level"]]
        uncertainty += [np.abs(state[name]) for name in ("move", "level change") if name in state]
        if self.with_history:
            read = SURFACE.reader(contract["wing"], contract["log tau"], day.astype(np.int64))
            steps = []
            for residuals in days.residuals:
                refined, weight = residuals.at(read, expected)
                steps.append(refined - expected)
                expected = refined
            anchor = anchor * np.exp(expected)
            extras = {f"smoother {at}": (step / OUTPUT.scale).clip(-4, 4) for at, step in enumerate(steps)}
            extras["support"] = np.log(weight) / 2
            uncertainty += [np.log(weight), np.minimum(sum(np.abs(step) for step in steps), 0.5)]
        extras["cheapness"] = cheapness(days.venue, points, anchor)
        inputs = self.scaler.standardised(contract | state, list(extras.values()))
        names, columns = [*contract, *state, *extras], np.column_stack(uncertainty).astype(np.float32)
        return Encoded(inputs, anchor, columns, outside, names, expected=expected)

    def targets(self, anchor: Floats, vols: Floats) -> Floats:
        return OUTPUT.targets(anchor, vols)

    def vols(self, anchor: Floats, outputs: Floats) -> Floats:
        return OUTPUT.vols(anchor, outputs)

    def sensitivity(self, anchor: Floats) -> Floats:
        return OUTPUT.scale * anchor

    def _place(self, days: DayStates, points: pl.DataFrame) -> _Placed:
        _, day = day_index(points)
        state = self.scaler.filled(days.state)
        level = _level_curve(state, day, points["tau"].to_numpy())
        contract = _contract(days.venue, points, level)
        market = [name for name in state if "sessions" not in name and name != "share stale"]
        beyond = self.scaler.outside({name: state[name] for name in market})
        # The training mean stands in for a missing input, which must not pass unnoticed.
        strange = {"previous day": np.isnan(days.state["level"])} | {
            name: flags | np.isnan(days.state[name]) for name, flags in beyond.items()
        }
        far_out = self.scaler.outside({name: contract[name] for name in ("wing", "log tau")})
        # The anchor follows the market anywhere. What was learned is held at the edge of what was seen.
        state, contract = self.scaler.held(state), self.scaler.held(contract)
        # Summed term by term: a matrix product could round a point differently in different company.
        smile = np.zeros(len(points))
        for coefficient, term in zip(self.coefficients, _terms(contract, self._shaping(state, day)), strict=True):
            smile += coefficient * term
        return _Placed(day, contract, state, level * np.exp(smile), first_outside(far_out, strange, day))

    def _shaping(self, state: Columns, day: np.ndarray) -> list[Floats]:
        names = [name for name in _SHAPING if name in state and (name != "move" or self.anchors.source == "chain")]
        scales = {"move": 0.1}
        return [((state[name] - self.scaler.figures[name][1]) * scales.get(name, 1))[day] for name in names]

    def _with_residuals(self, states: DayStates, history: History, dates: pl.Series) -> DayStates:
        """The states with each date's earlier days' residuals against their baseline, under each smoother."""
        quotes = history.quotes(history.days_before(dates[0], _DAYS_REMEMBERED), dates[-1] - ONE_DAY)
        quotes = quotes.filter(history.has_series(quotes["date"], self.required))
        earlier, errors, binned = dates.clear(), np.zeros(0), np.zeros((2, 0, *SURFACE.shape))
        if len(quotes):
            days, day = day_index(quotes)
            earlier = days["date"]
            settled = DayStates(history.venue, earlier.to_numpy(), self.anchors.state(history, earlier, settled=True))
            placed = self._place(settled, quotes)
            errors = np.log(quotes["iv"].to_numpy() / placed.baseline)
            trust = 1 / (1 + np.square(np.square(errors / _JUNK)))
            axes = placed.contract["wing"], placed.contract["log tau"]
            binned = SURFACE.binned(*axes, errors, trust, day.astype(np.int64), len(earlier))
        binned = binned.astype(np.float32)
        faded = {
            half_life: _faded(binned, earlier.to_numpy(), dates.to_numpy(), half_life)
            for half_life in {smoother.half_life for smoother in _SMOOTHERS}
        }
        residuals = [Residuals.of(faded[one.half_life], one.widths, one.prior_weight) for one in _SMOOTHERS]
        return replace(states, residuals=residuals, error_dates=earlier.to_numpy(), errors=errors)


def _stand_in(history: History, dates: pl.Series) -> list[float]:
    """The log of VIX over the chain's vol on the last of these days, and its change with the spot's return over it."""
    level = (history.series_on(dates, optional=["vix"])["vix"] / 100).log()
    lately = dates.tail(_SWING_DAYS)
    ratios = level.tail(_SWING_DAYS) - chain_shapes(history, lately)["atm_30"].log()
    pairs = pl.DataFrame({"move": history.moves(dates)["move"] / level.shift().exp(), "change": level.diff()})
    move, change = pairs.drop_nulls().to_numpy().T
    return [ratios.to_frame().median().fill_null(0).item(), float(move @ change / (move @ move + 1e-3))]


def _level_curve(state: Columns, day: np.ndarray, tau: Floats) -> Floats:
    """The level's vol at each point: its log is linear in the root of time between the published terms."""
    root, log_vol = np.sqrt(tau * DAYS_PER_YEAR), state["level"][day]
    for name, (start, end, low, high) in _STRETCHES.items():
        if name in state:
            if name == "term":
                low, high = (low if "near" in state else -0.5), (high if "far" in state else 1.5)
            log_vol = log_vol + state[name][day] * ((root - start**0.5) / (end**0.5 - start**0.5)).clip(low, high)
    return np.exp(log_vol)


def _contract(venue: Venue, points: pl.DataFrame, level: Floats) -> Columns:
    x, tau = spot_moneyness(points), points["tau"].to_numpy()
    return {
        "deviations": x / (level * np.sqrt(tau)),
        "wing": wing(x, tau, level),
        "x": x,
        "log tau": np.log(tau),
        "sessions": session_share(venue, points["date"].to_numpy(), tau),
    }


def _terms(contract: Columns, shaping: list[Floats]) -> Iterator[Floats]:
    """The baseline smile's regressors."""
    wings, term = contract["wing"], contract["log tau"]
    bends = [np.ones_like(wings), wings, *((np.hypot(wings - knot, 0.35) + wings - knot) / 2 for knot in _KNOTS)]
    for factor in (bends[0], term, term * term, *shaping):
        for bend in bends:
            yield bend * factor
    yield contract["sessions"]
    for factor in shaping:
        yield factor * term


def _fit_baseline(contract: Columns, shaping: list[Floats], log_ratios: Floats) -> list[float]:
    """The baseline smile's coefficients, by Huber's reweighted least squares."""
    rows = thinning(len(log_ratios), _MOST_ROWS)
    terms = _terms({name: values[rows] for name, values in contract.items()}, [values[rows] for values in shaping])
    design, targets = np.array(list(terms)), log_ratios[rows]
    # A short history cannot pin down how the state bends the smile, so the penalty does not fade with it.
    penalty = max(_RIDGE * len(targets), 0.3) * np.eye(len(design))
    weights = np.ones(len(targets))
    for _ in range(3):
        weighted = design * weights
        coefficients = np.linalg.solve(weighted @ design.T + penalty, weighted @ targets)
        weights = _HUBER / np.maximum(np.abs(coefficients @ design - targets), _HUBER)
    return coefficients.tolist()


def _faded(binned: np.ndarray, earlier: np.ndarray, dates: np.ndarray, half_life: float) -> np.ndarray:
    """The sum of the recent days' layers before each date, with the older ones faded."""
    sums = np.zeros((2, len(dates), *binned.shape[2:]), np.float32)
    fading = 0.5 ** (np.arange(_DAYS_REMEMBERED, dtype=np.float32) / half_life)
    starts = np.searchsorted(earlier, dates - np.timedelta64(LONGEST_MEMORY.days, "D"))
    for position, (start, end) in enumerate(zip(starts, np.searchsorted(earlier, dates), strict=True)):
        for weight, day in zip(fading, range(end - 1, start - 1, -1), strict=False):
            sums[:, position] += weight * binned[:, day]
    return sums


def cheapness(venue: Venue, points: pl.DataFrame, anchor: Floats) -> Floats:
    """The log price at the anchor's vol, in hundreds of cents. Near the smallest tick, quotes stick and vols climb."""
    strike, spot = points["strike"].to_numpy(), points["spot"].to_numpy()
    prices = Options(strike, strike > spot, points["tau"].to_numpy(), spot).prices(anchor) / (100 * cent_of(venue))
    return np.log(prices.clip(0.007, 3)) / 1.5
