"""The real dashboard in a pseudo-terminal, with 100 runs in the store."""

import fcntl
import os
import pty
import select
import statistics
import struct
import subprocess
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager

import volcli
from benchmarks.measuring import VOLCLI, row, table

COLUMNS, LINES = 160, 48


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def read_for(self, seconds: float, until: bytes | None = None) -> bytes:
        received, deadline = b"", time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and not (until and until in received):
            if select.select([self.descriptor], [], [], left)[0]:
                received += os.read(self.descriptor, 2**16)
        return received

    def answer(self, key: str, expected: str) -> float:
        """Seconds from a key to the text that it should bring."""
        self.read_for(0.15)
        start = time.perf_counter()
        os.write(self.descriptor, key.encode())
        assert expected.encode() in self.read_for(60, expected.encode()), f"{key} never brought {expected}"
        return time.perf_counter() - start

    def kilobytes_a_second(self, seconds: float = 4) -> float:
        return len(self.read_for(seconds)) / seconds / 1000


@contextmanager
def dashboard() -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", LINES, COLUMNS, 0, 0))
    settings = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LANG": "C.UTF-8"}
    with subprocess.Popen([*VOLCLI, "tui"], stdin=theirs, stdout=theirs, stderr=theirs, env=settings) as program:
        try:
            (terminal := Terminal(ours)).read_for(60, b"by validation error")
            yield terminal
        finally:
            program.kill()


def sweep(seed: int, seeds: int) -> list[str]:
    return ["sweep", "--arch", "32x32,40x40", "--split", "random", "--seeds", str(seeds), "--seed", str(seed)]


def sweep_seconds(terminal: Terminal | None, seed: int) -> float:
    start, job = (
        time.perf_counter(),
        subprocess.Popen([*VOLCLI, *sweep(seed, 2)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
    )
    while job.poll() is None:
        terminal.read_for(0.02) if terminal else time.sleep(0.02)
    return time.perf_counter() - start


def main() -> None:
    volcli.sweep(volcli.Grid(["4", "8", "4x4", "8x8", "16x16"], ["relu", "tanh"], seeds=5), volcli.TrainSpec(epochs=60))
    table(f"The dashboard at {COLUMNS}x{LINES}, in true colour", "Measure", "Result")
    with dashboard() as terminal:
        terminal.read_for(1)
        row("Sent while idle", f"{terminal.kilobytes_a_second():.0f} kB/s")
        terminal.answer("3", "strike %")
        terminal.answer(" ", "epoch")
        row("Sent while a surface replays", f"{terminal.kilobytes_a_second():.0f} kB/s")
        terminal.answer("1", "by validation error")
        job = volcli.start_job(sweep(100, 30))
        terminal.read_for(3)
        keys = [
            ("s", "by newest"),
            ("s", "by shape"),
            ("s", "by training error"),
            ("s", "by validation error"),
            ("2", "epochs/s"),
            ("1", "by validation error"),
        ]
        seconds = [terminal.answer(*key) for key in keys * 8]
        for opening in [("?", "Esc closes"), ("/", "Filter runs"), ("n", "New run")] * 2:
            seconds.append(terminal.answer(*opening))
            terminal.answer("\x1b", "finished")
            terminal.read_for(
                0.3
            )  # A terminal's Esc is told from the start of a sequence only by the silence after it.
        delays = sorted(1000 * delay for delay in seconds)
        row(
            "A key during a sweep: median, 90th percentile, worst",
            f"{statistics.median(delays):.0f} ms, {delays[int(0.9 * len(delays))]:.0f} ms, {delays[-1]:.0f} ms",
        )
        rates = [terminal.kilobytes_a_second(), terminal.answer("2", "epochs/s") and terminal.kilobytes_a_second()]
        row("Sent during a sweep: leaderboard, curves", ", ".join(f"{rate:.0f} kB/s" for rate in rates))
        volcli.stop(job.job)
    alone, watched = [], []
    for turn in range(3):
        alone.append(sweep_seconds(None, 200 + 10 * turn))
        with dashboard() as terminal:
            terminal.answer("2", "epochs/s")
            watched.append(sweep_seconds(terminal, 300 + 10 * turn))
    row("A sweep's slowdown while its curves are watched", f"{min(watched) / min(alone) - 1:.0%}")
