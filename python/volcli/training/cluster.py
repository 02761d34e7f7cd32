"""Training on a Dask cluster. Workers need volcli and no store: arrays go out and weights come back."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from volcli.core.cluster import connected
from volcli.core.watch import Watch
from volcli.models.fitting import Epoch, Problem, Weights, fit_networks
from volcli.models.mlp.plugin import Fitter
from volcli.models.network import Network, Schedule


def _fit_on_worker(problem: Problem, network: Network, schedules: list[Schedule]) -> tuple[Weights, list[Epoch]]:
    epochs: list[Epoch] = []
    return fit_networks(problem, network, schedules, 1, epochs.extend), epochs


@contextmanager
def cluster(address: str) -> Iterator[tuple[Fitter, int]]:
    """A stand-in for `fit_networks`, and how many fits the cluster can run at once."""
    copies: dict[int, tuple[Problem, object]] = {}
    sending = threading.Lock()

    def fit(
        problem: Problem,
        network: Network,
        schedules: list[Schedule],
        _: int,
        on_epochs: Callable[[list[Epoch]], object],
        watch: Watch,
    ) -> Weights:
        with sending:
            if id(problem) not in copies:
                copies[id(problem)] = problem, workers.share(problem)
        future = workers.submit(_fit_on_worker, copies[id(problem)][1], network, schedules)
        fitted: Weights
        fitted, epochs = workers.result(future, watch)
        on_epochs(epochs)
        return fitted

    with connected(address) as workers:
        yield fit, workers.slots
