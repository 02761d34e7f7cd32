"""Whether the screen's picks would have paid."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.picks import PickFilters
from volcli.analysis.screen import best_first
from volcli.analysis.trades import ADVERSE_VOL, ASSUMED_HALF_SPREAD, Rules, trade
from volcli.api.datasets import open_dataset
from volcli.api.result import FromData, origin, unlisted
from volcli.api.screening import judge_days
from volcli.api.walking import PERIODS, periods, run_before
from volcli.data.dataset import Dataset
from volcli.data.past import Past
from volcli.domain.checks import DateLike, date_range, one_of, within
from volcli.domain.errors import DataError
from volcli.domain.machine import thread_count
from volcli.domain.quotes import CONTRACT, QUOTE_KEY
from volcli.domain.watch import UNWATCHED, Watch
from volcli.models.mlp.spec import TrainSpec

STRATEGIES = ("screen", "shuffled", "always_sell")
_SIGNAL = [*QUOTE_KEY, "side", "spot", "forward", "tau", "rate", "iv", "left", "score"]
_LEAST_DAYS_FOR_A_MODEL = 60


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
    within("--seed", seed, 0, 2**32 - 1)
    every, dataset = one_of("--every", every, PERIODS), open_dataset(data, watch)
    if dataset.settings.prices == "none":
        raise DataError(
            f"Data set {dataset.name!r} has vols and no prices to trade at.", "Backtest a chain with bids and asks."
        )
    start, end = dataset.span(*date_range(first, last))
    trades, gaps = [], []
    for judged in _judged_blocks(dataset, start, end, every, threads, watch):
        picks = best_first(filters.apply(judged)).filter(pl.int_range(pl.len()).over("date") < top).select(_SIGNAL)
        trades.append(trade(_with_controls(picks, judged, seed), dataset, rules))
        gaps.append(judged.select(*QUOTE_KEY, pl.col("left").cast(pl.Float32)))
    table = pl.concat(trades)
    for moment in ("entry", "exit"):
        wanted = table.select(*CONTRACT, date=f"{moment}_date")
        later = pl.concat(gap.join(wanted, on=QUOTE_KEY, how="semi") for gap in gaps).rename(
            {"date": f"{moment}_date", "left": f"left_at_{moment}"}
        )
        table = table.join(later, on=[f"{moment}_date", *CONTRACT], how="left", maintain_order="left")
    totals = table.group_by("strategy").agg(**_MEASURES).rows_by_key("strategy", named=True, unique=True)
    by_year = table.group_by("strategy", year=pl.col("date").dt.year()).agg(**_MEASURES)
    daily = (
        table.drop_nulls("profit").group_by("strategy", date="exit_date").agg(pl.sum("profit")).sort("strategy", "date")
    )
    return Backtest(
        **origin(dataset),
        first=start,
        last=end,
        rules=rules,
        picks=len(table.filter(strategy="screen")),
        totals={name: totals[name] for name in STRATEGIES if name in totals},
        years=by_year.sort("year", pl.col("strategy").cast(pl.Enum(STRATEGIES))),
        notes=_notes(dataset, table),
        equity=daily.with_columns(equity=pl.col("profit").cum_sum().over("strategy")),
        table=table.select("strategy", pl.exclude("strategy", "spot", "forward", "tau", "rate")),
    )


def _closed(moment: str) -> pl.Expr:
    return (1 - pl.col(f"left_at_{moment}") / pl.col("left")).filter(pl.col("strategy") == "screen").median()


# Trades of one day share its luck, so the standard error is taken over days.
_DAY_TOTAL = (pl.col("profit") - pl.mean("profit")).fill_null(0).cum_sum().filter(pl.col("date").is_last_distinct())
_MEASURES = {
    "trades": pl.col("profit").count(),
    "unfilled": (pl.col("outcome") == "unfilled").sum(),
    "settled": (pl.col("outcome") == "settled").sum(),
    "profit": pl.sum("profit"),
    "per_trade": pl.mean("profit"),
    "standard_error": ((_DAY_TOTAL - _DAY_TOTAL.shift(fill_value=0)) ** 2).sum().sqrt() / pl.col("profit").count(),
    "win_rate": (pl.col("profit") > 0).mean(),
    "spread_cost": pl.mean("spread_cost"),
    "fees": pl.mean("fees"),
    "closed_by_entry": _closed("entry"),
    "closed_by_exit": _closed("exit"),
}


def _judged_blocks(
    dataset: Dataset, first: dt.date, last: dt.date, every: str, threads: int, watch: Watch
) -> Iterator[pl.DataFrame]:
    """Until there is enough history for a model, each day is judged against its own surface, as the screen would."""
    past, total = Past(dataset), len(dataset.dates(first, last))
    modelled = periods(dataset, first, last, every, _LEAST_DAYS_FOR_A_MODEL)
    for start, end in periods(dataset, first, last, every, 0):
        watch.report("Screening days", len(dataset.dates(first, start)) - 1, total)
        run = (
            run_before(dataset, TrainSpec(), start, end, every, None, threads, watch)
            if (start, end) in modelled
            else None
        )
        for block in past.blocks(start, end):
            watch.check()
            yield judge_days(dataset.read(*block), run.model() if run else None, past, threads)


def _with_controls(picks: pl.DataFrame, judged: pl.DataFrame, seed: int) -> pl.DataFrame:
    """For each pick: its side on a random quote of the same day, and a sale of the option nearest the money at
    30 days.
    """
    dates, days = judged["date"].to_numpy(), picks["date"].to_numpy()
    starts, ends = np.searchsorted(dates, days), np.searchsorted(dates, days, "right")
    draws = [
        np.random.default_rng([seed, day.toordinal(), rank]).random()
        for day, rank in picks.select("date", rank=pl.int_range(pl.len()).over("date")).rows()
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


def _notes(dataset: Dataset, table: pl.DataFrame) -> list[str]:
    notes = []
    if dataset.settings.prices == "mid":
        amount, share = ASSUMED_HALF_SPREAD
        notes.append(
            f"These quotes have no bid and ask, so each trade is assumed to cost {amount} "
            f"plus {share:.0%} of the price, each way."
        )
    if settled := len(table.filter(strategy="screen", outcome="settled")):
        notes.append(
            f"{settled:,} picks had no sound quote to close on, "
            f"and were settled at a vol {ADVERSE_VOL:.0%} worse, plus the spread."
        )
    return notes
