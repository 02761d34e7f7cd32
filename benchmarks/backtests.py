"""Screens in turn on real quotes: how long each takes, what they and a plain rule made, and how good a mark is."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

import polars as pl

import volcli
from benchmarks.measuring import REAL_DATA, has_real_data, process, row, table
from volcli import ImportOptions, Rules
from volcli.store.catalogue import DERIVED, open_catalogue

_YUM = REAL_DATA / "chains/yum_2017_2018.parquet"
_SOURCES = {
    "spx": ("chains/spx_2003_2013.parquet", {"iv": "vendor", "filters": "classic"}),
    "stocks": ("universes/stocks_2026.parquet", {"rate": "3.8%"}),
    "spxw": ("chains/spxw_2016_15min.parquet", {"snapshots": "all"}),
    "atm": ("chains/spx_atm_2000_2023.parquet", {"symbol": "SPX", "mapping": {"spot": "Close"}}),
}


def load() -> None:
    volcli.load_market(REAL_DATA / "market")
    volcli.load_events(REAL_DATA / "events/earnings_2026.csv")
    for name, (path, options) in _SOURCES.items():
        volcli.import_chains(REAL_DATA / path, ImportOptions(name=name, **options))


def per_trade(total: dict[str, Any], suffix: str = "") -> str:
    if not total["trades"]:
        return "no trades"
    error = total[f"standard_error{suffix}"]
    return f"{total[f'per_trade{suffix}']:+,.0f}" + (f" ± {error:,.0f}" if error else "")


def screens() -> None:
    columns = ("Data", "Level", "Traded", "Marked", "Gap closed by entry", "At mid", "Net", "Shuffled", "Always sell")
    table("The screen: dollars a trade, with the standard error", *columns)
    for data, level in (
        ("stocks", "strike"),
        ("stocks", "expiry"),
        ("stocks", "surface"),
        ("spxw", "strike"),
        ("spx", "picks"),
    ):
        totals = volcli.backtest(level=level, data=data).totals
        screen = totals["screen"]
        gap = "" if screen["closed_by_entry"] is None else f"{screen['closed_by_entry']:.0%}"
        counts = (f"{screen[name]:,}" for name in ("trades", "marked"))
        row(data, level, *counts, gap, per_trade(screen, "_at_mid"), *map(per_trade, totals.values()))


def in_turn() -> None:
    """Each stock and day is screened by a call of its own: with nothing stored, and then with the networks.

    The last release, whose `volcli` program is at `VOLCLI_RELEASE`, needs a data set for each stock.
    """
    catalogue = open_catalogue("stocks")
    asked = catalogue.snapshots().filter(pl.col("sound") > 0).sort("date", "symbol")["date", "symbol"].rows()
    loop = "import datetime, volcli\nfor day, name in {}: volcli.screen(day, {})"
    table(f"{len(asked)} screens of a stock's day in turn, as one process", "Program", "Stored", "Each, ms", "Busy, ms")

    def measure(program: str, stored: str, *command: object) -> None:
        usage = process(*command)
        row(program, stored, *(1000 * usage.seconds * cores / len(asked) for cores in (1, usage.cores)))

    for stored in ("Nothing", "The networks"):
        measure("volcli", stored, sys.executable, "-c", loop.format(asked, "symbol=name, data='stocks'"))
        shutil.rmtree(catalogue.folder / DERIVED)
    if release := os.environ.get("VOLCLI_RELEASE"):
        in_its_store = ("env", f"VOLCLI_HOME={catalogue.folder.parents[1] / 'release'}")
        process(*in_its_store, release, "data", "market", REAL_DATA / "market")
        for name in catalogue.venues:
            flags = ("--symbol", name, "--name", name, "--rate", "3.8%")
            process(*in_its_store, release, "data", "import", REAL_DATA / _SOURCES["stocks"][0], *flags)
        python = Path(release).with_name("python")
        measure("The release", "Nothing", *in_its_store, python, "-c", loop.format(asked, "data=name"))


def straddles() -> None:
    table("A monthly short straddle on SPX, held to expiry", "Trades", "At mid", "Net", "Drawdown")
    total = volcli.backtest(legs="-1 atmC, -1 atmP", every="month", data="atm").totals["legs"]
    row(f"{total['trades']}", per_trade(total, "_at_mid"), per_trade(total), f"{total['drawdown']:,.0f}")


def marks() -> None:
    """Quotes with a bid are taken out of YUM's file, and bought at their marks."""
    raw = pl.read_parquet(_YUM).with_row_index()
    is_two_sided = (pl.col("bid") > 0) & (pl.col("ask") >= pl.col("bid"))
    is_near = (pl.col("strike") / pl.col("underlying_price")).is_between(0.9, 1.1)
    hidden = raw.filter(is_two_sided, is_near, pl.col("expiration") > pl.col("data_date")).sample(1000, seed=0)
    volcli.import_chains(raw.join(hidden, on="index", how="anti").drop("index"), ImportOptions(name="yum"))
    day = pl.col("data_date").dt.date()
    trades = hidden.select("strike", entry=day, exit=day, expiry="expiration", right="option_type", quantity=1)
    found = volcli.backtest(Rules(fee=0), trades=trades, data="yum").table.hstack(hidden["bid", "ask"])
    table("Marks of 1,000 hidden YUM quotes", "Inside the market", "Median miss of the mid", "Mean", "Spread", "True")
    miss, spread = pl.col("entry_mid") - (pl.col("bid") + pl.col("ask")) / 2, pl.col("ask") - pl.col("bid")
    inside, *money = found.select(
        inside=pl.col("entry_mid").is_between("bid", "ask").mean(),
        median=miss.abs().median(),
        mean=miss.mean(),
        spread=(pl.col("entry_price") - pl.col("exit_price")).mean(),
        true=spread.mean(),
    ).row(0)
    row(f"{inside:.1%}", *(f"{amount:.3f}" for amount in money))


def main() -> None:
    if has_real_data():
        load()
        for part in (in_turn, marks, straddles, screens):
            part()
