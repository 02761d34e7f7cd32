"""Whether the screen's picks would have paid."""

import datetime as dt
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import polars as pl

from volcli.analysis.controls import STRATEGIES, with_controls
from volcli.analysis.performance import by_year, equity_of, totals_of, with_later_gaps
from volcli.analysis.picks import PickFilters
from volcli.analysis.screen import best_first
from volcli.analysis.trades import ADVERSE_VOL, ASSUMED_HALF_SPREAD, Rules, trade
from volcli.api.data import open_dataset
from volcli.api.earlier_runs import judged_with_fallback
from volcli.api.result import FromData, origin, unlisted
from volcli.api.retraining import PERIODS, screening_cutoff, stretches
from volcli.core import defaults
from volcli.core.checks import DateLike, check_seed, check_top, date_range, one_of
from volcli.core.errors import DataError
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import Past
from volcli.features.stock_splits import leap_notes
from volcli.market.quotes import PLACE_IN_DAY, QUOTE_KEY
from volcli.models.mlp.spec import TrainSpec
from volcli.store.datasets import Dataset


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


@dataclass
class _Tally:
    days: int
    older: int = 0
    """Days judged by an older model than the screen's."""
    alone: Counter[str] = field(default_factory=Counter)
    """Days judged without a model, by the reason."""


def backtest(
    rules: Rules | None = None,
    *,
    first: DateLike | None = None,
    last: DateLike | None = None,
    top: int = defaults.BACKTEST_TOP,
    every: str = defaults.BACKTEST_EVERY,
    filters: PickFilters | None = None,
    seed: int = 0,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Backtest:
    """Screens each day with a model from before its year or month, and trades the best picks on the next quotes."""
    rules, filters, threads = (rules or Rules()).checked(), (filters or PickFilters()).checked(), thread_count(threads)
    check_top(top)
    check_seed(seed)
    every, dataset = one_of("every", every, PERIODS), open_dataset(data, watch)
    if dataset.settings.prices == "none":
        raise DataError(
            f"Data set {dataset.name!r} has vols and no prices to trade at.", "Backtest a chain with bids and asks."
        )
    start, end = dataset.span(*date_range(first, last))
    dates = dataset.dates(start, end)
    trades, gaps, tally = [], [], _Tally(len(dates))
    for judged in _judged_blocks(Past(dataset), dates, every, tally, threads=threads, watch=watch):
        picks = best_first(filters.apply(judged)).filter(PLACE_IN_DAY.lt(top))
        trades.append(trade(with_controls(picks, judged, seed), dataset, rules))
        gaps.append(judged.select(*QUOTE_KEY, pl.col("left").cast(pl.Float32)))
    table = with_later_gaps(pl.concat(trades), gaps)
    return Backtest(
        **origin(dataset),
        first=start,
        last=end,
        rules=rules,
        picks=len(table.filter(strategy="screen")),
        totals={name: totals_of(table.filter(strategy=name)) for name in STRATEGIES},
        years=by_year(table).sort("year", pl.col("strategy").cast(pl.Enum(STRATEGIES))),
        notes=_notes(dataset, table, tally) + leap_notes(dataset, start, max([end, *table["exit_date"].drop_nulls()])),
        equity=equity_of(table),
        table=table.select("strategy", pl.exclude("strategy", "spot", "forward", "tau", "rate")),
    )


def _judged_blocks(
    past: Past, dates: list[dt.date], every: str, tally: _Tally, *, threads: int, watch: Watch
) -> Iterator[pl.DataFrame]:
    """Days judged as the screen judges them, and counted in `tally`."""
    dataset, known = past.dataset, past.dataset.dates()
    for cutoff, group in groupby(dates, lambda date: screening_cutoff(known, date, every)):
        days = list(group)
        for start, end in stretches(past, TrainSpec(), cutoff or known[0], days[0], days[-1]):
            for block in past.blocks(start, end):
                watch.report("Screening days", dates.index(block[0]), len(dates))
                judged, judge = judged_with_fallback(dataset.read(*block), past, cutoff, threads, watch.quietly())
                for day in dataset.dates(*block):
                    if isinstance(judge, str):
                        tally.alone[judge] += 1
                    else:
                        tally.older += screening_cutoff(known, day) != cutoff
                yield judged


def _notes(dataset: Dataset, table: pl.DataFrame, tally: _Tally) -> list[str]:
    notes, picks = [], table.filter(strategy="screen")
    if tally.older:
        notes.append(
            f"{tally.older:,} of {tally.days:,} days were judged by a model from the start of their year, "
            "so their picks can differ from the screen's. --every month gives the screen's own."
        )
    if tally.alone:
        notes.append(
            f"{tally.alone.total():,} of {tally.days:,} days had no model, and were judged against their own surface, "
            f"as the screen does. {tally.alone.most_common(1)[0][0]}"
        )
    if split := len(table.filter(outcome="split")):
        notes.append(
            f"{split:,} trades, the controls' included, ran into what looks like a stock split, "
            "and are not in the totals."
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
    if len(settled := picks.filter(outcome="settled")):
        notes.append(
            f"{len(settled):,} picks had no sound quote to close on, "
            f"and were settled at a vol {ADVERSE_VOL:.0%} worse, plus the spread. "
            f"They make up {settled['profit'].sum():+,.0f} of the screen's {picks['profit'].sum():+,.0f}."
        )
    return notes
