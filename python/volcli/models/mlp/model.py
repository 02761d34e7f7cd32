"""A trained network with its recipe and its error bars."""

import datetime as dt
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli.core.machine import thread_count
from volcli.core.units import Floats, Floats32
from volcli.features.history import BLOCK_QUOTES, Past
from volcli.market.quotes import PLACE_IN_DAY, values_of
from volcli.models.mlp.anchored import Anchored
from volcli.models.mlp.classic import Classic
from volcli.models.mlp.inputs import Encoded, Recipe
from volcli.models.mlp.intervals import DAYS_RECALLED, Intervals, recent_widening
from volcli.models.network import Network

_MOST_DAYS_IN_A_BLOCK = 400
_BLOCKS_AT_ONCE = 3
_PROBES_A_DAY = 200


@dataclass(frozen=True)
class Mlp:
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

    def predict(self, past: Past, points: pl.DataFrame, threads: int | None = None) -> pl.DataFrame:
        """`model_iv`, its 90% interval `model_low` to `model_high`, and `outside`, for points in order of date."""
        return self.predict_with_record(past, points, threads)[0]

    def predict_with_record(
        self, past: Past, points: pl.DataFrame, threads: int | None = None
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Also the model's recent record: a sample of earlier out-of-sample quotes, with its vols for them."""
        assert self.intervals
        intervals, probes = self.intervals, self._probes(past, points["date"][0], points["date"][-1], self.intervals)
        rows = pl.concat([points.select(probes.drop("iv").columns), probes], how="diagonal").sort(
            "date", maintain_order=True
        )
        found = pl.concat(
            pl.DataFrame(
                {
                    "model_iv": self.vols(encoded, threads),
                    "width": intervals.half_widths(encoded.doubt),
                    "outside": encoded.outside,
                }
            )
            for encoded in _encoded_blocks(self.recipe, past, rows, threads)
        ).hstack(rows)
        record, vol = found.drop_nulls("iv"), pl.col("model_iv")
        scores = values_of(record, (pl.col("iv") / vol).log().abs() / pl.col("width"))
        factor = (pl.col("width") * recent_widening(points["date"].to_numpy(), record["date"].to_numpy(), scores)).exp()
        bounds = (vol / factor).alias("model_low"), (vol * factor).alias("model_high")
        return found.filter(pl.col("iv").is_null()).select(vol, *bounds, "outside"), record

    def _probes(self, past: Past, first: dt.date, last: dt.date, intervals: Intervals) -> pl.DataFrame:
        """A sample of the out-of-sample quotes before `last`, to see how the model has been doing."""
        day = dt.timedelta(days=1)
        start = max(past.days_before(first, DAYS_RECALLED), dt.date.fromisoformat(intervals.unseen_after) + day)
        stride = (pl.len().over("date") // _PROBES_A_DAY + 1) | 1
        blocks = [*past.blocks(start, last - day)] or [(last, last - day)]
        probes = pl.concat(past.quotes(*block).drop("forward").filter(PLACE_IN_DAY % stride == 0) for block in blocks)
        return probes.filter(past.has_series(probes["date"], self.recipe.required))


def encode(recipe: Recipe, past: Past, points: pl.DataFrame, threads: int | None = None) -> Encoded:
    blocks = list(_encoded_blocks(recipe, past, points, threads))
    inputs, anchor, doubt = (
        np.concatenate([getattr(block, name) for block in blocks]) for name in ("inputs", "anchor", "doubt")
    )
    return Encoded(inputs, anchor, doubt, pl.concat(block.outside for block in blocks))


def _encoded_blocks(recipe: Recipe, past: Past, points: pl.DataFrame, threads: int | None) -> Iterator[Encoded]:
    """A span of days at a time, as history reads all the quotes of the days before its points."""
    days = past.dataset.counts(points["date"][0], points["date"][-1])
    block = pl.col("kept").cum_sum() // (BLOCK_QUOTES // 2) + pl.int_range(pl.len()) // _MOST_DAYS_IN_A_BLOCK
    cuts = points["date"].search_sorted(days.filter(block.diff() > 0)["date"], "left")
    edges = sorted({0, *cuts, len(points)})
    if len(edges) == 2:
        yield recipe.encode(past, points)
        return
    with ThreadPoolExecutor(min(thread_count(threads), _BLOCKS_AT_ONCE)) as pool:
        yield from pool.map(lambda start, end: recipe.encode(past, points[start:end]), edges, edges[1:])
