"""The grid of a sweep, and the model of each of its runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from volcli.core import defaults
from volcli.core.checks import as_names, within
from volcli.core.errors import UsageError
from volcli.core.watch import Watch
from volcli.models.network import ACTIVATIONS
from volcli.models.protocol import Model, ModelLike, ModelOptions, cells_of
from volcli.models.registry import models_for

_AXES = {"arch": "archs", "act": "acts", "features": "features", "split": "splits"}
"""The field of the grid that varies each option."""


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

    def axes(self) -> dict[str, Sequence[Any]]:
        """The values to try of each option. A grid without a sound number of `seeds` is refused."""
        within("seeds", self.seeds, 1, 100)
        return {option: as_names(getattr(self, name)) for option, name in _AXES.items()} | dict(self.options)

    def models(self, shared: Model, kind: ModelLike | None, base: ModelOptions, watch: Watch) -> Sequence[Model]:
        """The model of each run. `shared` is the one that a name or class makes with the options that all have."""
        if (models := shared.across(self.axes(), self.seeds)) is not None:
            return models
        if not isinstance(kind, str | type):
            raise UsageError("A sweep sets its model's options, so it cannot take an instance.", "Give its class.")
        seeds = self.seeds if "seed" in shared.option_names() else 1
        if self.seeds not in (seeds, Grid.seeds):
            raise UsageError(f"`seeds` has no effect on {shared.name}, which draws nothing at random.", "Leave it out.")
        unset = {option for option, name in _AXES.items() if getattr(self, name) is getattr(Grid, name)}
        axes = {
            option: values for option, values in self.axes().items() if option in self.options or option not in unset
        }
        cells = cells_of(axes | {"seed": range(base.seed, base.seed + seeds)})
        option_sets = dict.fromkeys(ModelOptions(named=base.named, **cell) for cell in cells)
        return [models_for([kind], options, 1, watch.quietly())[0] for options in option_sets]
