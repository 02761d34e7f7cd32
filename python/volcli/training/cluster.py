"""Training on a Dask cluster. Workers need volcli and no store: arrays go out and weights come back."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from volcli.core.errors import FitError, VolcliError
from volcli.core.extras import require_extra
from volcli.core.watch import Watch
from volcli.models.fitting import Epoch, Problem, Weights, fit_networks
from volcli.models.network import Network, Schedule
from volcli.training.trainer import Fitter

_CONNECT_SECONDS = 10
_LARGE_TASK_WARNING = "distributed.admin.large-graph-warning-threshold"


def _held(problem: Problem) -> Problem:
    return problem


def _fit_on_worker(problem: Problem, network: Network, schedules: list[Schedule]) -> tuple[Weights, list[Epoch]]:
    epochs: list[Epoch] = []
    return fit_networks(problem, network, schedules, 1, epochs.extend), epochs


@contextmanager
def cluster(address: str) -> Iterator[tuple[Fitter, int]]:
    """A stand-in for `fit_networks`, and how many fits the cluster can run at once."""
    distributed = require_extra("distributed", "dask", "`scheduler`")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise VolcliError(
            f"No Dask scheduler answers at {address}.", "Check the address, such as tcp://host:8786."
        ) from error
    copies: dict[int, tuple[Problem, Any]] = {}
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
            # A task, which the scheduler runs again if its workers die. `scatter` would lose the data, or hang.
            if id(problem) not in copies:
                copies[id(problem)] = problem, client.submit(_held, problem, pure=False)
        future = client.submit(_fit_on_worker, copies[id(problem)][1], network, schedules, pure=False)
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(0.1):
            watch.check()
        try:
            fitted, epochs = future.result()
        except FitError:
            raise
        except Exception as error:
            raise VolcliError(
                f"The cluster could not run a fit: {error}.",
                "Check that its workers have this volcli, and run the sweep again to resume.",
            ) from error
        on_epochs(epochs)
        return fitted

    with client, require_extra("dask.config", "dask", "`scheduler`").set({_LARGE_TASK_WARNING: "4 GiB"}):
        if not (slots := sum(client.nthreads().values())):
            raise VolcliError(
                f"The Dask scheduler at {address} has no workers.", "Start some with `dask worker ADDRESS`."
            )
        yield fit, slots
