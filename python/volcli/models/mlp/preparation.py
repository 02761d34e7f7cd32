"""The data of a training job, prepared once for any number of networks."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli.core.checks import date_range
from volcli.core.units import POINTS, Floats, Floats32
from volcli.features.history import Past
from volcli.features.splits import Split, make_split
from volcli.market.regions import COARSE, LEAST_QUOTES_TO_SCORE
from volcli.models.fitting import Problem, Rows
from volcli.models.mlp.anchored import Anchored
from volcli.models.mlp.anchors import Anchors
from volcli.models.mlp.classic import Classic
from volcli.models.mlp.inputs import Encoded
from volcli.models.mlp.intervals import Intervals
from volcli.models.mlp.model import Mlp, encode
from volcli.models.mlp.spec import TrainSpec
from volcli.models.network import Network
from volcli.store.datasets import Dataset

_FEW_DAYS = 0.05
"""Publishers miss the odd day. Up to this share may lack a required series and be left out; more is an error."""


@dataclass(frozen=True)
class Part:
    quotes: pl.DataFrame
    encoded: Encoded


@dataclass(frozen=True)
class Prepared:
    """It holds none of the test part's quotes, and none went into its inputs."""

    split: Split
    recipe: Classic | Anchored
    training: Part
    validation: Part

    def network(self, spec: TrainSpec) -> Network:
        return spec.network(self.training.encoded.inputs.shape[1])

    def problem(self, tail_weight: float) -> Problem:
        """Weighted so that the loss is a mean squared error in vol, whatever the network predicts."""
        scale = float(np.sqrt(np.mean(self.recipe.sensitivity(self.training.encoded.anchor) ** 2)))

        def rows(part: Part, emphasis: Floats | float) -> Rows:
            anchor = part.encoded.anchor
            weights = emphasis * (self.recipe.sensitivity(anchor) / scale) ** 2
            targets = self.recipe.targets(anchor, part.quotes["iv"].to_numpy())
            return Rows.of(part.encoded.inputs, targets, weights)

        return Problem(
            rows(self.training, tail_weights(self.training.quotes, tail_weight)),
            rows(self.validation, 1.0),
            POINTS * scale,
        )

    def model(self, network: Network, members: Floats32, threads: int) -> tuple[Mlp, list[Floats]]:
        """The finished model, and its vols for the training and the validation part."""
        bare, parts = Mlp(self.recipe, network, members), (self.training, self.validation)
        vols = [bare.vols(part.encoded, threads) for part in parts]
        errors = [
            (part.encoded.doubt, np.log(part.quotes["iv"].to_numpy() / fitted))
            for part, fitted in zip(parts, vols, strict=True)
        ]
        intervals = Intervals.fit(errors[0], errors[1], self.training.quotes["date"][-1])
        return Mlp(self.recipe, network, members, intervals), vols


def tail_weights(quotes: pl.DataFrame, power: float) -> Floats:
    """One over the count in each quote's region, to the power given, scaled to a mean of one."""
    cells = COARSE.cells(quotes)
    weights = np.maximum(np.bincount(cells), LEAST_QUOTES_TO_SCORE).astype(np.float64)[cells] ** -power
    return np.asarray(weights / weights.mean())


def split_of(dataset: Dataset, spec: TrainSpec) -> tuple[Split, Past]:
    """The split, and the data set with its test part hidden."""
    counts = dataset.counts(*dataset.span(*date_range(spec.since, spec.until)))
    split = make_split(spec.split, counts, spec.split_seed or 0, spec.sample_sizes, with_test=spec.with_test)
    return split, Past(dataset, hidden=split.test + Past(dataset).position_of(split.first))


def prepare(dataset: Dataset, spec: TrainSpec, threads: int, used_on: dt.date | None = None) -> Prepared:
    """`used_on` is the first day that the model serves, if later than its own. It reads the series fresh then."""
    split, past = split_of(dataset, spec)
    rows = np.concatenate([split.train, split.validation])
    order = np.argsort(rows, kind="stable")
    quotes, is_training = past.take(split.first, split.last, rows[order]), order < len(split.train)
    dates = quotes["date"].filter(is_training).unique(maintain_order=True)
    inputs: Classic | Anchors = (
        Classic.choose(past, dates, spec)
        if spec.recipe == "classic"
        else Anchors.choose(past, dates, used_on or split.last, spec)
    )
    known = past.has_series(quotes["date"], inputs.required)
    if 0 < quotes["date"].filter(~known).n_unique() <= _FEW_DAYS * quotes["date"].n_unique():
        quotes, is_training = quotes.filter(known), is_training[known]
    training = quotes.filter(is_training)
    recipe = inputs.fit(past, training) if isinstance(inputs, Classic) else Anchored.fit(past, training, spec, inputs)
    encoded = encode(recipe, past, quotes, threads)

    def part(chosen: np.ndarray) -> Part:
        return Part(
            quotes.filter(chosen),
            Encoded(
                encoded.inputs[chosen], encoded.anchor[chosen], encoded.doubt[chosen], encoded.outside.filter(chosen)
            ),
        )

    return Prepared(split, recipe, part(is_training), part(~is_training))
