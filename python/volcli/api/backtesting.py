"""Whether the screen's picks would have paid."""

import datetime as dt
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.performance import by_year, totals_of
from volcli.analysis.picks import PickFilters
from volcli.analysis.screen import best_first
from volcli.analysis.trades import ADVERSE_VOL, ASSUMED_HALF_SPREAD, Rules, trade
from volcli.api.datasets import open_dataset
from volcli.api.result import FromData, origin, unlisted
from volcli.api.retraining import PERIODS, screening_cutoff, stretches
from volcli.api.screening import judge_days
from volcli.api.training import trained_before
from volcli.data.dataset import Dataset
from volcli.data.past import Past
from volcli.domain.checks import DateLike, check_seed, date_range, one_of, within
from volcli.domain.errors import DataError
from volcli.domain.machine import thread_count
from volcli.domain.quotes import CONTRACT, PLACE_IN_DAY, QUOTE_KEY
from volcli.domain.watch import UNWATCHED, Watch
from volcli.models.mlp.spec import TrainSpec

STRATEGIES = ("screen", "shuffled", "always_sell")
_SIGNAL = [*QUOTE_KEY, "side", "spot", "forward", "tau", "rate", "iv", "left", "score"]


@dataclass(frozen=True)
class Backtest(FromData):
    """Money is for one contract of 100 shares for each pick."""

    first: dt.date
    last: dt.date
    rules: Rules
    picks: int
    totals: dict[str, dict[str, Any]]
    """For each of `screen`, `shuffled` and `always_sell`."""
    years: pl.DataFrame
    notes: list[str]
    equity: pl.DataFrame = unlisted()
    table: pl.DataFrame = unlisted()
    """Every signal of every strategy, also those that could not be filled."""


def backtest(
    rules: Rules | None = None,
    *,
    first: DateLike | None = None,
    last: DateLike | None = None,
    top: int = 5,
    every: str = "year",
    filters: PickFilters | None = None,
    seed: int = 0,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Backtest:
    """Screens each day with a model from before its year or month, and trades the best picks on the next quotes."""
    rules, filters, threads = (rules or Rules()).checked(), (filters or PickFilters()).checked(), thread_count(threads)
    within("--top", top, 1, 1000)
    check_seed(seed)
    every, dataset = one_of("--every", every, PERIODS), open_dataset(data, watch)
    if dataset.settings.prices == "none":
        raise DataError(
            f"Data set {dataset.name!r} has vols and no prices to trade at.", "Backtest a chain with bids and asks."
        )
    start, end = dataset.span(*date_range(first, last))
    trades, gaps, tally = [], [], Counter[str]()
    for judged in _judged_blocks(dataset, start, end, every, tally, threads, watch):
        picks = best_first(filters.apply(judged)).filter(PLACE_IN_DAY.lt(top)).select(_SIGNAL)
        trades.append(trade(_with_controls(picks, judged, seed), dataset, rules))
        gaps.append(judged.select(*QUOTE_KEY, pl.col("left").cast(pl.Float32)))
    table = pl.concat(trades)
    for moment in ("entry", "exit"):
        wanted = table.select(*CONTRACT, date=f"{moment}_date")
        later = pl.concat(gap.join(wanted, on=QUOTE_KEY, how="semi") for gap in gaps).rename(
            {"date": f"{moment}_date", "left": f"left_at_{moment}"}
        )
        table = table.join(later, on=[f"{moment}_date", *CONTRACT], how="left", maintain_order="left")
    daily = (
        table.drop_nulls("profit").group_by("strategy", date="exit_date").agg(pl.sum("profit")).sort("strategy", "date")
    )
    return Backtest(
        **origin(dataset),
        first=start,
        last=end,
        rules=rules,
        picks=len(table.filter(strategy="screen")),
        totals={name: totals_of(table.filter(strategy=name)) for name in STRATEGIES},
        years=by_year(table).sort("year", pl.col("strategy").cast(pl.Enum(STRATEGIES))),
        notes=_notes(dataset, table, tally),
        equity=daily.with_columns(equity=pl.col("profit").cum_sum().over("strategy")),
        table=table.select("strategy", pl.exclude("strategy", "spot", "forward", "tau", "rate")),
    )


def _judged_blocks(
    dataset: Dataset, first: dt.date, last: dt.date, every: str, tally: Counter[str], threads: int, watch: Watch
) -> Iterator[pl.DataFrame]:
    """Days judged as the screen judges them. `tally` counts those that had no model, or an older one than its."""
    past, known, dates = Past(dataset), dataset.dates(), dataset.dates(first, last)
    for cutoff, group in groupby(dates, lambda date: screening_cutoff(known, date, every)):
        days = list(group)
        for start, end in stretches(past, TrainSpec(), cutoff or dt.date.min, days[0], days[-1]):
            for block in past.blocks(start, end):
                watch.report("Screening days", dates.index(block[0]), len(dates))
                quotes, judged = dataset.read(*block), None
                # Where a stale series stops the model, the screen goes on without it too.
                with suppress(DataError):
                    if cutoff:
                        run = trained_before(dataset, cutoff, TrainSpec(), start, threads, watch.quietly(), "screen")
                        judged = judge_days(quotes, run.model(), past, threads)
                tally.update(
                    "alone" if judged is None else "older" if screening_cutoff(known, day) != cutoff else "same"
                    for day in dataset.dates(*block)
                )
                yield judge_days(quotes, None, past, threads) if judged is None else judged


def _with_controls(picks: pl.DataFrame, judged: pl.DataFrame, seed: int) -> pl.DataFrame:
    """For each pick: its side on a random quote of the same day, and a sale of the option nearest the money at
    30 days.
    """
    dates, days = judged["date"].to_numpy(), picks["date"].to_numpy()
    starts, ends = np.searchsorted(dates, days), np.searchsorted(dates, days, "right")
    draws = [
        np.random.default_rng([seed, day.toordinal(), rank]).random()
        for day, rank in picks.select("date", rank=PLACE_IN_DAY).rows()
    ]
    shuffled = judged[starts + ((ends - starts) * np.array(draws)).astype(np.int64)].with_columns(picks["side"])
    distance = 100 * (pl.col("tau") * 365 / 30).log().abs() + pl.col("k").abs()
    central = (
        judged.filter(distance == distance.min().over("date"))
        .unique("date", keep="first")
        .with_columns(side=pl.lit("sell"))
    )
    sold = picks.select("date").join(central, on="date", maintain_order="left")
    return pl.concat(
        rows.select(_SIGNAL).with_columns(strategy=pl.lit(name))
        for name, rows in zip(STRATEGIES, (picks, shuffled, sold), strict=True)
    )


def _notes(dataset: Dataset, table: pl.DataFrame, tally: Counter[str]) -> list[str]:
    notes, picks = [], table.filter(strategy="screen")
    if tally["older"]:
        notes.append(
            f"{tally['older']:,} of {tally.total():,} days were judged by a model from the start of their year, "
            "so their picks can differ from the screen's. --every month gives the screen's own."
        )
    if tally["alone"]:
        notes.append(
            f"{tally['alone']:,} of {tally.total():,} days lacked the history or the market series for a model, "
            "and were judged against their own surface, as the screen does."
        )
    if len(cut := picks.filter(outcome="cut_short")):
        notes.append(
            f"{len(cut):,} picks were still open when the data ended, and are not in the totals. "
            f"Closed then, they would have made {cut['open_profit'].sum():+,.0f}."
        )
    if late := len(picks.filter(outcome="too_late")):
        notes.append(f"{late:,} picks came on the data's last two days, too late to trade.")
    if dataset.settings.prices == "mid":
        amount, share = ASSUMED_HALF_SPREAD
        notes.append(
            f"These quotes have no bid and ask, so each trade is assumed to cost {amount} "
            f"plus {share:.0%} of the price, each way."
        )
    if settled := len(picks.filter(outcome="settled")):
        notes.append(
            f"{settled:,} picks had no sound quote to close on, "
            f"and were settled at a vol {ADVERSE_VOL:.0%} worse, plus the spread."
        )
    return notes
