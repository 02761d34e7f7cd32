"""A trained network with its recipe and its error bars.

An error bar is a scale that follows the contract and the day, times a quantile of out-of-sample errors. The quantile
starts as validation's. A model ages and markets change, so later it follows the errors of the days just before.
"""

import datetime as dt
import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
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
from volcli.models.mlp.recipe import DayStates, Encoded, Recipe, Scaler, day_index
from volcli.models.network import Network, thinning

COVERAGE = 0.9
DAYS_RECALLED = 30
_MOST_ROWS = 50_000
_PRIOR_DAYS = 5
_RECENT_COVERAGE = 0.915
"""The quantile of recent errors that covers 90%. A day's errors move together, so a month has few independent ones."""
_MOST_DAYS_IN_A_BLOCK = 400
_BLOCKS_AT_ONCE = 3
_PROBES_A_DAY = 200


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
        slopes = np.linalg.solve(design.T @ design + np.eye(len(centre)), design.T @ (sizes - sizes.mean()))
        shape = cls(centre.tolist(), slopes.tolist(), 1.0, last.isoformat())
        scores = np.abs(validation[1]) / shape.half_widths(validation[0])
        return replace(shape, half_width=float(np.quantile(scores, COVERAGE)))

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

    recipe: Classic | Anchored
    network: Network
    members: Floats32
    """A row of parameters for each network whose outputs are averaged."""
    intervals: Intervals | None = None

    def vols(self, encoded: Encoded, threads: int | None = 1) -> Floats:
        outputs = np.zeros(len(encoded.inputs))
        for parameters in self.members:
            outputs += self.network.predict(parameters, encoded.inputs, threads)
        return self.recipe.vols(encoded.anchor, outputs / len(self.members))

    def following(self, history: History) -> "InformedMlp":
        return InformedMlp(self, history)

    def predict(self, history: History, points: pl.DataFrame, threads: int | None = None) -> pl.DataFrame:
        """`model_iv`, its 90% interval `model_low` to `model_high`, `outside`, and `baseline_iv`, the vol without
        the network, for points in order of date.
        """
        return self.predict_with_record(history, points, threads)[0]

    def predict_with_record(
        self, history: History, points: pl.DataFrame, threads: int | None = None
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The predictions, and the model's recent record: a sample of earlier out-of-sample quotes with its vols."""
        assert self.intervals
        intervals, probes = self.intervals, self._probes(history, points["date"][0], points["date"][-1], self.intervals)
        rows = pl.concat([points.select(probes.drop("iv").columns), probes], how="diagonal")
        rows = rows.sort("date", maintain_order=True)
        found = pl.concat(
            pl.DataFrame(
                {
                    "model_iv": self.vols(encoded, threads),
                    "baseline_iv": encoded.anchor,
                    "width": intervals.half_widths(encoded.uncertainty),
                    "outside": encoded.outside,
                }
            )
            for encoded in _encoded_blocks(self.recipe, history, rows, threads)
        ).hstack(rows)
        record, vol = found.drop_nulls("iv"), pl.col("model_iv")
        scores = ((record["iv"] / record["model_iv"]).log().abs() / record["width"]).to_numpy()
        widening = recent_bound(points["date"].to_numpy(), record["date"].to_numpy(), scores, prior=1.0)
        factor = (pl.col("width") * widening).exp()
        bounds = (vol / factor).alias("model_low"), (vol * factor).alias("model_high")
        return found.filter(pl.col("iv").is_null()).select(vol, *bounds, "outside", "baseline_iv"), record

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
        return cls(recipe_from_json(about["recipe"]), network, members, Intervals(**about["intervals"]))

    def _probes(self, history: History, first: dt.date, last: dt.date, intervals: Intervals) -> pl.DataFrame:
        """A sample of the out-of-sample quotes before `last`, to see how the model has been doing."""
        start = max(history.days_before(first, DAYS_RECALLED), dt.date.fromisoformat(intervals.unseen_after) + ONE_DAY)
        stride = (pl.len().over("date") // _PROBES_A_DAY + 1) | 1
        blocks = history.blocks(start, last - ONE_DAY) or [(last, last - ONE_DAY)]
        probes = pl.concat(
            history.quotes(*block).drop("forward").filter(PLACE_IN_DAY % stride == 0) for block in blocks
        )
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

    def calibrate(self, snapshot: Snapshot) -> Surface:
        day = self.model.recipe.states(self.history, pl.Series("date", [snapshot.date]))
        return Surface.of(snapshot, MlpShape(self.model, day, snapshot.spot, snapshot.carry))


def recipe_to_json(recipe: Classic | Anchored) -> dict[str, Any]:
    """A recipe as it is stored, where its scaler goes by the name `seen`."""
    fields = asdict(recipe)
    return {"name": type(recipe).__name__.lower(), "seen": fields.pop("scaler"), **fields}


def recipe_from_json(stored: dict[str, Any]) -> Classic | Anchored:
    """The recipe that `recipe_to_json` gave."""
    fields = dict(stored)
    name, scaler = fields.pop("name"), Scaler(**fields.pop("seen"))
    if name == "classic":
        return Classic(scaler=scaler, **fields)
    return Anchored(Anchors(**fields.pop("anchors")), scaler=scaler, **fields)


def encode(recipe: Recipe, history: History, points: pl.DataFrame, threads: int | None = None) -> Encoded:
    """The inputs of points in order of date. No quote of a point's own day is read."""
    blocks = list(_encoded_blocks(recipe, history, points, threads))
    inputs, anchor, uncertainty = (
        np.concatenate([getattr(block, name) for block in blocks]) for name in ("inputs", "anchor", "uncertainty")
    )
    return Encoded(inputs, anchor, uncertainty, pl.concat(block.outside for block in blocks))


def _encoded_blocks(recipe: Recipe, history: History, points: pl.DataFrame, threads: int | None) -> Iterator[Encoded]:
    """The inputs, a span of days at a time, as a recipe may read all the quotes of the days before its points."""

    def encoded(start: int, end: int) -> Encoded:
        return recipe.encode(recipe.states(history, day_index(points[start:end])[0]), points[start:end])

    days = history.counts(points["date"][0], points["date"][-1])
    block = pl.col("kept").cum_sum() // (BLOCK_QUOTES // 2) + pl.int_range(pl.len()) // _MOST_DAYS_IN_A_BLOCK
    cuts = points["date"].search_sorted(days.filter(block.diff() > 0)["date"], "left")
    edges = sorted({0, *cuts, len(points)})
    if len(edges) == 2:
        yield encoded(0, len(points))
        return
    with ThreadPoolExecutor(min(thread_count(threads), _BLOCKS_AT_ONCE)) as pool:
        yield from pool.map(encoded, edges, edges[1:])
