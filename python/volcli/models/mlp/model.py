"""A trained network with its recipe and its error bars.

An error bar is a scale that follows the contract and the day, times a quantile of out-of-sample errors. The quantile
starts as validation's. A model ages and markets change, so later it follows the errors of the days just before.
"""

import datetime as dt
import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from volcli.core.machine import thread_count
from volcli.core.units import Floats, Floats32
from volcli.features.history import BLOCK_QUOTES, ONE_DAY, History
from volcli.market.carry import Carry
from volcli.market.quotes import PLACE_IN_DAY
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.mlp.anchored import Anchored, Anchors
from volcli.models.mlp.classic import Classic
from volcli.models.mlp.learning import Learned, as_rows
from volcli.models.mlp.recipe import DayStates, Encoded, Recipe, Scaler, day_index
from volcli.models.mlp.rolling import Rolling
from volcli.models.network import Network, thinning

COVERAGE = 0.9
DAYS_RECALLED = 30
_MOST_ROWS = 50_000
_PRIOR_DAYS = 5
_RECENT_COVERAGE = 0.915
"""The quantile of recent errors that covers 90%. A day's errors move together, so a month has few independent ones."""
_MOST_DAYS_IN_A_BLOCK = 400
_BLOCKS_AT_ONCE = 3
_PROBES_A_DAY, _POOL_PROBES_A_DAY = 200, 1000
_POINT = ["date", "strike", "tau", "spot"]
RECORD_COLUMNS = ["symbol", *_POINT, "iv", "model_iv", "width"]
AnyRecipe = Classic | Anchored | Rolling


@dataclass(frozen=True)
class Intervals:
    """The widths of a network's 90% intervals, as of its validation."""

    centre: list[float]
    slopes: list[float]
    """The slopes of the log of the half-width in the columns of uncertainty, less their `centre`."""
    half_width: float
    """The half-width at the centre, in log vol."""
    unseen_after: str
    """The last training day, after which errors are out of sample."""
    days: int | None = None
    """The days of underlyings that it was validated on. Runs of format 1 do not say."""

    @classmethod
    def fit(cls, training: tuple[Floats32, Floats], validation: tuple[Floats32, Floats], last: dt.date) -> "Intervals":
        """Intervals from each part's columns of uncertainty and errors in log vol.

        Training has more days to show the pattern of the errors, but only validation shows their true size.
        """
        rows = thinning(len(training[1]), _MOST_ROWS)
        uncertainty, errors = training[0][rows].astype(np.float64), training[1][rows]
        centre = uncertainty.mean(axis=0)
        sizes = np.log(np.abs(errors) + 0.2 * np.median(np.abs(errors)) + 1e-9)
        design = uncertainty - centre
        slopes = np.linalg.solve(
            design.T @ design + (1 + 0.01 * len(sizes)) * np.eye(len(centre)), design.T @ (sizes - sizes.mean())
        )
        shape = cls(centre.tolist(), slopes.tolist(), 1.0, last.isoformat())
        scores = np.abs(validation[1]) / shape.half_widths(validation[0])
        return replace(shape, half_width=float(np.quantile(scores, COVERAGE)))

    def allowance(self, dates: np.ndarray, record: pl.DataFrame) -> Floats:
        """The factor on each date's widths for resting on few days, whose errors each move together."""
        if self.days is None:
            return np.ones(len(dates))
        scored, per_day = np.unique(day_index(record)[0]["date"].to_numpy(), return_counts=True)
        so_far, ends = np.append(0, np.cumsum(per_day)), np.searchsorted(scored, dates)
        count = self.days + so_far[ends] - so_far[np.maximum(ends - DAYS_RECALLED, 0)]
        return np.asarray(1 + 3 / (count + 1) ** 1.5)

    def half_widths(self, uncertainty: Floats32) -> Floats:
        log_scale = np.zeros(len(uncertainty))
        for column, centre, slope in zip(uncertainty.T, self.centre, self.slopes, strict=True):
            log_scale += slope * (column - centre)
        return self.half_width * np.exp(log_scale.clip(-2, 2))


def recent_bound(dates: np.ndarray, error_dates: np.ndarray, errors: Floats, prior: float | None = None) -> Floats:
    """The size that 90% of each sorted date's errors should stay under, from those of the days before it.

    Where those days are few it leans on the `prior`, or without one is NaN.
    """
    days, day = np.unique(dates, return_inverse=True)
    scored, starts = np.unique(error_dates, return_index=True)
    starts, bounds = np.append(starts, len(errors)), np.full(len(days), np.nan if prior is None else prior)
    for position, end in enumerate(np.searchsorted(scored, days)):
        if count := min(end, DAYS_RECALLED):
            recent = errors[starts[end - count] : starts[end]]
            rank = int(_RECENT_COVERAGE * len(recent))
            bound = np.partition(recent, rank)[rank]
            if prior is not None:
                bounds[position] = (count * bound + _PRIOR_DAYS * prior) / (count + _PRIOR_DAYS)
            elif count >= _PRIOR_DAYS:
                bounds[position] = bound
    return bounds[day]


@dataclass(frozen=True)
class FittedMlp:
    """An ensemble of networks that gives vols from a day's market state, and reads none of that day's quotes."""

    recipe: AnyRecipe
    network: Network
    members: Floats32
    """A row of parameters for each network whose outputs are averaged."""
    intervals: Intervals | None = None
    learned: Learned | None = None
    """The ensemble on all its training days, from which it learns on day by day. `members` serve those days."""
    _reached: dict[object, tuple[History, Learned]] = field(default_factory=dict, compare=False, repr=False)
    """How far it has learned on a history, so that the next day takes one update."""

    @property
    def is_pooled(self) -> bool:
        return isinstance(self.recipe, Rolling) and self.recipe.is_pooled

    def vols(self, encoded: Encoded, threads: int | None = 1) -> Floats:
        return self._vols(self.members, encoded.inputs, encoded.anchor, threads)

    def reading(self, history: History) -> History:
        """What it reads and learns from, when it is used on a history."""
        return history.pooled() if self.is_pooled else history

    def learned_before(self, history: History, date: dt.date, threads: int | None = 1) -> Learned | None:
        """The ensemble as it stands on a day, or None where the trained `members` serve."""
        if not self.learned or date <= self.learned.until:
            return None
        reading = self.reading(history)
        if (state := self._state_for(reading, date)) and len(reading.dates(state.until + ONE_DAY, date - ONE_DAY)):
            self._walk(reading, None, date, threads)
        return self._state_for(reading, date)

    def resume(self, history: History, state: Learned) -> None:
        """Takes up what it had learned on a history before."""
        reading = self.reading(history)
        self._reached[reading.origin] = reading, state

    def following(self, history: History) -> "InformedMlp":
        return InformedMlp(self, history)

    def predict(self, history: History, points: pl.DataFrame, threads: int | None = None) -> pl.DataFrame:
        """`model_iv`, its 90% interval `model_low` to `model_high`, `outside`, and `baseline_iv`, the vol without
        the network, and `rolled`, the previous day's on the clock of events, for points in order of date.
        """
        return self.predict_with_record(history, points, threads)[0]

    def predict_with_record(
        self, history: History, points: pl.DataFrame, threads: int | None = None
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The predictions, and the model's recent record: a sample of earlier out-of-sample quotes with its vols."""
        reading = self.reading(history)
        symbol = (
            points["symbol"].cast(pl.Categorical) if history.is_pool else pl.lit(history.symbol or "", pl.Categorical())
        )
        found, record = self._walk(reading, points.select(*_POINT, symbol=symbol), points["date"][-1], threads)
        scores = ((record["iv"] / record["model_iv"]).log().abs() / record["width"]).to_numpy()
        widening = recent_bound(points["date"].to_numpy(), record["date"].to_numpy(), scores, prior=1.0)
        assert self.intervals
        widening *= self.intervals.allowance(points["date"].to_numpy(), record)
        vol, factor = pl.col("model_iv"), (pl.col("width") * widening).exp()
        bounds = (vol / factor).alias("model_low"), (vol * factor).alias("model_high")
        own = record.filter(symbol=history.symbol) if reading.is_pool and not history.is_pool else record
        return found.select(vol, *bounds, "outside", "baseline_iv", "rolled"), own

    def to_bytes(self, version: int) -> bytes:
        """The content of its safetensors file: weights by layer, and everything else in the metadata."""
        assert self.intervals
        tensors = {
            f"member{member}.layer{layer}.{name}": tensor
            for member, parameters in enumerate(self.members)
            for layer, pair in enumerate(self.network.split(parameters))
            for name, tensor in zip(("weight", "bias"), pair, strict=True)
        }
        about = {
            "format": version,
            "network": {name: getattr(self.network, name) for name in ("inputs", "hidden", "activation")},
            "members": len(self.members),
            "recipe": recipe_to_json(self.recipe),
            "intervals": asdict(self.intervals),
        }
        if self.learned:
            tensors |= {"learned.members": self.learned.members, "learned.memory": self.learned.memory}
            about["learned"] = {
                "until": self.learned.until.isoformat(),
                "scale": self.learned.scale,
                "days": self.learned.days,
            }
        return save(tensors, {"volcli": json.dumps(about)})

    @classmethod
    def read(cls, path: Path, check_format: Callable[[Path, int], None]) -> "FittedMlp":
        """The model in a file that `to_bytes` filled. Raises `ValueError` where it is damaged."""
        try:
            with safe_open(path, "numpy") as file:
                about, names = json.loads(file.metadata()["volcli"]), file.keys()
                tensors = {name: file.get_tensor(name) for name in names}
        except SafetensorError as error:
            raise ValueError(error) from error
        check_format(path, about["format"])
        network = Network(**about["network"] | {"hidden": tuple(about["network"]["hidden"])})

        def member(number: int) -> Floats32:
            layers = (f"member{number}.layer{layer}" for layer in range(len(network.layers)))
            return network.join([(tensors[f"{name}.weight"], tensors[f"{name}.bias"]) for name in layers])

        members = np.stack(list(map(member, range(about["members"])))).reshape(-1, network.size)
        learned = None
        if stored := about.get("learned"):
            arrays = tensors["learned.members"].reshape(members.shape), tensors["learned.memory"]
            learned = Learned(dt.date.fromisoformat(stored["until"]), *arrays, stored["scale"], stored["days"])
        return cls(recipe_from_json(about["recipe"]), network, members, Intervals(**about["intervals"]), learned)

    def _vols(self, members: Floats32, inputs: Floats32, anchor: Floats, threads: int | None) -> Floats:
        outputs, kernel = np.zeros(len(inputs)), self.network.kernel(threads)
        for parameters in members:
            outputs += kernel.predict(parameters, inputs)
        return self.recipe.vols(anchor, outputs / len(members))

    def _state_for(self, reading: History, date: dt.date) -> Learned | None:
        """The furthest that it has learned without seeing the date."""
        reached = self._reached.get(reading.origin)
        return reached[1] if reached and reached[1].until < date else self.learned

    def _walk(
        self, reading: History, points: pl.DataFrame | None, last: dt.date, threads: int | None
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The points with their vols, and the record up to the `last` day. Each day is forecast, and then learned."""
        assert self.intervals
        first = last if points is None else points["date"][0]
        state = self._state_for(reading, first)
        unseen = state.until if state else dt.date.fromisoformat(self.intervals.unseen_after)
        start = unseen + ONE_DAY if state else max(reading.days_before(first, DAYS_RECALLED), unseen + ONE_DAY)
        rows = self._probes(reading, start, last)
        rows = rows if points is None else pl.concat([rows, points], how="diagonal").sort("date", maintain_order=True)
        records, parts, done = [] if state is None or state.record is None else [state.record], [], 0
        for encoded in _encoded_blocks(self.recipe, reading, rows, threads):
            block, done = rows[done : done + len(encoded.anchor)], done + len(encoded.anchor)
            vols, state = self._forecast(block, encoded, state, threads)
            width = self.intervals.half_widths(encoded.uncertainty)
            parts.append(
                block.with_columns(
                    model_iv=vols,
                    baseline_iv=encoded.anchor,
                    rolled=pl.lit(None, pl.Float64)
                    if encoded.rolled is None
                    else pl.Series(encoded.rolled).fill_nan(None),
                    width=width if encoded.floor is None else np.hypot(width, encoded.floor),
                    outside=encoded.outside,
                )
            )
        if not parts:
            return rows, rows
        found = pl.concat(parts)
        record = pl.concat([*records, found.drop_nulls("iv").select(RECORD_COLUMNS)])
        if state:
            recalled = record.filter(pl.col("date").rank("dense", descending=True) <= DAYS_RECALLED)
            self._reached[reading.origin] = reading, replace(state, record=recalled)
        return found.filter(pl.col("iv").is_null()), record

    def _forecast(
        self, rows: pl.DataFrame, encoded: Encoded, state: Learned | None, threads: int | None
    ) -> tuple[Floats, Learned | None]:
        """The vols of some days' rows, and the ensemble after it has learned from each day's probes."""
        if not (state and self.learned and isinstance(self.recipe, Rolling)):
            return self.vols(encoded, threads), state
        quoted = pl.col("symbol").filter(pl.col("iv").is_not_null())
        days = rows.group_by("date", maintain_order=True).agg(pl.len(), pl.count("iv"), quoted.n_unique())
        is_probe = rows["iv"].is_not_null().to_numpy()
        lessons = as_rows(self.recipe, encoded.rows(is_probe), rows["iv"].drop_nulls().to_numpy(), state.scale)
        vols, start, taught = np.empty(len(rows)), 0, 0
        for date, count, probes, underlyings in days.iter_rows():
            own = slice(start, start + count)
            members = self.members if date <= self.learned.until else state.serving(self.network)
            vols[own] = self._vols(members, encoded.inputs[own], encoded.anchor[own], 1)
            if probes:
                state = state.after(date, self.recipe, self.network, lessons[taught : taught + probes], underlyings)
            start, taught = start + count, taught + probes
        return vols, state

    def _probes(self, history: History, start: dt.date, last: dt.date) -> pl.DataFrame:
        """A sample of each day's quotes from `start` and before `last`, to judge the model by and to learn from."""
        stride = (pl.len().over("date") // (_POOL_PROBES_A_DAY if history.is_pool else _PROBES_A_DAY) + 1) | 1
        blocks = history.blocks(start, last - ONE_DAY) or [(last, last - ONE_DAY)]
        probes = pl.concat(
            history.quotes(*block, [*_POINT, "iv"]).filter(PLACE_IN_DAY % stride == 0) for block in blocks
        )
        if not history.is_pool:
            probes = probes.with_columns(symbol=pl.lit(history.symbol or "", pl.Categorical()))
        return probes.filter(history.has_series(probes["date"], self.recipe.required))


@dataclass(frozen=True)
class MlpShape:
    """The network's vols in one day's market state."""

    model: FittedMlp
    day: DayStates
    spot: float
    carry: Carry

    def __call__(self, k: Floats, tau: Floats) -> Floats:
        points = pl.DataFrame({"strike": self.carry.forward(tau) * np.exp(k), "tau": tau})
        points = points.with_columns(date=self.day.dates[0].item(), spot=self.spot)
        return self.model.vols(self.model.recipe.encode(self.day, points))


@dataclass(frozen=True)
class InformedMlp:
    """The network with the history from which it reads a day's market state."""

    model: FittedMlp
    history: History

    def following(self, history: History) -> "InformedMlp":
        return InformedMlp(self.model, history)

    def reading(self, history: History) -> History:
        return self.model.reading(history)

    def forecast_with_record(
        self, history: History, points: pl.DataFrame, threads: int | None
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        return self.model.predict_with_record(history, points, threads)

    def calibrate(self, snapshot: Snapshot) -> Surface:
        model, days = self.model, pl.DataFrame({"date": [snapshot.date], "spot": [snapshot.spot]})
        if state := model.learned_before(self.history, snapshot.date):
            model = replace(model, members=state.serving(model.network))
        shape = MlpShape(
            FittedMlp(model.recipe, model.network, model.members),
            model.recipe.states(self.history, days),
            snapshot.spot,
            snapshot.carry,
        )
        if isinstance(model.recipe, Classic):
            return Surface.of(snapshot, shape)
        from volcli.models.mixture import without_arbitrage  # A screen draws no surface, and need not wait for it.

        return Surface.of(snapshot, without_arbitrage(snapshot, shape, "mlp"))


def recipe_to_json(recipe: AnyRecipe) -> dict[str, Any]:
    """A recipe as it is stored, where its scaler goes by the name `seen`."""
    fields = asdict(recipe)
    if isinstance(recipe, Rolling):
        fields["anchored"] = recipe.anchored and recipe_to_json(recipe.anchored)
    return {"name": type(recipe).__name__.lower(), "seen": fields.pop("scaler"), **fields}


def recipe_from_json(stored: dict[str, Any]) -> AnyRecipe:
    """The recipe that `recipe_to_json` gave."""
    fields = dict(stored)
    name, scaler = fields.pop("name"), Scaler(**fields.pop("seen"))
    if name == "classic":
        return Classic(scaler=scaler, **fields)
    if name == "rolling":
        anchored = recipe_from_json(inner) if (inner := fields.pop("anchored")) else None
        if not isinstance(anchored, Anchored | None):
            raise ValueError("the anchor is of another recipe")
        return Rolling(anchored, scaler=scaler, **fields)
    return Anchored(Anchors(**fields.pop("anchors")), scaler=scaler, **fields)


def encode(recipe: Recipe, history: History, points: pl.DataFrame, threads: int | None = None) -> Encoded:
    """The inputs of points in order of date. No quote of a point's own day is read."""
    return Encoded.joined(list(_encoded_blocks(recipe, history, points, threads)))


def _encoded_blocks(recipe: Recipe, history: History, points: pl.DataFrame, threads: int | None) -> Iterator[Encoded]:
    """The inputs, a span of days at a time, as a recipe may read all the quotes of the days before its points."""

    def encoded(start: int, end: int) -> Encoded:
        return recipe.encode(recipe.states(history, day_index(points[start:end])[0]), points[start:end])

    if points.is_empty():
        return
    days = history.counts(points["date"][0], points["date"][-1])
    block = pl.col("kept").cum_sum() // (BLOCK_QUOTES // 2) + pl.int_range(pl.len()) // _MOST_DAYS_IN_A_BLOCK
    cuts = points["date"].search_sorted(days.filter(block.diff() > 0)["date"], "left")
    edges = sorted({0, *cuts, len(points)})
    if len(edges) == 2 or thread_count(threads) == 1:
        yield from map(encoded, edges, edges[1:])
        return
    with ThreadPoolExecutor(min(thread_count(threads), _BLOCKS_AT_ONCE)) as pool:
        yield from pool.map(encoded, edges, edges[1:])
