"""The errors of the networks, the fits and the screen on real quotes. It takes about a quarter of an hour."""

from dataclasses import replace

import numpy as np
import polars as pl

import volcli
from benchmarks.measuring import REAL_DATA, has_real_data, row, table
from benchmarks.planting import share_found
from volcli import ImportOptions, TrainSpec
from volcli.api.evaluate import Evaluation
from volcli.store.datasets import Dataset

RANDOM = TrainSpec(features="state", since="2010-01-01", split="random")


def load() -> None:
    volcli.load_market(REAL_DATA / "market")
    classic, closes = ImportOptions(iv="vendor", filters="classic"), REAL_DATA / "underlying/SPY.csv"
    sources = {
        "spx": ("chains/spx_2003_2013.parquet", classic),
        "spy": ("chains/spy_2020_2023.parquet", replace(classic, spot=closes)),
        "spy-own": ("chains/spy_2020_2023.parquet", ImportOptions(spot=closes)),
        "october": ("chains/spy_2023_10", ImportOptions()),
        "days": ("chains/spy_days", ImportOptions()),
        "grid": ("grids", ImportOptions()),
    }
    for name, (path, options) in sources.items():
        volcli.import_chains(REAL_DATA / path, replace(options, name=name))


def out_of_time(data: str, year: int, spec: TrainSpec) -> Evaluation:
    """Trained on the three years before, and scored on every kept quote of the year."""
    run = volcli.train(replace(spec, since=f"{year - 3}-01-01", until=f"{year - 1}-12-31"), data=data)
    return volcli.evaluate(run.run, first=f"{year}-01-01", last=f"{year}-12-31")


def classic_out_of_time(data: str, year: int, anchor: str) -> str:
    """It learns from all three years, as published. Its error there swings with the seed, so one would mislead."""
    spec = TrainSpec(recipe="classic", anchor=anchor, split="random", with_test=False)
    errors = [out_of_time(data, year, replace(spec, seed=seed)).rmse for seed in range(9)]
    return f"{np.median(errors):.2f} ({min(errors):.2f} to {max(errors):.2f})"


def networks() -> None:
    table("The network", "Task", "Classic", "Anchored", "In the 90% interval")
    for data, year, features, anchor in (
        ("spx", 2013, "history", "auto"),
        ("spx", 2013, "state", "auto"),
        ("spx", 2013, "history", "chain"),
        ("spy", 2023, "history", "auto"),
        ("spy", 2023, "history", "chain"),
    ):
        anchored = out_of_time(data, year, TrainSpec(features=features, anchor=anchor))
        row(
            (
                f"{data.upper()} {year} from the three years before, "
                f"`{features}`{', no market series' * (anchor == 'chain')}"
            ),
            classic_out_of_time(data, year, anchor),
            anchored.rmse,
            f"{anchored.coverage:.0%}",
        )
    grid = volcli.Grid(acts=["tanh"], splits=["random"], seeds=1)
    classic_errors, errors = (
        volcli.sweep(grid, TrainSpec(recipe=recipe, since=RANDOM.since), data="spx").cells
        for recipe in ("classic", "anchored")
    )
    row(
        "SPX 2010-13, random split, `state`, 16x16x16",
        *(cells.filter(arch="16x16x16")["mean"].item() for cells in (classic_errors, errors)),
        "",
    )
    row(
        "the same, best shape of the sweep",
        *(
            "{:.3g} ({})".format(*cells.filter("best").select("mean", "arch").row(0))
            for cells in (classic_errors, errors)
        ),
        "",
    )
    row(
        "the same, `geometry`, 16x16x16",
        volcli.train(replace(RANDOM, features="geometry"), data="spx").rmse["validation"],
        "",
        "",
    )


def findings() -> None:
    cells = volcli.sweep(base=TrainSpec(since="2010-01-01"), data="spx").cells
    table(
        "The classic grid on SPX 2010-13: mean and deviation over three seeds",
        "Split",
        "Shape",
        "relu",
        "tanh",
        "softplus",
    )
    for (split, arch), part in cells.group_by("split", "arch", maintain_order=True):
        row(split, arch, *(f"{mean:.2f} ± {spread:.2f}" for mean, spread in part.select("mean", "spread").rows()))
    table(
        "Tail weighting, classic recipe, random split: means over three seeds",
        "`--tail-weight`",
        "Worst cell before",
        "After",
        "RMSE after",
    )
    for power in (0.5, 1.0):
        runs = [
            volcli.train(replace(RANDOM, recipe="classic", tail_weight=power, seed=seed), data="spx")
            for seed in range(3)
        ]
        row(
            power,
            *np.mean(
                [
                    (run.regions_unweighted["rmse"].max(), run.regions["rmse"].max(), run.rmse["validation"])
                    for run in runs
                ],
                axis=0,
            ),
        )
    table("Walk-forward", "Data", "Network", "Without it", "Yesterday", "Moved by VIX", "In the 90% interval")
    for data in ("spx", "spy-own"):
        result = volcli.walk_forward(data=data)
        errors = (result.rmse[name] for name in ("model", "baseline", "yesterday", "yesterday_vix"))
        row(data, *errors, f"{result.coverage:.0%}")


def completion() -> None:
    names = ["nowcast", "mixture", "pca", "linear", "heston", "heston-slices", "svi"]
    contests = {
        hide: volcli.compare(names, hide=hide, first="2013-01-01", data="spx").models
        for hide in ("half", "expiry", "nine")
    }
    for hide, scores in contests.items():
        scores["nowcast --classic"] = volcli.compare(
            ["nowcast"], volcli.ModelOptions(classic=True), hide=hide, first="2013-01-01", data="spx"
        ).models["nowcast"]
    table("Completing SPX 2013", "Model", "Half hidden, RMSE", "One expiry, RMSE", "Nine shown, MAE", "Failed days")
    for name in contests["half"]:
        half, expiry, nine = (scores[name] for scores in contests.values())
        row(
            f"`{name}`",
            half.rmse,
            expiry.rmse,
            nine.mae or "fails",
            f"{half.failed_days}, {expiry.failed_days}, {nine.failed_days}",
        )


def every_year() -> None:
    table("Half hidden, retrained yearly", "Data", "Year", "`nowcast`", "Its worst day", "`linear`", "Its worst day")
    rmse = ((pl.col("rmse") ** 2 * pl.col("quotes")).sum() / pl.sum("quotes")).sqrt()
    for data in ("spx", "grid"):
        days = volcli.compare(["nowcast", "linear"], first="2007-01-01", data=data).table
        for (year,), part in days.sort("date").group_by(pl.col("date").dt.year(), maintain_order=True):
            scores = (part.filter(model=name).select(rmse, worst=pl.max("rmse")) for name in ("nowcast", "linear"))
            row(data, year, *(figure for score in scores for figure in score.row(0)))
        assert not days["failed"].any(), "a failed day would flatter these figures"


def full_days() -> None:
    table(
        "Fitting every quote of a full SPY day",
        "Days",
        "Model",
        "RMSE, mean",
        "Worst",
        "Inside the spread, least",
        "Days with arbitrage",
    )
    for data, dates in (("October 2023", Dataset("october").dates()), ("2020-03-16", ["2020-03-16"])):
        for name in ("mixture", "snapshot", "svi", "heston"):
            fits = [volcli.fit(date, name, data="october" if len(dates) > 1 else "days") for date in dates]
            errors, faulty = (
                [fit.rmse for fit in fits],
                sum(bool(fit.arbitrage.calendar or fit.arbitrage.butterfly) for fit in fits),
            )
            row(
                data,
                f"`{name}`",
                np.mean(errors),
                max(errors),
                f"{min(fit.inside_spread or 0 for fit in fits):.1%}",
                f"{faulty} of {len(fits)}",
            )


def trading() -> None:
    table("The screen", "Measure", "Result")
    row("Moved quotes found in the top 12, in 300 trials", f"{share_found('october', 20):.1%}")
    screens = [volcli.screen(date, data="october") for date in Dataset("october").dates()]
    row(
        "Untouched quotes flagged, on the worst day", f"{max(screen.flagged / screen.quotes for screen in screens):.2%}"
    )
    crash = volcli.screen("2020-03-16", data="days")
    row("Flagged on 2020-03-16", f"{crash.flagged} of {crash.quotes:,}")


def main() -> None:
    if has_real_data():
        load()
        for part in (networks, findings, completion, every_year, full_days, trading):
            part()
