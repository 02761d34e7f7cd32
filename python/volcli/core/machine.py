"""What the core may use of this machine."""

import os
from functools import cache

from volcli import _core
from volcli.core.checks import one_of, within
from volcli.core.errors import UsageError

MOST_THREADS = 1024
"""The threads that a call may ask for."""
_cores = cache(_core.cores)
_first_process = cache(os.getpid)


def refuse_a_fork() -> None:
    """Stops a process that was forked after its parent read a table. Polars' threads are gone, and it would hang."""
    if _first_process() != os.getpid():
        raise UsageError(
            "This process was forked from one that had used volcli's tables, and would hang.",
            'Start workers with multiprocessing.get_context("spawn").',
        )


def thread_count(wanted: int | None = None) -> int:
    """The threads to use: those `wanted`, up to the cores that this process may use, or else all of those."""
    if wanted is None:
        return _cores()
    within("threads", wanted, 1, MOST_THREADS)
    return min(wanted, _cores())


def simd_level() -> str:
    """The best instruction set here, unless `VOLCLI_SIMD` names another that the processor has."""
    levels = _core.simd_levels()
    return one_of("VOLCLI_SIMD", os.environ.get("VOLCLI_SIMD") or levels[0], levels)
