"""The findings of stored days. A call has a fixed cost, so those that a loop is about to ask for are made with it.

When a day is asked for after the one before it, twice as many are surveyed as the last time. When a second
underlying is asked for on a day, all its peers are. The findings are the same to the bit either way.
"""

import datetime as dt
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from volcli.analysis.screen.edges import MODEL_COLUMNS
from volcli.analysis.screen.evidence import gaps_of
from volcli.analysis.screen.levels import expiry_gaps
from volcli.analysis.screen.models import (
    NO_HISTORY,
    DefaultNetwork,
    Judge,
    described,
    with_forecast_vols,
    without_a_model,
)
from volcli.analysis.screen.survey import (
    EarlierDays,
    Survey,
    fitted_quotes,
    judged_quotes,
    store_gaps,
    with_feeds,
    with_terms,
)
from volcli.analysis.universe import Market
from volcli.core.errors import DataError
from volcli.core.notes import Note
from volcli.core.watch import Watch
from volcli.features.history import LONGEST_MEMORY
from volcli.market.quotes import IS_USABLE, SNAPSHOT_KEY
from volcli.market.snapshot import is_before_the_close
from volcli.models.registry import default_model
from volcli.store.catalogue import Catalogue, is_of
from volcli.store.datasets import Dataset
from volcli.store.events import events_for
from volcli.store.histories import history_of
from volcli.store.pool import feed_group_of, peers_of, training_group_of
from volcli.store.screens import Findings, Question, write_findings
from volcli.store.universe import Universe
from volcli.training.retraining import Trainer

_QUOTES_AHEAD, _DAYS_AHEAD = 100_000, dt.timedelta(days=90)
"""The most that is surveyed before it is asked for."""
_QUOTES_REMEMBERED = 400_000
_LONGEST_CLOSURE = dt.timedelta(days=7)
_recent: list["_Batch"] = []
"""The batches that are still in memory, the newest first."""


def answer(catalogue: Catalogue, question: Question, threads: int, watch: Watch) -> Findings:
    """The findings that a question asks for: from a recent batch, or else made and stored."""
    for batch in _recent:
        if batch.has(question):
            return batch.findings(question, threads, watch)
    peers = None
    if question.symbol is not None:
        peers = peers_of(catalogue, question.symbol)
        catalogue.hold_snapshots_of(training_group_of(catalogue, question.symbol))
    rows, made = _snapshots_at(catalogue, question), None
    if question.day:
        before = [batch for batch in _recent if batch.is_like(question) and batch.peers == peers]
        # A fault in a day that was not asked for is no concern of this call's.
        with suppress(DataError):
            made = _ahead(catalogue, question, rows, before, threads, watch)
    symbols = None if question.symbol is None else [question.symbol]
    made = made or _Batch(catalogue, question, symbols, rows, threads, watch)
    found, kept, quotes = made.findings(question, threads, watch), [made], len(made.survey.chain)
    for batch in list(_recent):
        if (quotes := quotes + len(batch.survey.chain)) <= _QUOTES_REMEMBERED:
            kept.append(batch)
    _recent[:] = kept
    write_findings(catalogue, question, found)
    return found


def _snapshots_at(catalogue: Catalogue, question: Question) -> pl.DataFrame:
    """The snapshots of a moment. One underlying's comes with those that its feed group has then."""
    universe = Universe(catalogue)
    if question.symbol is None:
        return universe.at(question.when)
    own = Dataset(catalogue, question.symbol).find(question.when)
    if len(feed_group := feed_group_of(catalogue, question.symbol)) == 1:
        return own
    others = universe.at(question.when).filter(
        pl.col("symbol").is_in(feed_group), pl.col("symbol") != question.symbol, date=own["date"][0]
    )
    return pl.concat([own, others], how="diagonal_relaxed")


def _ahead(
    catalogue: Catalogue, question: Question, rows: pl.DataFrame, before: list["_Batch"], threads: int, watch: Watch
) -> "_Batch | None":
    """A batch of more than the day's close that is asked for, if the batches `before` suggest a loop."""
    day: dt.date = rows["date"][0]
    nearby = [batch for batch in before if batch.first <= day <= batch.last + _LONGEST_CLOSURE]
    if not nearby or rows["sound"].sum() > _QUOTES_AHEAD / 2:
        return None
    latest, feed_group = nearby[0], None if question.symbol is None else feed_group_of(catalogue, question.symbol)
    symbols = latest.symbols if latest.symbols == [question.symbol] else latest.peers
    last = day + min(2 * (latest.last - latest.first) + dt.timedelta(days=2), _DAYS_AHEAD) if day > latest.last else day
    closes = Universe(catalogue).closing(day, last, feed_group).filter(IS_USABLE)
    closes = closes.with_columns(so_far=pl.col("sound").cum_sum()).filter(
        pl.max("so_far").over("date") <= _QUOTES_AHEAD
    )
    return _Batch(catalogue, question, symbols, closes, threads, watch, is_ahead=True)


class _Batch:
    """A survey of the moment that a question names, or if it `is_ahead` of the closes of some days from that one."""

    def __init__(
        self,
        catalogue: Catalogue,
        question: Question,
        symbols: Sequence[str] | None,
        rows: pl.DataFrame,
        threads: int,
        watch: Watch,
        *,
        is_ahead: bool = False,
    ) -> None:
        """A batch of `rows`, which are the snapshots of the `symbols` and of their feed groups."""
        self.catalogue, self.question, self.symbols = catalogue, question, symbols
        self.peers = None if question.symbol is None else peers_of(catalogue, question.symbol)
        is_shown, self._guide = is_of(symbols), None
        if question.is_guided:
            self._guide = _Guide.for_closes(catalogue, rows.filter(is_shown), threads, watch)
        if self._guide:
            rows = rows.filter(pl.col("date") <= self._guide.network.last)
        watch.report("Judging quotes")
        rows = with_feeds(catalogue, rows)
        fitted, rows = fitted_quotes(catalogue, rows, threads), rows.with_row_index("snapshot")
        if not (is_whole := rows.select(is_shown.all()).item()):
            fitted, rows = fitted.filter(is_shown), rows.filter(is_shown)
        self.first, self.last = rows["date"][0], rows["date"][-1]
        days = rows["date"].unique().sort().to_list() if is_ahead else [self.first]
        chain = judged_quotes(catalogue, fitted, threads)
        expiries = expiry_gaps(chain, catalogue.venues)
        if is_ahead and is_whole:
            store_gaps(catalogue, rows, gaps_of(chain, expiries))  # Each of its days is evidence for the next.
        self._earlier = EarlierDays(catalogue, symbols, self.peers, days, self.last, threads, watch)
        self.survey = Survey.of(rows, chain, expiries, self._earlier.surfaces, events_for(catalogue), catalogue.venues)
        if self._guide and (guided := self._guide.with_vols(fitted)) is not None:
            chain = judged_quotes(catalogue, guided, threads)
            self.survey = replace(self.survey, chain=with_terms(chain, self.survey.snapshots))
        self._rows = rows
        self._numbers: dict[tuple[str | None, dt.date | str], list[int]] = {}
        for symbol, date, number in rows["symbol", "date", "snapshot"].rows():
            key = None if symbols is None else symbol, date if is_ahead else question.when
            self._numbers.setdefault(key, []).append(number)

    def is_like(self, question: Question) -> bool:
        """Whether it was made for a question that differs at most in its underlying and its moment."""
        is_alike = (question.version, question.is_guided) == (self.question.version, self.question.is_guided)
        return is_alike and (self._guide is None or self._guide.is_stored)

    def has(self, question: Question) -> bool:
        """Whether it has the findings for a question."""
        return (question.symbol, question.when) in self._numbers and self.is_like(question)

    def findings(self, question: Question, threads: int, watch: Watch) -> Findings:
        """The findings for a question that it has."""
        catalogue, symbol, numbers = self.catalogue, question.symbol, self._numbers[question.symbol, question.when]
        about = {"dataset": catalogue.name, "simulated": catalogue.settings.simulated}
        if symbol is None:
            notes = Market(Universe(catalogue), self._rows.slice(numbers[0], len(numbers))).notes
        else:
            about["symbol"] = symbol or None
            notes = Dataset(catalogue, symbol).stale_notes(question.when)
        found = self.survey.findings(
            numbers[0], numbers[-1], self._earlier.evidence(symbol, question.day or self.first), about
        )
        if self._guide:
            found = self._guide.described(found)
        elif question.is_guided:
            found = Judge(None, None, threads, watch).again(found, catalogue, symbol)
        return replace(found, notes=[*notes, *found.notes])


@dataclass(frozen=True)
class _Guide:
    """The default network over the closes of some days, for an underlying or its peers."""

    trainer: Trainer
    network: DefaultNetwork
    served: set[tuple[str, dt.date]]
    """The underlyings and days that have a recent day of quotes before them, without which no model judges."""
    _notes: dict[dt.date, list[Note]] = field(default_factory=dict)

    @classmethod
    def for_closes(cls, catalogue: Catalogue, snapshots: pl.DataFrame, threads: int, watch: Watch) -> "_Guide | None":
        """The guide from the first of some snapshots' days on, or None unless they are all closes."""
        dataset = Dataset(catalogue, snapshots["symbol"][0])
        dates, times = (snapshots[name].to_numpy() for name in ("date", "time"))
        days = np.unique(dates).tolist()
        closes = Universe(catalogue).closing(days[0] - LONGEST_MEMORY, days[-1], snapshots["symbol"].unique().to_list())
        before = pl.when(pl.col("kept") > 0).then("date").forward_fill().shift().over("symbol")
        closes = closes.with_columns(before=before).join(snapshots, on=SNAPSHOT_KEY, how="semi")
        if len(closes) < len(snapshots) or is_before_the_close(dataset.venue, dates, times).any():
            return None
        served = set(closes.filter(pl.col("date") - pl.col("before") <= LONGEST_MEMORY)["symbol", "date"].rows())
        history = default_model().source_in(history_of(dataset)).between(dt.date.min, days[-1])
        trainer = Trainer(history, "screen", threads, watch)
        return cls(trainer, DefaultNetwork.of(trainer, days) if served else DefaultNetwork(days[-1]), served)

    @property
    def is_stored(self) -> bool:
        """Whether its run, if it has one, is still in the store."""
        trained = self.network.trained
        return trained is None or bool(trained.run and trained.run.exists)

    def with_vols(self, quotes: pl.DataFrame) -> pl.DataFrame | None:
        """The quotes of its days with its vols, or None where there is no network."""
        trainer, trained, last = self.trainer, self.network.trained, self.network.last
        if trained is None or not trained.forecaster:
            return None
        quotes = with_forecast_vols(quotes, trained.forecaster, trainer.history, trainer.threads)
        if quotes["date"][0] < last:
            trainer.up_to(trained, last)  # The store then remembers what was learned on the way.
        runs = quotes.select(pl.struct("symbol", "date").rle()).to_series().struct.unnest().unnest("value")
        is_served = np.repeat([key in self.served for key in runs["symbol", "date"].rows()], runs["len"])
        return quotes.with_columns(pl.when(pl.Series(is_served)).then(pl.col(MODEL_COLUMNS)))

    def described(self, found: Findings) -> Findings:
        """One snapshot's findings from those vols, with what is said of the network."""
        day, trained = found.about["date"], self.network.trained
        if (found.about["symbol"] or "", day) not in self.served:
            return without_a_model(found, NO_HISTORY)
        if trained is None:
            return without_a_model(found, self.network.reason)
        if day not in self._notes:
            self._notes[day] = trained.stale_notes(pl.Series("date", [day]))
        trained = replace(trained, last=self._dates[bisect_left(self._dates, day) - 1])
        return described(found, trained, found.chain, self._notes[day])

    @cached_property
    def _dates(self) -> list[dt.date]:
        return self.trainer.history.dates().to_list()
