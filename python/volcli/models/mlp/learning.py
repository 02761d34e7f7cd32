"""Learning on after training: a few small steps after each day, on its quotes and on a memory of the days before."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.units import Floats, Floats32
from volcli.models.fitting import Rows
from volcli.models.mlp.recipe import Encoded, Recipe, TrainSpec
from volcli.models.mlp.rolling import Rolling
from volcli.models.network import Network, Schedule

MEMORY_ROWS = 8192
_MEMORY_DAYS = 60
"""The mean age, in days with quotes, of what is remembered."""
_FEW_DAYS = 15
"""The days of underlyings after which half of the network's correction is applied."""
_DAILY = Schedule(epochs=1, batch=256, rate=7e-4, final_rate=0.0, huber_threshold=2.0)
_DAILY_ROWS, _FRESH_ROWS = 2560, 512
"""The rows of a day's update, and how many of them are drawn from that day."""
_FINAL_ROWS, _FINAL_RATE = 40_000, 0.0025


@dataclass(frozen=True)
class Learned:
    """An ensemble as it stands after a day."""

    until: dt.date
    """The last day that it has learned from."""
    members: Floats32
    memory: Floats32
    """A sample of recent quotes, a row for each: the inputs, the target and the weight."""
    scale: float
    """The sensitivity at which a quote has the weight of one."""
    days: int
    """The days of underlyings that it has learned from."""
    record: pl.DataFrame | None = None
    """A sample of the last days' quotes, with the vols that it gave them before it had seen them."""

    @classmethod
    def after_training(
        cls,
        recipe: Rolling,
        network: Network,
        members: Floats32,
        rows_at: Callable[[np.ndarray], Floats32],
        dates: pl.Series,
        scale: float,
        seen: int,
        spec: TrainSpec,
    ) -> "Learned":
        """The trained members, fitted on to all the days allowed. `rows_at` takes positions in the sorted `dates`."""
        generator = np.random.default_rng([spec.seed, 3])
        days = dates.rle_id().to_numpy()
        fading = np.cumsum(np.exp((days.astype(np.float64) - days[-1]) / _MEMORY_DAYS))

        def recent(count: int) -> np.ndarray:
            return np.searchsorted(fading, fading[-1] * generator.random(count))

        # The last days were held out to validate on, so half the sample is of those and their neighbours.
        drawn = np.concatenate([recent(_FINAL_ROWS // 2), generator.integers(len(dates), size=_FINAL_ROWS // 2)])
        rate = min(spec.lr or _FINAL_RATE, _FINAL_RATE)
        schedule = replace(spec.schedules()[0], epochs=1, batch=512, rate=rate)
        members = _stepped(recipe, network, members, rows_at(drawn), schedule, generator)
        return cls(dates[-1], members, rows_at(recent(MEMORY_ROWS)), scale, seen)

    def serving(self, network: Network) -> Floats32:
        """The members as they forecast. After a few days they know mostly those days' accidents, so they say less."""
        members = self.members.copy()
        members[:, -network.hidden[-1] - 1 :] *= self.days**2 / (self.days**2 + _FEW_DAYS**2)
        return members

    def after(self, date: dt.date, recipe: Rolling, network: Network, rows: Floats32, underlyings: int) -> "Learned":
        """The ensemble once it has seen the rows of the next day."""
        generator = np.random.default_rng([date.toordinal(), 4])
        fresh = rows[generator.integers(len(rows), size=_FRESH_ROWS)]
        recalled = self.memory[generator.integers(len(self.memory), size=_DAILY_ROWS - _FRESH_ROWS)]
        members = _stepped(recipe, network, self.members, np.vstack([fresh, recalled]), _DAILY, generator)
        memory, count = self.memory.copy(), len(self.memory) // _MEMORY_DAYS
        memory[generator.choice(len(memory), count, replace=False)] = fresh[:count]
        return replace(self, until=date, members=members, memory=memory, days=self.days + underlyings)


def targets_and_weights(recipe: Recipe, encoded: Encoded, vols: Floats, scale: float) -> tuple[Floats, Floats]:
    """What the network should give, and the weights that make the loss a mean squared error in vol."""
    weights = (recipe.sensitivity(encoded.anchor) / scale) ** 2
    if isinstance(recipe, Rolling) and recipe.is_pooled and encoded.rolled is not None:
        # Without an earlier chain, nothing says where a pool's underlying stands.
        weights = np.where(np.isnan(encoded.rolled), 0, weights)
    return recipe.targets(encoded.anchor, vols), weights


def as_rows(recipe: Rolling, encoded: Encoded, vols: Floats, scale: float) -> Floats32:
    """Quotes as they are remembered."""
    ends = np.column_stack(targets_and_weights(recipe, encoded, vols, scale)).astype(np.float32)
    return np.hstack([encoded.inputs, ends])


def _stepped(
    recipe: Rolling,
    network: Network,
    members: Floats32,
    rows: Floats32,
    schedule: Schedule,
    generator: np.random.Generator,
) -> Floats32:
    recipe.blur(rows, generator)
    samples, kernel = Rows(rows[:, :-2], rows[:, -2], rows[:, -1]).packed(), network.kernel(1)
    return np.stack(
        [
            kernel.train(parameters, samples, None, replace(schedule, seed=seed), _core.Monitor())
            for seed, parameters in enumerate(members)
        ]
    )
