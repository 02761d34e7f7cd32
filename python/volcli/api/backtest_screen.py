"""A backtest of the screen: its picks, or the best rows of one of its levels, beside two controls."""

import datetime as dt
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import polars as pl

from volcli.analysis.performance import PLACE_IN_SNAPSHOT, with_controls, with_later_gaps
from volcli.analysis.plans import of_signals
from volcli.analysis.screen import (
    PickFilters,
    best_first,
    judge,
    quotes_to_judge,
    with_held_out_vols,
    with_network_vols,
)
from volcli.analysis.timeline import Timeline
from volcli.analysis.trades import Rules, Traded, trade
from volcli.api.backtest_notes import Part, Tally
from volcli.api.backtest_own import Span
from volcli.api.screen import NO_HISTORY
from volcli.core.errors import DataError, FitError
from volcli.core.watch import Watch
from volcli.market.quotes import CONTRACT
from volcli.market.snapshot import CHAIN_COLUMNS, with_noise
from volcli.models.protocol import Model
from volcli.store.datasets import Dataset
from volcli.store.series import history_of
from volcli.training.retraining import Trained, Trainer, screening_cutoff


@dataclass(frozen=True)
class Screening:
    """What is traded of each screen, and how that is made."""

    top: int
    every: str
    model: Model
    filters: PickFilters
    seed: int


def picks_trader(screening: Screening, rules: Rules, span: Span, watch: Watch) -> Callable[[Timeline], Part]:
    """What trades each day's picks on a timeline."""

    def traded(timeline: Timeline) -> Part:
        dataset = timeline.dataset.through(timeline.dataset.settings.filters)
        dates = dataset.dates(*dataset.span(*span))
        trainer, tally = Trainer(history_of(dataset), "screen", timeline.threads, watch), Tally(len(dates))
        blocks = _judged_blocks(dataset, trainer, screening.model, dates, screening.every, tally)
        filters, top = screening.filters, screening.top
        signals = [
            _signals(best_first(filters.apply(judged)).filter(top > PLACE_IN_SNAPSHOT), judged, screening.seed)
            for judged in blocks
        ]
        return Part(timeline, dates[0], dates[-1], _traded(signals, timeline, rules), [], tally)

    return traded


def _signals(picks: pl.DataFrame, judged: pl.DataFrame, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The picks with their controls, and what is kept of all the quotes to tell how much of a gap closes."""
    return with_controls(picks, judged, seed), judged.select("time", *CONTRACT, pl.col("left").cast(pl.Float32))


def _traded(blocks: Iterable[tuple[pl.DataFrame, pl.DataFrame]], timeline: Timeline, rules: Rules) -> Traded:
    signals, gaps = zip(*blocks, strict=True)
    found = trade(of_signals(pl.concat(signals).with_row_index("trade"), timeline, rules), timeline, rules)
    return replace(found, legs=with_later_gaps(found.legs, [gap.with_columns(timeline.named_root) for gap in gaps]))


def _judged_blocks(
    dataset: Dataset, trainer: Trainer, model: Model, dates: list[dt.date], every: str, tally: Tally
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
    dataset: Dataset, trainer: Trainer, trained: Trained | None, dates: pl.Series, tally: Tally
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
