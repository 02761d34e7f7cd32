"""The findings of stored days. A call has a fixed cost, so those that a loop is about to ask for are made with it.

When a day is asked for after the one before it, twice as many are surveyed as the last time. When a second
underlying is asked for on a day, all its peers are. The findings are the same to the bit either way.
"""

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from volcli.api.screen_evidence import EarlierDays
from volcli.api.screen_models import DefaultNetwork, Judge
from volcli.api.screen_survey import Survey, fitted_quotes, judged_quotes, with_feeds, with_terms
from volcli.api.universe import Market
from volcli.core.errors import DataError
from volcli.core.watch import Watch
from volcli.store.catalogue import Catalogue, is_of
from volcli.store.datasets import Dataset, Universe
from volcli.store.events import events_for
from volcli.store.pool import peers_of, witnesses_of
from volcli.store.screens import Findings, Question, write_findings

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
    peers = None if question.symbol is None else peers_of(catalogue, question.symbol)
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
    """The snapshots of a moment. One underlying's comes with those that its witnesses have then."""
    universe = Universe(catalogue)
    if question.symbol is None:
        return universe.at(question.when)
    own = Dataset(catalogue, question.symbol).find(question.when)
    if len(witnesses := witnesses_of(catalogue, question.symbol)) == 1:
        return own
    others = universe.at(question.when).filter(
        pl.col("symbol").is_in(witnesses), pl.col("symbol") != question.symbol, date=own["date"][0]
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
    latest, witnesses = nearby[0], None if question.symbol is None else witnesses_of(catalogue, question.symbol)
    symbols = latest.symbols if latest.symbols == [question.symbol] else latest.peers
    last = day + min(2 * (latest.last - latest.first) + dt.timedelta(days=2), _DAYS_AHEAD) if day > latest.last else day
    closes = Universe(catalogue).closing(day, last, witnesses).filter(pl.col("sound") > 0)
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
        """`rows` are the snapshots of the `symbols` and of their witnesses."""
        self.catalogue, self.question, self.symbols = catalogue, question, symbols
        self.peers = None if question.symbol is None else peers_of(catalogue, question.symbol)
        is_shown, self._network = is_of(symbols), None
        if question.is_guided:
            self._network = DefaultNetwork.for_closes(catalogue, rows.filter(is_shown), threads, watch)
        if self._network:
            rows = rows.filter(pl.col("date") <= self._network.last)
        watch.report("Judging quotes")
        rows = with_feeds(catalogue, rows)
        fitted, rows = fitted_quotes(catalogue, rows, threads), rows.with_row_index("snapshot")
        if not rows.select(is_shown.all()).item():
            fitted, rows = fitted.filter(is_shown), rows.filter(is_shown)
        self.first, self.last = rows["date"][0], rows["date"][-1]
        days = rows["date"].unique().sort().to_list() if is_ahead else [self.first]
        self._earlier = EarlierDays(catalogue, symbols, self.peers, days, self.last, threads, watch)
        chain = judged_quotes(catalogue, fitted, threads)
        self.survey = Survey.of(rows, chain, self._earlier.surfaces, events_for(catalogue), catalogue.venues)
        if self._network and (guided := self._network.with_vols(fitted)) is not None:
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
        return is_alike and (self._network is None or self._network.is_stored)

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
        if self._network:
            found = self._network.described(found)
        elif question.is_guided:
            found = Judge(None, None, threads, watch).again(found, catalogue, symbol)
        return replace(found, notes=[*notes, *found.notes])
