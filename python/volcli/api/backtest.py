"""`backtest`: whether the screen's picks would have paid."""

import datetime as dt
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import polars as pl

from volcli.analysis.performance import STRATEGIES, by_year, equity_of, totals_of, with_controls, with_later_gaps
from volcli.analysis.screen import (
    ASSUMED_HALF_SPREAD,
    PickFilters,
    best_first,
    judge,
    quotes_to_judge,
    with_held_out_vols,
    with_network_vols,
)
from volcli.analysis.trades import ADVERSE_VOL, Rules, trade
from volcli.api.data import open_whole
from volcli.api.result import FromData, origin, unlisted
from volcli.api.screen import NO_HISTORY, PER_UNIT
from volcli.api.universe import each_underlying, skipped_notes
from volcli.core import defaults
from volcli.core.checks import DateLike, check_seed, check_top, date_range, one_of
from volcli.core.errors import DataError, FitError, UsageError
from volcli.core.machine import thread_count
from volcli.core.notes import Note
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.stock_splits import split_notes
from volcli.market.pricing import cent_of
from volcli.market.quotes import PLACE_IN_DAY, QUOTE_KEY
from volcli.market.snapshot import CHAIN_COLUMNS, with_noise
from volcli.models.protocol import Model, ModelLike, ModelOptions
from volcli.models.registry import models_for
from volcli.store.datasets import Dataset
from volcli.store.series import history_of
from volcli.training.retraining import PERIODS, Trained, Trainer, screening_cutoff


@dataclass(frozen=True)
class Backtest(FromData):
    """What the picks made, in `currency`, for one contract of each."""

    first: dt.date
    last: dt.date
    symbols: int
    """The number of underlyings, of which each has its own picks every day."""
    model: str
    currency: str
    rules: Rules
    picks: int
    totals: dict[str, dict[str, Any]]
    """The totals of `screen`, `shuffled` and `always_sell`."""
    years: pl.DataFrame
    notes: list[Note]
    equity: pl.DataFrame = unlisted()
    table: pl.DataFrame = unlisted()
    """Every signal of every strategy, also those that could not be filled."""


@dataclass
class _Tally:
    """How the days were judged."""

    days: int
    older: int = 0
    """Days judged by an older model than the screen's."""
    alone: Counter[str] = field(default_factory=Counter)
    """Days judged without a model, by the reason."""


@dataclass(frozen=True)
class _Traded:
    """The trades of one underlying."""

    dataset: Dataset
    first: dt.date
    last: dt.date
    table: pl.DataFrame
    tally: _Tally
    splits: list[Note]


def backtest(
    rules: Rules | None = None,
    *,
    first: DateLike | None = None,
    last: DateLike | None = None,
    top: int = defaults.BACKTEST_TOP,
    every: str = defaults.BACKTEST_EVERY,
    model: ModelLike = "mlp",
    options: ModelOptions | None = None,
    filters: PickFilters | None = None,
    seed: int = 0,
    data: str | None = None,
    symbol: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Backtest:
    """Screens each day with a model from before its year or month, and trades the best picks on the next quotes."""
    rules, filters, threads = (rules or Rules()).checked(), (filters or PickFilters()).checked(), thread_count(threads)
    check_top(top)
    check_seed(seed)
    [chosen] = models_for([model], options, threads, watch.quietly())
    every, catalogue = one_of("every", every, PERIODS), open_whole(data, watch)
    if catalogue.settings.prices == "none":
        raise DataError(
            f"Data set {catalogue.name!r} has vols and no prices to trade at.", "Backtest a chain with bids and asks."
        )
    several = catalogue.covers_several(symbol)

    def traded(dataset: Dataset) -> _Traded:
        dates = dataset.dates(*dataset.span(*date_range(first, last)))
        trades, gaps, tally = [], [], _Tally(len(dates))
        trainer = Trainer(history_of(dataset), "screen", threads, watch.quietly() if several else watch)
        for judged in _judged_blocks(dataset, trainer, chosen, dates, every, tally):
            picks = best_first(filters.apply(judged)).filter(PLACE_IN_DAY.lt(top))
            trades.append(trade(with_controls(picks, judged, seed), dataset, rules))
            gaps.append(judged.select(*QUOTE_KEY, pl.col("left").cast(pl.Float32)))
        table = with_later_gaps(pl.concat(trades), gaps).with_columns(symbol=pl.lit(dataset.symbol, pl.String))
        splits = split_notes(dataset, dates[0], max([dates[-1], *table["exit_date"].drop_nulls()]))
        return _Traded(dataset, dates[0], dates[-1], table, tally, splits)

    if not several:
        return _summed([traded(Dataset(catalogue, symbol))], chosen.name, rules, [])
    if len(currencies := sorted({venue.currency for venue in catalogue.venues.values()})) > 1:
        raise UsageError(f"Profits in {' and '.join(currencies)} cannot be added up.", "Choose one `symbol`.")
    results, skipped = each_underlying(catalogue, None, traded, "Backtesting underlyings", watch)
    return _summed(list(results.values()), chosen.name, rules, skipped_notes(skipped))


def _summed(results: list[_Traded], model: str, rules: Rules, notes: list[Note]) -> Backtest:
    """The backtest of one or more underlyings, whose money is in one currency."""
    dataset = results[0].dataset
    table = pl.concat((result.table for result in results), how="diagonal_relaxed").sort("date", maintain_order=True)
    tallies = [result.tally for result in results]
    tally = _Tally(
        sum(one.days for one in tallies),
        sum(one.older for one in tallies),
        sum((one.alone for one in tallies), Counter()),
    )
    size = pl.col("multiplier").median().fill_null(dataset.venue.multiplier or 1)
    return Backtest(
        **origin(dataset),
        first=min(result.first for result in results),
        last=max(result.last for result in results),
        symbols=len(results),
        model=model,
        currency=dataset.venue.currency,
        rules=replace(rules, fee=table.select(rules.fee_for(dataset.venue, size)).item()),
        picks=len(table.filter(strategy="screen")),
        totals={name: totals_of(table.filter(strategy=name)) for name in STRATEGIES},
        years=by_year(table).sort("year", pl.col("strategy").cast(pl.Enum(STRATEGIES))),
        notes=[*notes, *_notes(dataset, table, tally), *(note for result in results for note in result.splits)],
        equity=equity_of(table),
        table=table.select("strategy", pl.exclude("strategy", "spot", "forward", "tau", "rate")),
    )


def _judged_blocks(
    dataset: Dataset, trainer: Trainer, model: Model, dates: list[dt.date], every: str, tally: _Tally
) -> Iterator[pl.DataFrame]:
    """Days judged as the screen judges them, and counted in `tally`."""
    known, quiet = dataset.dates(), replace(trainer, watch=trainer.watch.quietly())
    for cutoff, group in groupby(
        dates, lambda date: screening_cutoff(known, date, every) if model.learns else dates[0]
    ):
        days, reason = pl.Series("date", list(group)), NO_HISTORY
        trainer.watch.report("Screening days", dates.index(days[0]), len(dates))
        served: list[tuple[Trained | None, pl.Series]] = [(None, days)]
        try:
            served = list(quiet.serving(model, cutoff, days)) if cutoff else served
        except DataError as error:
            reason = error.cause
        for trained, own_days in served:
            if trained is None:
                tally.alone[reason] += len(own_days)
            elif model.learns:
                tally.older += sum(screening_cutoff(known, day) != cutoff for day in own_days)
            for first, last in trainer.history.blocks(own_days[0], own_days[-1]):
                trainer.watch.report("Screening days", dates.index(first), len(dates))
                if len(block := own_days.filter(own_days.is_between(first, last))):
                    yield judge(_with_model(dataset, trainer, trained, block, tally), dataset.venue, trainer.threads)


def _with_model(
    dataset: Dataset, trainer: Trainer, trained: Trained | None, dates: pl.Series, tally: _Tally
) -> pl.DataFrame:
    """The quotes of some days, ready to be judged, with the model's vols where there is one."""
    if trained is None or trained.network:
        quotes = dataset.read(dates[0], dates[-1], columns=CHAIN_COLUMNS, only=dates)
        quotes = quotes.join(dataset.days.select("date", "implied_spot"), on="date", maintain_order="left")
        quotes = with_noise(quotes, dataset.venue.on_futures, trainer.threads)
        if trained and trained.network:
            return with_network_vols(quotes, trained.network, trainer.history, trainer.threads)
        return quotes
    days = []
    for snapshot in dataset.snapshots(dates[0], dates[-1]):
        trainer.watch.check()
        try:
            days.append(with_held_out_vols(snapshot, trained.calibrate))
        except FitError as error:
            tally.alone[error.cause] += 1
            days.append(quotes_to_judge(snapshot))
    return pl.concat(days, how="diagonal")


def _notes(dataset: Dataset, table: pl.DataFrame, tally: _Tally) -> list[Note]:
    words, picks = {}, table.filter(strategy="screen")
    if tally.older:
        words["older model"] = (
            f"{tally.older:,} of {tally.days:,} days were judged by a model from the start of their year, "
            "so their picks can differ from the screen's. `every='month'` gives the screen's own models."
        )
    if tally.alone:
        words["no model"] = (
            f"{tally.alone.total():,} of {tally.days:,} days had no model, and were judged against their own surface, "
            f"as the screen does. {tally.alone.most_common(1)[0][0]}"
        )
    if split := len(table.filter(outcome="split")):
        words["split"] = (
            f"{split:,} trades, the controls' included, ran into what looks like a stock split, "
            "and are not in the totals."
        )
    if len(cut := picks.filter(outcome="cut_short")):
        words["cut short"] = (
            f"{len(cut):,} picks were still open when the data ended, and are not in the totals. "
            f"Closed then, they would have made {cut['open_profit'].sum():+,.0f}."
        )
    if late := len(picks.filter(outcome="too_late")):
        words["too late"] = f"{late:,} picks came on the data's last two days, too late to trade."
    if dataset.settings.prices == "mid":
        cents, share = ASSUMED_HALF_SPREAD
        words["at mid"] = (
            f"These quotes have no bid and ask, so each trade is assumed to cost {cents * cent_of(dataset.venue):g} "
            f"plus {share:.0%} of the price, each way."
        )
    if len(settled := picks.filter(outcome="settled")):
        words["settled"] = (
            f"{len(settled):,} picks had no sound quote to close on, "
            f"and were settled at a vol {ADVERSE_VOL:.0%} worse, plus the spread. "
            f"They make up {settled['profit'].sum():+,.0f} of the screen's {picks['profit'].sum():+,.0f}."
        )
    notes = [Note(sentence, kind) for kind, sentence in words.items()]
    return [*notes, PER_UNIT] if table["multiplier"].has_nulls() else notes
