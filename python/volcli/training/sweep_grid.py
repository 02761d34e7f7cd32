"""The grid of a sweep, and the model of each of its runs."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from volcli.core import defaults
from volcli.core.checks import as_names, within
from volcli.core.errors import UsageError
from volcli.models.mlp.recipe import TrainSpec
from volcli.models.network import ACTIVATIONS
from volcli.models.protocol import Model, ModelOptions

MOST_RUNS = 5000
"""The most runs in a sweep."""


@dataclass(frozen=True)
class Grid:
    """The axes of a sweep. The defaults are the classic grid."""

    archs: Sequence[str] = ("4x4", "16x16x16", "128x128")
    """The widths of the hidden layers."""
    acts: Sequence[str] = ACTIVATIONS
    """The activations of the hidden layers."""
    features: Sequence[str] = ("state",)
    """The feature sets."""
    splits: Sequence[str] = ("random", "time")
    """The splits."""
    seeds: int = defaults.SWEEP_SEEDS
    """The number of seeds."""
    options: Mapping[str, Sequence[object]] = field(default_factory=dict)
    """The values to try of a model that is not the network, by option, such as `{"factors": [5, 9]}`."""

    def option_sets(self, model: Model, base: ModelOptions) -> list[ModelOptions]:
        """The options of each run of a model that is not the network. The classic grid's axes are left out."""
        within("seeds", self.seeds, 1, 100)
        named = {"arch": self.archs, "act": self.acts, "features": self.features, "split": self.splits}
        classic = (Grid.archs, Grid.acts, Grid.features, Grid.splits)
        axes: dict[str, Sequence[object]] = {
            name: as_names(axis)
            for (name, axis), default in zip(named.items(), classic, strict=True)
            if axis is not default
        }
        seeds = self.seeds if "seed" in model.option_names() else 1
        if self.seeds not in (seeds, Grid.seeds):
            raise UsageError(f"`seeds` has no effect on {model.name}, which draws nothing at random.", "Leave it out.")
        axes |= {**self.options, "seed": range(base.seed, base.seed + seeds)}
        _check_size(math.prod(map(len, axes.values())))
        cells: Iterable[dict[str, Any]] = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
        return list(dict.fromkeys(ModelOptions(named=base.named, **cell) for cell in cells))

    def specs(self, base: TrainSpec) -> list[TrainSpec]:
        """The completed spec of each run."""
        base.check_unset("Leave it out, and give it in the Grid.", "arch", "act", "features", "split")
        base.check_unset("Leave it out: seed draws the split of every run.", "split_seed")
        within("seeds", self.seeds, 1, 100)
        if self.options:
            name = min(self.options)
            raise UsageError(f"A sweep of the network cannot vary `{name}`.", "Leave it out, or choose a `model`.")
        axes = splits, feature_sets, archs, acts = [
            as_names(axis) for axis in (self.splits, self.features, self.archs, self.acts)
        ]
        _check_size(math.prod(map(len, axes)) * self.seeds)
        # Only `state` is in both recipes. It goes with `history`, so that the two differ in nothing else.
        state = "anchored" if "history" in map(str.lower, feature_sets) else "classic"
        specs = (
            replace(
                base,
                recipe=base.recipe or (state if features.lower() == "state" else None),
                split=split,
                features=features,
                arch=arch,
                act=act,
                seed=base.seed + offset,
                split_seed=base.seed,
            ).completed()
            for split, features, offset, arch, act in product(splits, feature_sets, range(self.seeds), archs, acts)
        )
        return list(dict.fromkeys(specs))


def _check_size(runs: int) -> None:
    if not 1 <= runs <= MOST_RUNS:
        raise UsageError(f"That grid has {runs:,} runs.", f"It needs at least one, and the limit is {MOST_RUNS:,}.")
