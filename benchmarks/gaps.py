"""Whether the screen's gaps pay out of time, and whether they close as it predicts.

The network is trained once, on the days before a first one, and the days from then on are scored.
"""

import datetime as dt
from itertools import product

import numpy as np
import polars as pl

import volcli
from benchmarks.backtests import load
from benchmarks.measuring import REAL_DATA, has_real_data, row, table
from volcli.analysis.screen.edges import judge
from volcli.analysis.screen.evidence import KINDS, case_traits, cases_of, gaps_of, steps_of
from volcli.analysis.screen.levels import expiry_gaps
from volcli.analysis.screen.models import quotes_to_judge, with_forecast_vols
from volcli.analysis.screen.ranking import SHARES, gains_of
from volcli.analysis.screen.survey import EarlierDays, stored_gaps, with_feeds
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.models.registry import default_model
from volcli.store.catalogue import Catalogue, open_catalogue
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of
from volcli.training.retraining import Trainer

FIRST_DAYS = {"spx": "2012-01-01", "yum": "2018-01-01", "stocks": "2026-07-09", "spxw": "2016-05-02"}
SIZE, SIGN = pl.col("gap").abs() / pl.col("usual"), pl.col("gap").sign()


def with_network(catalogue: Catalogue, first: dt.date) -> pl.DataFrame:
    """Every snapshot from a day on, judged with its underlying's network."""
    judged, threads = [], thread_count()
    for symbol, venue in catalogue.venues.items():
        dataset = Dataset(catalogue, symbol)
        sound = dataset.through(dataset.filters.every_sound_quote())
        snapshots = list(sound.snapshots_at(sound.index.filter(pl.col("date") >= first)))
        history = history_of(dataset, snapshots[0])
        trained = Trainer(history, "screen", threads, UNWATCHED).for_day(default_model(), first, snapshots[0].date)
        assert trained.forecaster
        blocks = [(pl.concat(map(quotes_to_judge, snapshots)), history)]
        if any(one.is_intraday for one in snapshots):
            blocks = [(quotes_to_judge(one), history_of(dataset, one).before(one)) for one in snapshots]
        for rows, days in blocks:
            judged.append(judge(with_forecast_vols(rows, trained.forecaster, days, threads), venue, threads))
    return pl.concat(part.drop("outside") for part in judged)


def cases_in(gaps: pl.DataFrame, surfaces: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """For each kind of gap, the cases that were quoted again, each with its snapshot's key."""
    steps = steps_of(gaps)
    return {
        kind: cases.hstack(steps[SNAPSHOT_KEY][cases["snapshot"]]).drop_nulls("profit_next")
        for kind, cases in cases_of(gaps, steps, surfaces).items()
    }


def scores(cases: pl.DataFrame) -> tuple[float | None, ...]:
    """The rank correlation of all gaps with a short's profit, and the number and profits of those over usual."""
    made = {horizon: (-SIGN * pl.col(f"profit_{horizon}")).filter(SIZE >= 1) for horizon in ("next", "five")}
    net = {horizon: (profit - pl.col(f"cost_{horizon}").filter(SIZE >= 1)).mean() for horizon, profit in made.items()}
    rank = pl.corr("gap", -pl.col("profit_next"), method="spearman")
    return cases.select(rank=rank, cases=made["next"].count(), mid=made["next"].mean(), **net).row(0)


def with_predictions(cases: pl.DataFrame, kind: str, earlier: EarlierDays) -> pl.DataFrame:
    """A kind's cases with the shares that a screen of the whole data set predicted on their day."""
    days = []
    for (date,), own in cases.drop_nulls("gap_next").group_by("date", maintain_order=True):
        gap, usual, evidence = own["gap"].to_numpy(), own["usual"].to_numpy(), earlier.evidence(None, date)
        days.append(
            own.with_columns(**gains_of(gap, usual, np.zeros(len(gap)), case_traits(own, kind), evidence, kind))
        )
    return pl.concat(days)


def by_prediction(cases: pl.DataFrame, share: str, groups: int) -> list[str]:
    """For equal groups by predicted share: the share of their gaps' sum that was predicted, and that which followed.

    The standard error is over the snapshots.
    """
    size = pl.col("gap").abs()
    gained = size - SIGN * pl.col("gap_next") if share == "closes" else -SIGN * pl.col("profit_next")
    days = cases.group_by("time", group=groups * (pl.col(share).rank("ordinal") - 1) // pl.len()).agg(
        predicted=(pl.col(share) * size).sum(), gained=gained.sum(), whole=size.sum()
    )
    followed = pl.sum("gained") / pl.sum("whole")
    error = ((pl.col("gained") - followed * pl.col("whole")) ** 2).sum().sqrt() / pl.sum("whole")
    found = days.group_by("group").agg(pl.sum("predicted") / pl.sum("whole"), followed=followed, error=error)
    shares = found.sort("group").select(pl.exclude("group") * 100)
    return ["{:.0f}, {:.0f} ± {:.0f}".format(*cells) for cells in shares.rows()]


def report(name: str, first: dt.date) -> dict[str, pl.DataFrame]:
    """Prints a data set's scores without the network and with it, and gives each kind's cases with predictions."""
    catalogue, threads = open_catalogue(name), thread_count()
    snapshots = catalogue.snapshots(None, first).filter(pl.col("sound") > 0)
    days = snapshots["date"].unique().sort().to_list()
    earlier = EarlierDays(catalogue, None, None, days, days[-1], threads, UNWATCHED)
    plain = cases_in(stored_gaps(catalogue, with_feeds(catalogue, snapshots), threads, UNWATCHED), earlier.surfaces)
    judged = with_network(catalogue, first)
    whole = judged.group_by(SNAPSHOT_KEY).agg(history_gap=pl.median("gap")).cast({"symbol": pl.String})
    whole = whole.with_columns(history_usual=1e-9, forecast_gap=0.0, forecast_usual=1.0)
    guided = cases_in(gaps_of(judged, expiry_gaps(judged, catalogue.venues)), whole)
    levels = {kind: [plain[kind], guided[kind]] for kind in ("strike", "expiry")}
    levels |= {"history": [plain["history"]], "forecast": [plain["forecast"]], "network": [guided["history"]]}
    for level, variants in levels.items():
        if len(variants[0]):
            rank, cases, *profits = zip(*map(scores, variants), strict=True)
            cells = [", ".join(f"{value:.2f}" for value in values if value is not None) for values in (rank, *profits)]
            row(name, level, cells[0], f"{cases[0]:,}", *cells[1:])
    return {kind: with_predictions(cases, kind, earlier) for kind, cases in plain.items() if len(cases)}


def main() -> None:
    if not has_real_data():
        return
    load()
    volcli.import_chains(REAL_DATA / "chains/yum_2017_2018.parquet", volcli.ImportOptions(name="yum"))
    profits = ("At mid", "After costs", "After costs, in five")
    table("Gaps out of time, without and with the network", "Data", "Level", "Rank correlation", "Cases", *profits)
    predicted = {name: report(name, dt.date.fromisoformat(first)) for name, first in FIRST_DAYS.items()}
    table("Shares of a strike's gap: predicted, and what followed", "Share", "Data", "Lowest", "2", "3", "4", "Highest")
    for share in SHARES:
        for name, cases in predicted.items():
            row(share, name, *by_prediction(cases["strike"], share, 5))
    table("The same at the other levels, which have fewer cases", "Share", "Level", "Data", "Lower half", "Upper half")
    for share, kind, (name, cases) in product(SHARES, KINDS[1:], predicted.items()):
        if kind in cases:
            row(share, kind, name, *by_prediction(cases[kind], share, 2))
