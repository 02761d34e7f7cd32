"""The network as a model, and the data of its training, prepared once for any number of networks."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from volcli.core.checks import date_range
from volcli.core.units import POINTS, Floats, Floats32
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import History
from volcli.market.regions import COARSE, LEAST_QUOTES_TO_SCORE
from volcli.models.fitting import Problem, Rows, fit_networks
from volcli.models.mlp.anchored import Anchored, Anchors
from volcli.models.mlp.classic import Classic
from volcli.models.mlp.model import FittedMlp, InformedMlp, Intervals, encode
from volcli.models.mlp.recipe import Encoded, TrainSpec
from volcli.models.mlp.splits import Split, make_split
from volcli.models.network import Network
from volcli.models.protocol import Model, days_to_learn_from

_GAP_DAYS, _GAP_SHARE = 5, 0.2
_FEW_DAYS = 0.05
"""The share of days that may lack a required series and be left out, as publishers miss the odd day."""


@dataclass(frozen=True)
class Mlp(Model):
    """The network that maps a contract and the day's market state to a vol. Its stored form is a run."""

    name = "mlp"
    caveat = "reads none of the day's quotes, whatever is hidden"
    spec: TrainSpec = field(default_factory=TrainSpec)
    threads: int = 1
    watch: Watch = UNWATCHED

    @classmethod
    def option_names(cls) -> tuple[str, ...]:
        return "arch", "act", "seed", "threads", "watch"

    @classmethod
    def with_options(cls, threads: int = 1, watch: Watch = UNWATCHED, **options: Any) -> Self:  # noqa: ANN401
        return cls(TrainSpec(**options), threads, watch)

    def train(self, history: History) -> InformedMlp:
        spec = self.spec.for_later_use(days_to_learn_from(history, self.name))
        prepared = prepare(history, spec, self.threads)
        problem, network = prepared.problem(spec.tail_weight), prepared.network(spec)
        weights = fit_networks(problem, network, spec.schedules(), self.threads, watch=self.watch)
        return prepared.model(network, weights.members, self.threads)[0].following(history)


@dataclass(frozen=True)
class Part:
    """Quotes with their inputs."""

    quotes: pl.DataFrame
    encoded: Encoded


@dataclass(frozen=True)
class Prepared:
    """The data of a training job. It holds none of the test part's quotes, and none went into its inputs."""

    split: Split
    recipe: Classic | Anchored
    training: Part
    validation: Part

    def network(self, spec: TrainSpec) -> Network:
        return spec.network(self.training.encoded.inputs.shape[1])

    def problem(self, tail_weight: float) -> Problem:
        """The samples, weighted so that the loss is a mean squared error in vol, whatever the network predicts."""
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

    def model(self, network: Network, members: Floats32, threads: int) -> tuple[FittedMlp, list[Floats]]:
        """The finished model, and its vols for the training and the validation part."""
        bare, parts = FittedMlp(self.recipe, network, members), (self.training, self.validation)
        vols = [bare.vols(part.encoded, threads) for part in parts]
        errors = [
            (part.encoded.uncertainty, np.log(part.quotes["iv"].to_numpy() / fitted))
            for part, fitted in zip(parts, vols, strict=True)
        ]
        intervals = Intervals.fit(errors[0], errors[1], self.training.quotes["date"][-1])
        return FittedMlp(self.recipe, network, members, intervals), vols


def tail_weights(quotes: pl.DataFrame, power: float) -> Floats:
    """One over the count in each quote's region, to the power given, scaled to a mean of one."""
    cells = COARSE.cells(quotes)
    weights = np.maximum(np.bincount(cells), LEAST_QUOTES_TO_SCORE).astype(np.float64)[cells] ** -power
    return np.asarray(weights / weights.mean())


def split_of(history: History, spec: TrainSpec) -> tuple[Split, History]:
    """The split, and the history with its test part hidden."""
    counts = history.counts(*history.span(*date_range(spec.since, spec.until)))
    split = make_split(spec.split, counts, spec.split_seed or 0, spec.sample_sizes, with_test=spec.with_test)
    return split, history.hiding(split.first, split.test)


def _days_with_gaps(training: pl.Series, validation: pl.Series, spec: TrainSpec) -> pl.Series:
    """The training days on which the optional indices are withheld, so that one network learns to do without them."""
    stretch = np.arange(len(training)) // _GAP_DAYS
    is_gap = np.random.default_rng([spec.split_seed or 0, 2]).random(stretch[-1] + 1) < _GAP_SHARE
    return training.filter(is_gap[stretch] & (stretch > 0) & ~training.is_in(validation.unique().implode()).to_numpy())


def prepare(history: History, spec: TrainSpec, threads: int) -> Prepared:
    """The split's training and validation parts, with the recipe fitted to the first."""
    split, history = split_of(history, spec)
    rows = np.concatenate([split.train, split.validation])
    order = np.argsort(rows, kind="stable")
    quotes, is_training = history.take(split.first, split.last, rows[order]), order < len(split.train)
    dates = quotes["date"].filter(is_training).unique(maintain_order=True)
    inputs: Classic | Anchors = (
        Classic.choose(history, dates, spec) if spec.recipe == "classic" else Anchors.choose(history, dates, spec)
    )
    known = history.has_series(quotes["date"], inputs.required)
    if 0 < quotes["date"].filter(~known).n_unique() <= _FEW_DAYS * quotes["date"].n_unique():
        quotes, is_training = quotes.filter(known), is_training[known]
    training = quotes.filter(is_training)
    if isinstance(inputs, Anchors):
        history = history.with_gaps(inputs.indices, _days_with_gaps(dates, quotes["date"].filter(~is_training), spec))
    recipe = (
        inputs.fit(history, training) if isinstance(inputs, Classic) else Anchored.fit(history, training, spec, inputs)
    )
    encoded = encode(recipe, history, quotes, threads)

    def part(chosen: np.ndarray) -> Part:
        return Part(
            quotes.filter(chosen),
            Encoded(
                encoded.inputs[chosen],
                encoded.anchor[chosen],
                encoded.uncertainty[chosen],
                encoded.outside.filter(chosen),
            ),
        )

    return Prepared(split, recipe, part(is_training), part(~is_training))
