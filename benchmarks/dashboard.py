"""The real dashboard in a pseudo-terminal, on a whole market and with 100 runs in the store."""

import datetime as dt
import fcntl
import os
import pty
import re
import select
import statistics
import struct
import subprocess
import termios
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl

import volcli
from benchmarks.market import simulated_day
from benchmarks.measuring import VOLCLI, row, table

COLUMNS, LINES = 160, 48
_UNDERLYINGS = 5000
_DAYS = [dt.date(2019, 1, day) for day in (8, 9, 10)]
_TERMS = volcli.ImportOptions(name="market", rate="4%", exercise="european")
_DOWN, _PAGE_DOWN, _ESCAPE, _BACKSPACE = "\x1b[B", "\x1b[6~", "\x1b", "\x7f"
_PIECE = re.compile(r"\x1b\[(\d+);(\d+)H|\x1b\[[^a-zA-Z]*[a-zA-Z]|([^\x1b]+)")
_REPLAY_SECONDS, _IN_THE_TITLE = 3, rb"\x1b\[2;\d+H"


class Terminal:
    """Our end of the pseudo-terminal."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._rows = defaultdict[int, str](lambda: " " * COLUMNS)
        """The text that is shown. The dashboard sends only the letters that change, so words are sought here."""
        self._row = self._column = 0
        self._unread = b""

    def read_for(self, seconds: float, until: str | None = None) -> bytes:
        """What arrives in that time, or until a row that was written to has some words."""
        received, deadline = b"", time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self.descriptor], [], [], left)[0]:
                received += (chunk := os.read(self.descriptor, 2**16))
                written = self._show(chunk)
                if until and any(until in self._rows[row] for row in written):
                    return received
        assert until is None, f"{until} never came"
        return received

    def _show(self, chunk: bytes) -> set[int]:
        """Puts the text on the screen, up to the last sequence, which may be cut short. Returns the rows written to."""
        whole, escape, rest = (self._unread + chunk).rpartition(b"\x1b")
        self._unread, written = escape + rest, set()
        for down, across, text in _PIECE.findall(whole.decode()):
            if down:
                self._row, self._column = int(down), int(across) - 1
            elif text:
                before, end = self._rows[self._row], self._column + len(text)
                self._rows[self._row], self._column = before[: self._column] + text + before[end:], end
                written.add(self._row)
        return written

    def answer(self, key: str, expected: str) -> float:
        """Seconds from a key to the text that it should bring."""
        self.read_for(0.15)
        start = time.perf_counter()
        os.write(self.descriptor, key.encode())
        self.read_for(60, expected)
        return time.perf_counter() - start

    def kilobytes_a_second(self, seconds: float = 4) -> float:
        return len(self.read_for(seconds)) / seconds / 1000


@contextmanager
def dashboard(first_words: str, *arguments: str) -> Iterator[Terminal]:
    """The program, once it shows its first words."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", LINES, COLUMNS, 0, 0))
    settings = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LANG": "C.UTF-8"}
    command = [*VOLCLI, "tui", *arguments]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=settings) as program:
        try:
            (terminal := Terminal(ours)).read_for(60, first_words)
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


def delays(seconds: Sequence[float]) -> str:
    """The median, the 90th percentile and the worst."""
    ordered = sorted(1000 * delay for delay in seconds)
    return f"{statistics.median(ordered):.0f} ms, {ordered[int(0.9 * len(ordered))]:.0f} ms, {ordered[-1]:.0f} ms"


def make_market() -> None:
    volcli.import_chains(pl.concat(simulated_day(day, _UNDERLYINGS, strikes=10) for day in _DAYS[:2]), _TERMS)


def watch_list(data: str) -> None:
    """Keys in the watch list of a stored data set."""
    symbols = volcli.today(data=data, sort="quotes").underlyings["symbol"].to_list()
    table(f"A watch list of {len(symbols):,} at {COLUMNS}x{LINES}: median, 90th percentile, worst", "Key", "Result")
    with dashboard(f" {symbols[0]} ", "--data", data) as terminal:
        terminal.read_for(1)
        row("Sent while idle", f"{terminal.kilobytes_a_second(2):.0f} kB/s")
        row("Down, within a page", delays([terminal.answer(_DOWN, f" {symbol} ") for symbol in symbols[1:16]]))
        page = LINES - 6
        pages = [terminal.answer(_PAGE_DOWN, f" {symbols[15 + turn * page]} ") for turn in range(1, 16)]
        row("Page down", delays(pages))
        row("Sort", delays([terminal.answer(key, "first") for key in "sssssrrsssrrsss"]))
        row("Open a dialog", delays([opened(terminal, "/", "Filter underlyings") for _ in range(5)]))
        terminal.answer("/", "Filter underlyings")
        row("Filter", delays([terminal.answer("S1\r", " with S1 ")]))
        row("Clear the filter", delays([terminal.answer(_BACKSPACE, "underlyings on")]))


def opened(terminal: Terminal, key: str, title: str) -> float:
    """Seconds to open a dialog, which is then closed again."""
    seconds = terminal.answer(key, title)
    os.write(terminal.descriptor, _ESCAPE.encode())
    terminal.read_for(0.3)  # A terminal's Esc is told from the start of a sequence only by the silence after it.
    return seconds


def arrival() -> None:
    """From the end of an import of the whole market to its figures on the screen."""
    with dashboard("underlyings on", "--data", "market") as terminal:
        terminal.read_for(1)
        volcli.import_chains(simulated_day(_DAYS[2], _UNDERLYINGS, strikes=10), _TERMS)
        start, words = time.perf_counter(), "since the snapshot before"
        terminal.read_for(60, words)
        row("A new day of every underlying is fitted and shown after", f"{time.perf_counter() - start:.1f} s")


def make_runs() -> None:
    grid = volcli.Grid(["4", "8", "4x4", "8x8", "16x16"], ["relu", "tanh"], seeds=5)
    volcli.sweep(grid, volcli.TrainSpec(epochs=60))


def training() -> None:
    """Keys and traffic while a surface replays and while a sweep runs."""
    table(f"Runs at {COLUMNS}x{LINES}, in true colour", "Measure", "Result")
    with dashboard("by validation error") as terminal:
        terminal.read_for(1)
        terminal.answer("3", "strike %")
        terminal.read_for(1)
        row("Sent while idle", f"{terminal.kilobytes_a_second(2):.0f} kB/s")
        terminal.answer(" ", "epoch")
        replay = terminal.read_for(_REPLAY_SECONDS)
        row("Sent while a surface replays", f"{len(replay) / _REPLAY_SECONDS / 1000:.0f} kB/s")
        # Each frame changes the epoch in the title, on the second line.
        row("Frames of that replay", f"{len(re.findall(_IN_THE_TITLE, replay)) / _REPLAY_SECONDS:.1f} a second")
        terminal.answer("1", "by validation error")
        job = volcli.start_job(sweep(100, 30))
        terminal.read_for(3)
        orders = ["by newest", "by shape", "by training error", "by validation error"]
        row("Sort during a sweep", delays([terminal.answer("s", order) for order in orders * 4]))
        views = [("2", "epochs/s"), ("1", "by validation error")]
        row("Switch view during a sweep", delays([terminal.answer(*view) for view in views * 6]))
        dialogs = [("?", "Esc closes"), ("/", "Filter runs"), ("n", "New run")]
        row("Open a dialog during a sweep", delays([opened(terminal, *dialog) for dialog in dialogs * 2]))
        rates = [terminal.kilobytes_a_second()]
        terminal.answer("2", "epochs/s")
        rates.append(terminal.kilobytes_a_second())
        row("Sent during a sweep: leaderboard, curves", ", ".join(f"{rate:.0f} kB/s" for rate in rates))
        volcli.stop(job.job)


def slowdown() -> None:
    alone, watched = [], []
    for turn in range(3):
        alone.append(sweep_seconds(None, 200 + 10 * turn))
        with dashboard("by validation error") as terminal:
            terminal.answer("2", "epochs/s")
            watched.append(sweep_seconds(terminal, 300 + 10 * turn))
    row("A sweep's slowdown while its curves are watched", f"{min(watched) / min(alone) - 1:.0%}")


def main() -> None:
    make_runs()
    training()
    slowdown()
    make_market()
    watch_list("market")
    arrival()
