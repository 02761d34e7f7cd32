"""Training of networks on arrays, while the calling thread stays free to report and to stop them."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from volcli import _core
from volcli.core.errors import FitError
from volcli.core.machine import simd_level
from volcli.core.units import Floats, Floats32, Ints
from volcli.core.watch import UNWATCHED, Watch
from volcli.models.network import Network, Schedule

_POLL_SECONDS = 0.1
_DIVERGED = 1.5
"""The ratio of a final loss to both that of predicting zero and the best before, beyond which it is no fit."""
_BLOWN_UP = 1000
"""The error after which the units are saturated, even if the loss comes down again. Outputs are of order one."""
_NEGLIGIBLE = 0.02
"""The error that first weights leave where there is nothing to learn."""
_HASTY_RATE = 0.1

_Report = tuple[int, float, float | None, float, Floats32]
"""One member's epoch, as the core gives it: the fields of `Epoch`, with losses for errors."""


@dataclass(frozen=True)
class Rows:
    """Samples to train or to validate on."""

    inputs: Floats32
    targets: Floats32
    weights: Floats32

    @classmethod
    def of(cls, inputs: np.ndarray, targets: Floats, weights: Floats) -> "Rows":
        return cls(*(np.asarray(values, np.float32) for values in (inputs, targets, weights)))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """Several sets of samples, one after another."""
        return cls(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in ("inputs", "targets", "weights"))
        )

    def at(self, chosen: Ints | slice) -> "Rows":
        """Some of the samples."""
        inputs = self.inputs[chosen] if isinstance(chosen, slice) else self.inputs.take(chosen, axis=0)
        return Rows(inputs, self.targets[chosen], self.weights[chosen])

    def packed(self, *, mixed_precision: bool = False) -> _core.Samples:
        """The rows as the core reads them. Mixed precision rounds them, on a processor that trains faster so."""
        # Arrays from a cluster are views into a message, and may start at any byte.
        inputs, targets, weights = (np.require(values, requirements=("C", "A")) for values in vars(self).values())
        return _core.Samples(inputs, targets, weights, simd_level() if mixed_precision else None)


@dataclass(frozen=True)
class Problem:
    """What a network is trained and validated on."""

    training: Rows
    validation: Rows | None = None
    error_scale: float = 1.0
    """The factor that turns the root of a loss into the unit that errors are reported in."""
    mixed_precision: bool = False
    """Whether training may multiply in bfloat16, which blurs its outputs by a few parts in a thousand."""

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """The arrays alone, for a cluster, on which each worker packs its own samples."""
        return Problem, (self.training, self.validation, self.error_scale, self.mixed_precision)

    @cached_property
    def samples(self) -> tuple[_core.Samples, _core.Samples | None]:
        training = self.training.packed(mixed_precision=self.mixed_precision)
        return training, self.validation.packed() if self.validation else None


@dataclass(frozen=True)
class Epoch:
    """One pass over the training quotes, with its errors averaged over the members."""

    number: int
    train: float
    validation: float
    seconds: float
    members: Floats32 | None


@dataclass(frozen=True)
class Weights:
    """The trained parameters of each member, and the time that training took."""

    members: Floats32
    seconds: float


Fitter = Callable[[Problem, Network, list[Schedule], int, Callable[[list[Epoch]], object], Watch], Weights]
"""`fit_networks`, or what stands in for it on a cluster."""


def fit_networks(
    problem: Problem,
    network: Network,
    schedules: list[Schedule],
    threads: int,
    on_epochs: Callable[[list[Epoch]], object] = lambda _: None,
    watch: Watch = UNWATCHED,
) -> Weights:
    """One network for each schedule. All run at once, so that each epoch can be shown for the whole ensemble."""
    samples, kernel = problem.samples, network.kernel(max(1, threads // len(schedules)))
    monitors = [_core.Monitor() for _ in schedules]
    pending: list[list[_Report]] = [[] for _ in schedules]
    errors: list[float] = []

    def train(schedule: Schedule, monitor: _core.Monitor) -> tuple[Floats32, float]:
        initial = network.first_parameters(np.random.default_rng(schedule.seed), schedule.first_scale)
        return kernel.train(initial, *samples, schedule, monitor), time.perf_counter()

    def report() -> None:
        for queue, monitor in zip(pending, monitors, strict=True):
            queue.extend(monitor.take_epochs())
        epochs = [_merged(reports, problem.error_scale) for reports in zip(*pending, strict=False)]
        for queue in pending:
            del queue[: len(epochs)]
        if epochs:
            errors.extend(epoch.train for epoch in epochs)
            on_epochs(epochs)

    start = time.perf_counter()
    # Under a thread limit the members take turns, and an epoch is shown when the last of them reaches it.
    with ThreadPoolExecutor(min(threads, len(schedules))) as pool:
        try:
            jobs = [pool.submit(train, *job) for job in zip(schedules, monitors, strict=True)]
            while True:
                done, running = wait(jobs, _POLL_SECONDS, FIRST_EXCEPTION)
                for job in done:
                    job.result()
                if not running:
                    break
                watch.check()
                report()
        except _core.Diverged as error:
            raise _diverged(schedules[0], str(error).capitalize()) from None
        finally:
            for monitor in monitors:
                monitor.cancel()
    report()
    _check_convergence(errors, problem, schedules[0])
    results = [job.result() for job in jobs]
    return Weights(np.stack([parameters for parameters, _ in results]), max(end for _, end in results) - start)


def _merged(reports: tuple[_Report, ...], scale: float) -> Epoch:
    numbers, train, validation, seconds, members = zip(*reports, strict=True)
    train_error, validation_error = (
        math.nan if None in losses else scale * math.sqrt(sum(losses) / len(losses)) for losses in (train, validation)
    )
    return Epoch(numbers[0], train_error, validation_error, max(seconds), np.array(members))


def _check_convergence(errors: list[float], problem: Problem, schedule: Schedule) -> None:
    rows, is_hasty = problem.training, schedule.rate > _HASTY_RATE
    untrained = problem.error_scale * math.sqrt(np.mean(rows.weights * rows.targets**2))
    if errors[-1] > _DIVERGED * max(untrained, _NEGLIGIBLE * problem.error_scale) and (
        errors[-1] > _DIVERGED * min(errors) or is_hasty
    ):
        cause = f"Training diverged: its error ended at {errors[-1]:.3g}, against {untrained:.3g} without any"
        raise _diverged(schedule, cause)
    if is_hasty and max(errors) > _BLOWN_UP * problem.error_scale:
        raise _diverged(schedule, f"Training diverged: its error reached {max(errors):,.0f}")


def _diverged(schedule: Schedule, cause: str) -> FitError:
    return FitError(
        f"{cause}.", f"The learning rate of {schedule.rate:g} is too high: try `lr={min(schedule.rate / 10, 0.005):g}`."
    )
