"""Timing, and printing what was measured as Markdown tables."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

REAL_DATA = Path(os.environ.get("VOLCLI_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
VOLCLI = (Path(sys.executable).with_name("volcli"),)
_MOST_BYTES_USED = 4 << 30


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def best_of(*timers: Callable[[], float], rounds: int = 3) -> list[float]:
    """The timers take turns, so that a busy spell on the machine falls on all alike."""
    return [min(times) for times in zip(*([timer() for timer in timers] for _ in range(rounds)), strict=True)]


def timer(job: Callable[[], object]) -> Callable[[], float]:
    return lambda: seconds(job)


@dataclass(frozen=True)
class Usage:
    seconds: float
    cores: float
    gibibytes: float


def process(*command: object) -> Usage:
    """A whole process: its time, the cores that it kept busy, and its peak memory."""
    # Through a small launcher, as a child's peak would otherwise start at this process's size.
    launcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    settings = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    # A virtual machine hands idle memory back to its host, and taking it again can double a hungry program's time.
    np.ones(_MOST_BYTES_USED, np.uint8)
    report = subprocess.check_output([sys.executable, "-c", launcher, *map(str, command)], env=settings)
    wall, busy, peak = map(float, report.split())
    return Usage(wall, busy / wall, peak / 2 ** (30 if sys.platform == "darwin" else 20))


def table(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def beside(ratio: float, target: float | None = None) -> tuple[str, str]:
    """The cells of a ratio and of its target, which says if it is missed."""
    if target is None:
        return f"{ratio:.3g}x", ""
    return f"{ratio:.3g}x", f"{target:g}x" if ratio >= target else f"{target:g}x, MISSED"


def has_real_data() -> bool:
    if not (found := (REAL_DATA / "chains").is_dir()):
        print(f"\nSkipped what needs vendors' data, which is not at {REAL_DATA}. Set VOLCLI_TEST_DATA.")
    return found
