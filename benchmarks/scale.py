"""Every command on the Kaggle set's rows and on ten times as many: ten times the strikes. It needs 15 GB of disk."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from benchmarks.commands import BOOK, OF_A_DAY, OF_YEARS, VENDOR
from benchmarks.measuring import VOLCLI, Usage, process, row, table
from volcli.core.machine import thread_count
from volcli.demo.chains import FULL, write_chains

JOBS = (
    f"data import {{chains}} {VENDOR} --name vendor", "data remove vendor", "data import {chains}", *OF_YEARS,
    *OF_A_DAY, "history", "train --recipe classic --split random", "sweep --arch 4x4 --seeds 1", "month-ends", "timing",
    "data export --from 2023-01-01 -o {export}", "data filters --max-days 400",
)  # fmt: skip


def usages(home: Path, times: int) -> list[Usage]:
    paths = {"chains": home / "chains", "book": home / "book.csv", "export": home / "quotes.parquet"}
    size = replace(FULL, strikes=times * FULL.strikes, every_column=False)
    list(write_chains(paths["chains"], 0, size, thread_count()))
    paths["book"].write_text(BOOK)
    measured = [process(*VOLCLI, *job.format(**paths).split()) for job in JOBS]
    shutil.rmtree(home)
    return measured


def main() -> None:
    home = Path(os.environ["VOLCLI_HOME"])
    table("Ten times the data", "Command", "Seconds", "At ten times", "Ratio (12)", "GiB", "At ten times")
    for job, once, tenfold in zip(JOBS, usages(home, 1), usages(home, 10), strict=True):
        ratio = tenfold.seconds / once.seconds
        row(f"`{job}`", once.seconds, tenfold.seconds, ratio, once.gibibytes, tenfold.gibibytes)
