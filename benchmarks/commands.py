"""Whole commands on a simulated store of the Kaggle set's size, beside pandas, bare imports and the last release.

`VOLCLI_RELEASE` is the path of that release's `volcli` program. Without it, the comparison is left out.
"""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

import polars as pl

import volcli
from benchmarks.measuring import VOLCLI, Usage, best_of, process, row, table

DAY = "2021-06-30"
VENDOR = "--iv vendor --filters classic"
OF_A_DAY = (
    f"screen {DAY}", f"screen {DAY} --raw", f"fit {DAY}", f"fit {DAY} --model heston",
    f"price {DAY} --strike 400 --expiry 2021-09-17", f"chain {DAY} --expiry 30d", f"surface {DAY}", f"today {DAY}",
    f"events {DAY}", f"risk {{book}} {DAY}",
)  # fmt: skip
"""The commands on one day of one underlying."""
OF_YEARS = (
    "train", "evaluate latest", "walkforward", f"screen {DAY}", "backtest --from 2023-01-01",
    "compare --from 2023-12-01", f"fit {DAY} --model nowcast", "correlate", "data info",
)  # fmt: skip
"""The commands that read many days."""
BOOK = "quantity,expiry,strike,right\n-10,2021-09-17,400,put\n10,2021-09-17,390,put\n"

Command = tuple[object, ...]


def fastest(usages: list[Usage]) -> Usage:
    return min(usages, key=lambda usage: usage.seconds)


def in_store(home: Path, program: Command, arguments: str) -> Usage:
    return process("env", f"VOLCLI_HOME={home}", *program, *arguments.split())


def cold(home: Path, start: Path | None, program: Command, arguments: str) -> Usage:
    """A command on a new copy of the store `start`, or on an empty one, so that it finds nothing computed before."""
    shutil.rmtree(home, ignore_errors=True)
    if start:
        shutil.copytree(start, home, copy_function=os.link)
    os.sync()
    return in_store(home, program, arguments)


def imports(folder: Path, programs: dict[str, Command]) -> None:
    """Times the imports, and leaves each program's store of own vols in a folder of its name."""
    melt = (sys.executable, Path(__file__).with_name("pandas_melt.py"), folder / "chains", folder / "melted.parquet")
    table("Imports", "Options", "Program", "Seconds", "GiB", "volcli is faster by")
    # The release stores only expiries within its filters, so this row gives it the quotes that volcli stores anyway.
    every_expiry = f"{VENDOR} --min-days 1 --max-days 3650"
    for options in (VENDOR, every_expiry, ""):
        usages: dict[str, list[Usage]] = {name: [] for name in (*programs, "pandas")}
        for _ in range(8):
            for name, program in programs.items():
                usages[name].append(cold(folder / name, None, program, f"data import {folder / 'chains'} {options}"))
            usages["pandas"].append(process(*melt))
        for name, usage in ((name, fastest(tries)) for name, tries in usages.items()):
            ratio = usage.seconds / fastest(usages["volcli"]).seconds
            row(f"`{options}`" if options else "Own American vols", name, usage.seconds, usage.gibibytes, ratio)


def daily_files(folder: Path, year: Path, programs: dict[str, Command]) -> None:
    """Times the import of a year that is saved a day at a time."""

    def seconds_of(program: Command, arguments: str) -> float:
        return cold(folder / "cold", None, program, arguments).seconds

    days = pl.read_parquet(year).partition_by("[QUOTE_DATE]")
    table(f"A folder of {len(days)} daily files", "Format", *(f"{name}, s" for name in programs))
    for ending, write in (("csv", pl.DataFrame.write_csv), ("parquet", pl.DataFrame.write_parquet)):
        (folder / ending).mkdir()
        for number, day in enumerate(days):
            write(day, folder / ending / f"{number:03}.{ending}")
        arguments = f"data import {folder / ending} --rate 2%"
        row(ending, *best_of(*(partial(seconds_of, program, arguments) for program in programs.values())))


def over_years(folder: Path, programs: dict[str, Command]) -> None:
    table("From a store with no models", "Command", "Seconds", "GiB", "The release's", "Its GiB", "Faster by")
    for arguments in OF_YEARS:
        usages: dict[str, list[Usage]] = {name: [] for name in programs}
        while sum(usage.seconds for tries in usages.values() for usage in tries) < 30 and len(usages["volcli"]) < 8:
            for name, program in programs.items():
                if arguments.startswith("evaluate"):
                    cold(folder / "cold", folder / name, program, "train")
                    usages[name].append(in_store(folder / "cold", program, arguments))
                else:
                    usages[name].append(cold(folder / "cold", folder / name, program, arguments))
        ours, *release = map(fastest, usages.values())
        beside = [(old.seconds, old.gibibytes, old.seconds / ours.seconds) for old in release] or [("", "", "")]
        row(f"`{arguments}`", ours.seconds, ours.gibibytes, *beside[0])


def on_a_day(folder: Path, programs: dict[str, Command]) -> None:
    bare = (sys.executable, "-c", "import numpy, polars, rich, typer")
    (folder / "book.csv").write_text(BOOK)
    table("With models stored", "Command", "Seconds", "Over importing the libraries (2.5)", "The release's seconds")
    for command in (*OF_A_DAY, "--help"):
        is_released = command.startswith(("screen", "fit", "price", "--"))
        timed = programs if is_released else {"volcli": VOLCLI}
        usages: dict[str, list[Usage]] = {name: [] for name in (*timed, "bare")}
        for _ in range(8):
            for name, program in timed.items():
                usages[name].append(in_store(folder / name, program, command.format(book=folder / "book.csv")))
            usages["bare"].append(process(*bare))
        best = {name: fastest(tries).seconds for name, tries in usages.items()}
        row(
            f"`{command.format(book='book.csv')}`",
            best["volcli"],
            best["volcli"] / best["bare"],
            best.get("release", ""),
        )


def one_more_day(folder: Path, last_file: Path) -> None:
    day = pl.read_parquet(last_file).filter(pl.col("[QUOTE_DATE]") == "2023-12-29")
    marks = {key: value for key, value in pl.read_parquet_metadata(last_file).items() if "volcli" in key}
    day.with_columns(pl.lit("2024-01-02").alias("[QUOTE_DATE]")).write_parquet(folder / "day.parquet", metadata=marks)
    arguments = f"data import {folder / 'day.parquet'}"
    usage = fastest([cold(folder / "cold", folder / "volcli", VOLCLI, arguments) for _ in range(3)])
    row("`data import` of one more day", usage.seconds, "", "")


def main() -> None:
    folder, programs = Path(os.environ["VOLCLI_HOME"]), dict[str, Command](volcli=VOLCLI)
    if release := os.environ.get("VOLCLI_RELEASE"):
        programs["release"] = (release,)
    files = volcli.write_demo(folder / "chains")
    print(f"\nWhole processes, on {files.rows:,} simulated wide rows.")
    imports(folder, programs)
    daily_files(folder, files.files[-1], programs)
    over_years(folder, programs)
    on_a_day(folder, programs)
    one_more_day(folder, files.files[-1])
