"""Whole commands on a simulated store of the Kaggle set's size, beside pandas and beside bare imports."""

import os
import sys
from pathlib import Path

import polars as pl

import volcli
from benchmarks.measuring import VOLCLI, Usage, process, row, table

OTHERS = (
    "data info", "evaluate latest", "fit 2021-06-30", "price 2021-06-30 --strike 400 --expiry 2021-09-17",
    "screen 2021-06-30 --raw", "fit 2021-06-30 --model nowcast",
    "correlate", "runs", "compare --from 2023-12-01", "backtest --from 2023-01-01",
)  # fmt: skip


def best(*commands: tuple[object, ...], rounds: int = 3, fresh: str | None = None) -> list[Usage]:
    """`fresh` is a data set to remove before each round."""
    usages = []
    for _ in range(rounds):
        if fresh in volcli.list_datasets().datasets["name"].to_list():
            volcli.remove_dataset(str(fresh))
        os.sync()
        usages.append([process(*command) for command in commands])
    return [min(tries, key=lambda usage: usage.seconds) for tries in zip(*usages, strict=True)]


def compare(name: str, ours: Usage, against: str, theirs: Usage) -> None:
    row(name, ours.seconds, ours.gibibytes, against, theirs.seconds, f"{ours.seconds / theirs.seconds:.2f}")


def main() -> None:
    folder = Path(os.environ["VOLCLI_HOME"])
    files = volcli.write_demo(folder / "chains")
    table(
        f"Whole processes, on {files.rows:,} wide rows",
        "Command",
        "Seconds",
        "GiB",
        "Beside",
        "Its seconds",
        "Time ratio",
    )
    pandas = (sys.executable, Path(__file__).with_name("pandas_melt.py"), folder / "chains", folder / "melted.parquet")
    importing = (*VOLCLI, "data", "import", folder / "chains")
    vendor, melt = best(
        (*importing, "--name", "vendor", "--iv", "vendor", "--filters", "classic"), pandas, rounds=5, fresh="vendor"
    )
    compare("`data import --iv vendor --filters classic`", vendor, "pandas", melt)
    compare("`data import`, own American vols", *best(importing, rounds=2, fresh="simulated"), "pandas", melt)
    default, classic = best(
        (*VOLCLI, "train"), (*VOLCLI, "train", "--recipe", "classic", "--split", "random"), rounds=2
    )
    compare("`train`", default, "the classic job", classic)
    first_screen = process(*VOLCLI, "screen", "2021-06-30")
    bare = (sys.executable, "-c", "import numpy, polars, rich, typer")
    screen, help_, imports = best((*VOLCLI, "screen", "2021-06-30"), (*VOLCLI, "--help"), bare, rounds=10)
    compare("`screen`, model stored", screen, "importing numpy, polars, rich, typer", imports)
    compare("`--help`", help_, "the same", imports)

    table("Other commands on that store", "Command", "Seconds", "GiB")
    row("`screen`, training its model", first_screen.seconds, first_screen.gibibytes)
    last_day = (
        pl.read_parquet(files.files[-1])
        .filter(pl.col("[QUOTE_DATE]") == "2023-12-29")
        .with_columns(pl.lit("2024-01-02").alias("[QUOTE_DATE]"))
    )
    last_day.write_parquet(
        folder / "day.parquet",
        metadata={key: value for key, value in pl.read_parquet_metadata(files.files[-1]).items() if "volcli" in key},
    )
    for command in (*OTHERS, f"data import {folder / 'day.parquet'}"):
        usage = process(*VOLCLI, *command.split())
        row(f"`{command.replace(str(folder), '.')}`", usage.seconds, usage.gibibytes)
