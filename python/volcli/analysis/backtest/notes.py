"""What a backtest had to assume or leave out, in words."""

import datetime as dt
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from volcli.analysis.backtest.paths import IS_OPTION
from volcli.analysis.backtest.timeline import Timeline
from volcli.analysis.backtest.trades import Traded
from volcli.analysis.screen.survey import PER_UNIT
from volcli.core.notes import Note, counted, one_of_each_kind
from volcli.features.stock_splits import split_notes
from volcli.market.pricing import ASSUMED_HALF_SPREAD, cent_of

_NEAR_SETTLEMENT = dt.timedelta(minutes=30)


@dataclass
class Judging:
    """How the screen's days, or within the day its snapshots, were judged."""

    days: int = 0
    older: int = 0
    """Days judged by an older model than the screen's."""
    alone: Counter[str] = field(default_factory=Counter)
    """Days judged without a model, by the reason."""
    unjudged: int = 0
    """Days with too few quotes for a screen."""


@dataclass(frozen=True)
class Part:
    """The trades of one underlying, from signals or entries between two days."""

    timeline: Timeline
    first: dt.date
    last: dt.date
    traded: Traded
    notes: list[Note]
    judging: Judging = field(default_factory=Judging)


def notes_on(parts: list[Part], table: pl.DataFrame, strategy: str) -> list[Note]:
    """The notes on a table of legs. Counts are of one strategy's trades, and not of its controls'."""
    legs, dataset = table.filter(strategy=strategy), parts[0].timeline.dataset
    unit = "snapshots" if any(part.timeline.is_intraday for part in parts) else "days"
    notes = [*_model_notes([part.judging for part in parts], unit), *_outcome_notes(legs)]
    if dataset.settings.prices == "mid":
        cents, share = ASSUMED_HALF_SPREAD
        words = (
            f"These quotes have no bid and ask, so each trade is assumed to cost {cents * cent_of(dataset.venue):g} "
            f"plus {share:.0%} of the price, each way."
        )
        notes.append(Note(words, "at mid"))
    if table["multiplier"].has_nulls():
        notes.append(PER_UNIT)
    holders = [part for part in parts if len(part.traded.legs.filter(~IS_OPTION))]
    if any(part.timeline.dataset.table("dividends") is None for part in holders):
        notes.append(Note("Shares earn no dividends, as none were given with the quotes.", "no dividends"))
    notes += one_of_each_kind(note for part in parts for note in part.notes)
    for part in parts:
        last = max([part.last, *part.traded.legs["exit_date"].drop_nulls()])
        notes += split_notes(part.timeline.dataset, part.first, last)
    return notes


def _model_notes(judgings: list[Judging], unit: str) -> Iterator[Note]:
    days = sum(judging.days for judging in judgings)
    alone = sum((judging.alone for judging in judgings), Counter[str]())
    if older := sum(judging.older for judging in judgings):
        yield Note(
            f"{older:,} of {days:,} days were judged by a model of another age than the screen's, "
            "so their picks can differ. The screen trains the network every year, and any other model every month.",
            "older model",
        )
    if unjudged := sum(judging.unjudged for judging in judgings):
        yield Note(f"{unjudged:,} of {days:,} {unit} had too few quotes to screen.", "too few quotes")
    if alone:
        yield Note(
            f"{alone.total():,} of {days:,} {unit} had no model, and were judged against their own surface, "
            f"as the screen does. {alone.most_common(1)[0][0]}",
            "no model",
        )


def _outcome_notes(legs: pl.DataFrame) -> Iterator[Note]:
    outcome, is_counted = pl.col("outcome"), pl.col("profit").is_not_null()
    is_off = (pl.col("exit_time") - pl.col("settles")).abs() > _NEAR_SETTLEMENT
    kinds = {
        "settled": (
            is_counted & pl.col("marked"),
            "Had no quote, so traded at the day's surface plus a typical spread: {trades}, making {profit:+,.0f}.",
        ),
        "wide": (is_counted & pl.col("wide"), "Crossed a spread wider than its mid: {trades}."),
        "settlement price": (
            (outcome == "expired") & is_off,
            "Expired on the day's nearest price of the underlying, hours from the true settlement: {trades}.",
        ),
        "last mark": (
            (outcome == "expired") & pl.col("at_last_mark"),
            "Expired at the last mid before settlement, whose hour has no price of the underlying: {trades}.",
        ),
        "early": (pl.col("early"), "Closed early, as the day of expiry has no price of the underlying: {trades}."),
        "unfilled": (outcome == "unfilled", "Left out, with no quote to open on: {trades}, such as on {date}."),
        "split": (outcome == "split", "Left out, for a stock split whose ratio the strikes do not show: {trades}."),
        "cut short": (
            outcome == "cut_short",
            "Left out, as still open when the data ends: {trades}, which would then have made {open_profit:+,.0f}.",
        ),
        "too late": (outcome == "too_late", "Left out, as too late in the data to trade: {trades}."),
    }
    for kind, (test, words) in kinds.items():
        if len(own := legs.filter(test.any().over("trade"))):
            count, sums = own["trade"].n_unique(), own.select(pl.sum("profit", "open_profit")).row(0, named=True)
            yield Note(words.format(trades=counted(count, "trade"), date=own["date"][0], **sums), kind, trades=count)
