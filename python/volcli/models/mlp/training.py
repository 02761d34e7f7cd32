"""The data of the network's training, prepared once for any number of networks."""

import datetime as dt
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from volcli.core.checks import date_range
from volcli.core.errors import UsageError
from volcli.core.units import POINTS, Flags, Floats, Floats32
from volcli.features.chains import days_of
from volcli.features.history import History
from volcli.features.splits import Split, make_split
from volcli.market.regions import COARSE, LEAST_QUOTES_TO_SCORE
from volcli.models.fitting import Problem, Rows
from volcli.models.mlp.anchored import Anchored
from volcli.models.mlp.classic import Classic
from volcli.models.mlp.inputs import Encoded, encode
from volcli.models.mlp.intervals import Intervals
from volcli.models.mlp.learning import Learned, as_rows, fitted_on, is_anchored
from volcli.models.mlp.market_state import MarketState
from volcli.models.mlp.model import AnyRecipe, FittedMlp
from volcli.models.mlp.recipe import FEATURES, TrainSpec
from volcli.models.mlp.rolling import Rolling
from volcli.models.network import Network

_LEAST_ROWS, _MOST_REPEATS = 70_000, 20
"""The rows up to which a short history is repeated, with new noise, so that an epoch has enough steps."""
_GAP_DAYS, _GAP_SHARE = 5, 0.2
_FEW_DAYS = 0.05
"""The share of days that may lack a required series and be left out, as publishers miss the odd day."""


@dataclass(frozen=True)
class Part:
    """Quotes with their inputs."""

    quotes: pl.DataFrame
    encoded: Encoded

    def only(self, is_wanted: Flags) -> "Part":
        """Some of its quotes. Where they lie together, nothing is copied."""
        rows = np.flatnonzero(is_wanted)
        chosen = slice(int(rows[0]), int(rows[-1]) + 1) if len(rows) and np.ptp(rows) + 1 == len(rows) else rows
        return Part(self.quotes[chosen], self.encoded.rows(chosen))


@dataclass(frozen=True)
class Prepared:
    """The data of a training job. It holds none of the test part's quotes, and none went into its inputs."""

    split: Split
    spec: TrainSpec
    recipe: AnyRecipe
    training: Part
    validation: Part

    def network(self, spec: TrainSpec) -> Network:
        return spec.network(self.training.encoded.inputs.shape[1])

    def problem(self, tail_weight: float) -> Problem:
        """The samples, weighted so that the loss is a mean squared error in vol, whatever the network predicts."""
        training, emphasis = self.training, tail_weights(self.training.quotes, tail_weight)
        vols = training.quotes["iv"].to_numpy()
        if isinstance(self.recipe, Rolling):
            rows = self._augmented(self.recipe, vols, emphasis)
        else:
            rows = self._rows(training.encoded, vols, emphasis)
        validation = self._rows(self.validation.encoded, self.validation.quotes["iv"].to_numpy(), 1.0)
        # Without an anchor, SOAP fits the whole vol more finely than bfloat16 allows, and would end 3% worse.
        needs_single = isinstance(self.recipe, Classic) and self.spec.optimiser == "soap"
        return Problem(rows, validation, POINTS * self._scale, mixed_precision=not needs_single)

    @cached_property
    def _scale(self) -> float:
        return float(np.sqrt(np.mean(self.recipe.sensitivity(self.training.encoded.anchor) ** 2)))

    def _rows(self, encoded: Encoded, vols: Floats, emphasis: Floats | float) -> Rows:
        return as_rows(self.recipe, encoded, vols, self._scale, emphasis)

    def _augmented(self, recipe: Rolling, vols: Floats, emphasis: Floats) -> Rows:
        """The training rows, and some again with inputs withheld. Where whole days are held out, they are blurred."""
        generator, encoded = np.random.default_rng([self.spec.split_seed or 0, 5]), self.training.encoded
        again, lacking, weight = recipe.withheld(encoded, generator)
        parts = [self._rows(encoded, vols, emphasis), self._rows(lacking, vols[again], weight * emphasis[again])]
        rows = Rows.joined(parts * min(math.ceil(_LEAST_ROWS / len(vols)), _MOST_REPEATS))
        if self.split.name != "random":
            recipe.blur(rows.inputs, generator)
        return rows

    def model(self, network: Network, members: Floats32, threads: int) -> tuple[FittedMlp, list[Floats]]:
        """The finished model, and its vols for the training and the validation part."""
        bare, parts = FittedMlp(self.recipe, network, members), (self.training, self.validation)
        vols = [bare.vols(part.encoded, threads) for part in parts]
        errors = [
            (part.encoded.uncertainty, np.log(part.quotes["iv"].to_numpy() / fitted))
            for part, fitted in zip(parts, vols, strict=True)
        ]
        intervals = Intervals.fit(errors[0], errors[1], self.training.quotes["date"][-1])
        if self.split.name != "random":
            intervals = replace(intervals, days=len(days_of(self.validation.quotes)))
        return FittedMlp(self.recipe, network, members, intervals, self._learned(network, members, threads)), vols

    def _learned(self, network: Network, members: Floats32, threads: int) -> Learned | None:
        """The members fitted on to the validation days too, from which it learns on."""
        if not isinstance(recipe := self.recipe, Rolling):
            return None
        parts = self.training, self.validation
        dates = np.concatenate([part.quotes["date"].to_numpy() for part in parts])
        rows = [self._rows(part.encoded, part.quotes["iv"].to_numpy(), 1.0) for part in parts]
        members = fitted_on(recipe, network, members, rows, dates, self.spec, threads)
        days = sum(len(days_of(part.quotes)) for part in parts)
        return Learned(dates.max().item(), members, members, days, self.split.first, self._scale)


def tail_weights(quotes: pl.DataFrame, power: float) -> Floats:
    """One over the count in each quote's region, to the power given, scaled to a mean of one."""
    cells = COARSE.cells(quotes)
    weights = np.maximum(np.bincount(cells), LEAST_QUOTES_TO_SCORE).astype(np.float64)[cells] ** -power
    return np.asarray(weights / weights.mean())


def split_of(history: History, spec: TrainSpec) -> tuple[Split, History]:
    """The split, and the history with its test part hidden."""
    counts = history.counts(*history.span(*date_range(spec.since, spec.until)))
    split = make_split(
        spec.split, counts, spec.split_seed or 0, spec.sample_sizes, with_test=spec.with_test, most_days=spec.most_days
    )
    if split.name == "time":
        allowed = counts.filter(pl.col("kept").cum_sum() <= pl.sum("kept") - len(split.test))
        return split, history.between(dt.date.min, allowed["date"][-1])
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
    if unknown := sorted(set(spec.series) - history.market.begun_by(dates[-1])):
        raise UsageError(
            f"`features` cannot be {unknown[0]!r}, which is no set of features, and no series of those days.",
            f"Choose from {', '.join(FEATURES)}, or name a series in `market_series()`.",
        )
    if history.is_pool and spec.features != "history":
        raise UsageError("Only `features='history'` can learn from several underlyings.", "Choose one with `symbol`.")
    inputs: Classic | MarketState | None = None
    if spec.recipe == "classic":
        inputs = Classic.choose(history, dates, spec)
    elif not history.is_pool:
        inputs = MarketState.choose(history, dates.to_numpy(), spec)
    is_optional = spec.features == "history" and spec.anchor != "vix"
    known = history.market.cover(quotes["date"].to_numpy(), inputs.required if inputs and not is_optional else [])
    if 0 < quotes["date"].filter(~known).n_unique() <= _FEW_DAYS * quotes["date"].n_unique():
        quotes, is_training = quotes.filter(known), is_training[known]
    training = quotes.filter(is_training)
    recipe: AnyRecipe
    if isinstance(inputs, Classic):
        recipe = inputs.fit(history, training)
    else:
        if inputs and inputs.indices:
            withheld = _days_with_gaps(dates, quotes["date"].filter(~is_training), spec)
            history = history.with_gaps(inputs.indices, withheld)
        if inputs and spec.features == "state":
            recipe = Anchored.fit(history, training, spec, inputs)
        else:
            recipe = Rolling.fit(history, training, spec, inputs)
    whole = Part(quotes, encode(recipe, history, quotes, threads))
    has_anchor = is_anchored(recipe, whole.encoded)
    # On the shortest histories a part has no other quotes.
    parts = (whole.only(own & has_anchor if (own & has_anchor).any() else own) for own in (is_training, ~is_training))
    return Prepared(split, spec, recipe, *parts)
