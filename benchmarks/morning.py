"""Variance swaps, the forecast of realized vol and earnings moves on real quotes, and the speed of `today`."""

import sys
from functools import partial

import polars as pl

import volcli
from benchmarks.measuring import REAL_DATA, VOLCLI, best_of, has_real_data, process, row, seconds, table
from volcli import ImportOptions
from volcli.market.series import as_known_on
from volcli.store.series import load_series

SOURCES = {
    "october": ("chains/spy_2023_10", {}),
    "spx": ("chains/spx_2003_2013.parquet", {}),
    "yum": ("chains/yum_2017_2018.parquet", {}),
    "stocks": ("universes/stocks_2026.parquet", {"rate": "3.8%"}),
    "market": ("universes/us_market_2026-07-10.parquet", {"rate": "3.8%", "date": "2026-07-10"}),
}


def swaps() -> None:
    table("The 30-day variance swap against the VIX", "quotes", "days", "median gap", "largest")
    for name in ("october", "spx"):
        rows = volcli.history(data=name).table
        vix = rows.select(as_known_on(rows["date"], load_series(), ["vix"])).to_series()
        gaps = (100 * rows["variance_swap_30"] - vix).abs()
        row(name, gaps.count(), gaps.median(), gaps.max())


def forecasts() -> None:
    names = ["realized_forecast_30", "realized_20", "atm_30"]
    table("RMSE against the vol of the next 21 sessions", "quotes", "days", *names)
    later = (252 * (pl.col("return") ** 2).rolling_mean(21).shift(-21)).sqrt()
    for name in ("spx", "yum"):
        errors = volcli.history(data=name).table.select((pl.col(names) - later) * 100).drop_nulls()
        row(name, len(errors), *errors.select((pl.all() ** 2).mean().sqrt()).row(0))


def earnings() -> None:
    table("Earnings, as root mean squares in percent", "quotes", "reports", "move", "expected", "realized", "within")
    for name in ("stocks", "yum"):
        past = volcli.events(data=name).past.filter("is_own").drop_nulls("realized")
        sizes = past.select((pl.col("move", "expected", "realized") ** 2).mean().sqrt() * 100).row(0)
        row(name, len(past), *sizes, int((past["realized"].abs() < past["expected"]).sum()))


def seconds_of(*commands: tuple[object, ...]) -> list[float]:
    """The least time that each command takes as a whole process, when they run in turn."""
    return best_of(*(partial(lambda command: process(*command).seconds, command) for command in commands), rounds=7)


def speed() -> None:
    table("The whole market", "job", "seconds")
    row("making the table", seconds(lambda: volcli.history(data="market")))
    commands = {
        "importing the libraries": (sys.executable, "-c", "import numpy, polars, rich, typer"),
        "today": (*VOLCLI, "today", "--data", "market"),
        "today --json": (*VOLCLI, "today", "--data", "market", "--json"),
    }
    for name, time in zip(commands, seconds_of(*commands.values()), strict=True):
        row(name, time)


def main() -> None:
    if not has_real_data():
        return
    volcli.load_market(REAL_DATA / "market")
    volcli.load_events([REAL_DATA / "events/earnings_2026.csv", REAL_DATA / "events/earnings_yum.csv"])
    for name, (path, options) in SOURCES.items():
        volcli.import_chains(REAL_DATA / path, ImportOptions(name=name, **options))
    for part in (swaps, forecasts, earnings, speed):
        part()
