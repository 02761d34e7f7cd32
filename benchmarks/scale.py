"""Ten times the Kaggle set's rows: ten times the strikes on each day. It needs 15 GB of disk."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from benchmarks.measuring import VOLCLI, process, row, table
from volcli.core.machine import thread_count
from volcli.demo.chains import FULL, write_chains

JOBS = (
    "data import {} --name own",
    "data import {} --iv vendor --filters classic",
    "train",
    "train --recipe classic --split random",
)


def main() -> None:
    home, usages = Path(os.environ["VOLCLI_HOME"]), []
    for times in (1, 10):
        list(
            write_chains(
                home / "chains", 0, replace(FULL, strikes=times * FULL.strikes, every_column=False), thread_count()
            )
        )
        usages.append([process(*VOLCLI, *job.format(home / "chains").split()) for job in JOBS])
        shutil.rmtree(home)
    table("Ten times the data", "Command", "Seconds", "At ten times", "Ratio", "GiB", "At ten times")
    for job, once, tenfold in zip(JOBS, *usages, strict=True):
        row(
            f"`{job.replace('{} ', '')}`",
            once.seconds,
            tenfold.seconds,
            tenfold.seconds / once.seconds,
            once.gibibytes,
            tenfold.gibibytes,
        )
