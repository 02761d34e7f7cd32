"""The network walked forward on real quotes, beside forecasts without it and beside boosted trees.

The trees need the extra `bench`. `forecast_peer.py`, a practitioner's script, is run too if it is in the folder
`peers` beside the vendors' files.
"""

import datetime as dt
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

import volcli
from benchmarks.measuring import REAL_DATA, has_real_data, row, table
from volcli import ImportOptions, TrainSpec
from volcli.market.quotes import rmse_of
from volcli.models.mlp.inputs import encode
from volcli.store.catalogue import open_catalogue
from volcli.store.datasets import Dataset
from volcli.store.histories import pooled_histories
from volcli.store.runs import Run, all_runs
from volcli.training.vol_errors import IS_COVERED

_PEER = REAL_DATA.parent / "peers" / "forecast_peer.py"
_PASSED_THROUGH = {
    "mlp": "volcli.models.mixture.without_arbitrage",
    "nowcast": "volcli.models.nowcast.without_arbitrage",
}
"""What frees each model's surface of arbitrage."""


@dataclass(frozen=True)
class Task:
    """A walk, with the days after which trees are trained anew."""

    title: str
    data: str
    first: dt.date
    trees_every: int
    events: str | None = None
    since: dt.date | None = None


TASKS = (
    Task("14 stocks from 2026-07-09", "stocks", dt.date(2026, 7, 9), 5, "earnings_2026.csv"),
    Task("The same without earnings dates", "stocks", dt.date(2026, 7, 9), 5),
    Task("YUM 2018", "yum", dt.date(2018, 1, 1), 21, "earnings_yum.csv"),
    Task("SPX 2013, since 2010", "spx", dt.date(2013, 1, 1), 63, since=dt.date(2010, 1, 1)),
    Task("SPY 2023", "spy", dt.date(2023, 1, 1), 21),
)


def load(folder: Path) -> None:
    volcli.load_market(REAL_DATA / "market")
    pl.read_csv(REAL_DATA / "underlying/YUM_dividends.csv").select(date="Ex", amount="Div").write_csv(
        folder / "YUM.csv"
    )
    sources = {
        "universes/stocks_2026.parquet": ImportOptions(name="stocks", rate="3.8%"),
        "chains/yum_2017_2018.parquet": ImportOptions(name="yum", dividends=folder / "YUM.csv"),
        "chains/spx_2003_2013.parquet": ImportOptions(name="spx"),
        "chains/spy_2020_2023.parquet": ImportOptions(name="spy", spot=REAL_DATA / "underlying/SPY.csv"),
    }
    for path, options in sources.items():
        volcli.import_chains(REAL_DATA / path, options)


def trained_last() -> Run:
    """The run that has seen the latest days, of those of the last walk."""
    return max(all_runs(), key=lambda run: run.record.trained_until)


def trees_on_its_inputs(task: Task) -> float:
    """The error of boosted trees that have the inputs, anchor and loss of the network that was trained last."""
    import lightgbm

    catalogue = open_catalogue(task.data)
    history = pooled_histories(catalogue, catalogue.settings.filters)[0]
    quotes, recipe = history.quotes(task.since or dt.date.min), trained_last().load()[1].model.recipe
    encoded, vols, dates = encode(recipe, history, quotes), quotes["iv"].to_numpy(), quotes["date"].to_numpy()
    targets, is_known = recipe.targets(encoded.anchor, vols), ~np.isnan(encoded.rolled)
    weights, outputs = (encoded.anchor / encoded.anchor.mean()) ** 2, np.full(len(vols), np.nan)
    settings = {"objective": "huber", "alpha": 2.0, "learning_rate": 0.1, "min_data_in_leaf": 100, "verbose": -1}
    for start in history.dates(task.first).to_numpy()[:: task.trees_every]:
        before, later = is_known & (dates < start), is_known & (dates >= start)
        rows = lightgbm.Dataset(encoded.inputs[before], targets[before], weight=weights[before])
        outputs[later] = lightgbm.train(settings, rows, 300).predict(encoded.inputs[later])
    return 100 * float(np.sqrt(np.nanmean((recipe.vols(encoded.anchor, outputs) - vols) ** 2)))


def peers_trees(task: Task, folder: Path) -> float | str:
    """The error of the script's trees, which make their own inputs."""
    if not _PEER.exists():
        return "not run"
    quotes, scored = folder / "quotes.parquet", folder / "scored.parquet"
    volcli.quotes(task.data, first=task.since).table.cast({pl.Categorical: pl.String}).write_parquet(quotes)
    command = [sys.executable, _PEER, quotes, str(task.first), "--every", str(task.trees_every), "-o", scored]
    if task.events:
        command += ["--events", REAL_DATA / "events" / task.events]
    if task.data != "stocks":
        command += ["--vix", REAL_DATA / "market"]
    subprocess.run(command, check=True, capture_output=True)
    return pl.read_parquet(scored).select(rmse_of("trees")).item()


def after_earnings(task: Task, walked: pl.DataFrame) -> str:
    """The share of quotes inside their 90% intervals on the first close after each report."""
    if not task.events:
        return ""
    events = pl.read_csv(REAL_DATA / "events" / task.events, try_parse_dates=True)
    known = pl.col("date") + pl.duration(days=(pl.col("when") != "before open").fill_null(True).cast(pl.Int64))
    events = events.select("symbol", known=known).filter(pl.col("known") >= task.first).sort("known")
    walked = walked.cast({"symbol": pl.String})
    days = events.join_asof(
        walked.select("symbol", "date").unique().sort("date"),
        left_on="known",
        right_on="date",
        by="symbol",
        strategy="forward",
        check_sortedness=False,
    )
    return f"{walked.join(days, on=['symbol', 'date'], how='semi').select(IS_COVERED.mean()).item():.0%}"


def scores(task: Task) -> tuple[object, ...]:
    """The errors of the network, of the same without it and of the best naive forecast, and its coverage."""
    volcli.clear_events()
    for run in all_runs():
        run.remove()
    if task.events:
        volcli.load_events(REAL_DATA / "events" / task.events)
    result = volcli.walk_forward(TrainSpec(since=task.since), first=task.first, data=task.data)
    naive = min(result.rmse[name] or np.inf for name in ("yesterday", "yesterday_vix", "rolled"))
    covered = f"{result.coverage:.1%}", after_earnings(task, result.table)
    return result.rmse["model"], result.rmse["baseline"], naive, *covered


def free_of_arbitrage() -> None:
    """The surfaces that users get on each full SPY day, beside the networks' own vols before the mixture.

    Both models need earlier days, so the thinner chains of the years before go into the same data set.
    """
    start = dt.date(2023, 10, 1)
    earlier = pl.read_parquet(REAL_DATA / "chains/spy_2020_2023.parquet").filter(pl.col("date") < start)
    volcli.import_chains(earlier, ImportOptions(name="october", spot=REAL_DATA / "underlying/SPY.csv"))
    volcli.import_chains(REAL_DATA / "chains/spy_2023_10", ImportOptions(name="october"))
    dates = Dataset("october").dates(start)
    table(f"{len(dates)} full days of SPY in October 2023", "Model", "Days with arbitrage", "RMSE", "Raw RMSE")
    for name, passage in _PASSED_THROUGH.items():
        fits = [volcli.fit(date, name, data="october") for date in dates]
        with mock.patch(passage, lambda snapshot, shape, model: shape):
            raw = [volcli.fit(date, name, data="october") for date in dates]
        faulty = sum(bool(fit.arbitrage.calendar or fit.arbitrage.butterfly) for fit in fits)
        errors = (float(np.sqrt(np.mean([fit.rmse**2 for fit in own]))) for own in (fits, raw))
        row(f"`{name}`", faulty, *errors)


def main() -> None:
    if not has_real_data():
        return
    with tempfile.TemporaryDirectory() as name:
        load(folder := Path(name))
        columns = "Network", "Without it", "Best naive", "In the 90% interval", "After earnings"
        table("Walk-forward", "Task", *columns, "Trees on its inputs", "The script's trees")
        for task in TASKS:
            row(task.title, *scores(task), trees_on_its_inputs(task), peers_trees(task, folder))
    free_of_arbitrage()
