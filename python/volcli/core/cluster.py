"""A connection to a Dask cluster."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from volcli.core.errors import VolcliError
from volcli.core.machine import require_extra
from volcli.core.watch import Watch

_CONNECT_SECONDS = 10
_LARGE_TASK_WARNING = "distributed.admin.large-graph-warning-threshold"


@dataclass(frozen=True)
class Cluster:
    """Workers that run functions. The scheduler runs a task again if its worker dies."""

    client: Any
    slots: int
    """How many tasks can run at once."""

    def submit(self, function: Callable[..., object], *arguments: object) -> Any:  # noqa: ANN401
        """Dask's future of a call. Any argument may be such a future."""
        return self.client.submit(function, *arguments, pure=False)

    def share(self, value: object) -> Any:  # noqa: ANN401
        """A future of something that many tasks read. With `scatter`, it would be lost along with its worker."""
        return self.submit(_unwrapped, _Wrapped(value))

    def result(self, future: Any, watch: Watch) -> Any:  # noqa: ANN401
        """What a task returned, once it has."""
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(0.1):
            watch.check()
        try:
            return future.result()
        except VolcliError:
            raise
        except Exception as error:
            raise VolcliError(
                f"The cluster could not run a task: {error}.",
                "Check that its workers have this volcli, and run the command again to resume.",
            ) from error


class _Wrapped:
    """A value that Dask does not search for futures."""

    def __init__(self, value: object) -> None:
        self.value = value


def _unwrapped(wrapped: _Wrapped) -> object:
    return wrapped.value


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    """The cluster of the scheduler at an address."""
    distributed = require_extra("distributed", "dask", "`scheduler`")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise VolcliError(
            f"No Dask scheduler answers at {address}.", "Check the address, such as tcp://host:8786."
        ) from error
    with client, require_extra("dask.config", "dask", "`scheduler`").set({_LARGE_TASK_WARNING: "4 GiB"}):
        if not (slots := sum(client.nthreads().values())):
            raise VolcliError(
                f"The Dask scheduler at {address} has no workers.", "Start some with `dask worker ADDRESS`."
            )
        yield Cluster(client, slots)
