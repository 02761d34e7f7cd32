"""What this machine offers: cores, instruction sets and optional packages."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TypeVar

from volcli import _core
from volcli.core.checks import one_of, within
from volcli.core.errors import UsageError, VolcliError

T = TypeVar("T")
R = TypeVar("R")
MOST_THREADS = 1024
"""The most threads that a call may ask for."""
_cores, _simd_levels = cache(_core.cores), cache(_core.simd_levels)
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


def side_by_side(job: Callable[[T, int], R], items: Sequence[T], threads: int, most: int) -> list[R]:
    """Each item's result. Up to `most` jobs run at once, and each is told its share of the threads."""
    if (at_once := min(threads, len(items), most)) <= 1:
        return [job(item, threads) for item in items]
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(lambda item: job(item, threads // at_once), items))


def map_ahead(job: Callable[[T], R], items: Iterable[T], threads: int, ahead: int) -> Iterator[R]:
    """Each item's result, in order. Other threads work on up to `ahead` later items while the caller has one."""
    with ThreadPoolExecutor(threads) as pool:
        pending = deque[Future[R]]()
        for item in items:
            pending.append(pool.submit(job, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()


def simd_level() -> str:
    """The best instruction set here, unless `VOLCLI_SIMD` names another that the processor has."""
    levels = _simd_levels()
    return one_of("VOLCLI_SIMD", os.environ.get("VOLCLI_SIMD") or levels[0], levels)


def require_extra(module: str, extra: str, wanted_for: str) -> ModuleType:
    """The module of an optional dependency, which something is `wanted_for`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise VolcliError(
            f"{wanted_for} needs volcli's {extra} extra, which is not installed.",
            f'In a clone of volcli, run: pip install ".[{extra}]"',
        ) from error
