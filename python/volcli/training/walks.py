"""Walking forward: each period is forecast by a model that was trained before it."""

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TypeVar

import polars as pl

from volcli.core.errors import DataError
from volcli.core.notes import Note
from volcli.core.watch import Watch
from volcli.models.protocol import Model
from volcli.training.retraining import DAYS_FOR_A_PERIOD, Trainer, learning_cutoff, opening_of, periods
from volcli.training.trained import Trained

_DAYS_FOR_A_WALK = 9
"""The days of a short history that are not scored, unless they are asked for."""
_PERIODS_AT_ONCE = 3
"""The most periods that are worked on side by side, each of which holds its own quotes."""
_POLL_SECONDS = 0.1

T = TypeVar("T")
Period = tuple[dt.date, dt.date, dt.date]
"""The cutoff of a model, and the first and last day that it serves."""


@dataclass(frozen=True)
class Walk:
    """The scored periods of a walk."""

    table: pl.DataFrame
    models: int
    reads: str
    """What the last model's vols rest on."""
    notes: list[Note]


@dataclass(frozen=True)
class _Step:
    """What came of one period."""

    table: pl.DataFrame | None = None
    reads: str = ""
    notes: Sequence[Note] = ()
    days_left_out: int = 0
    failure: DataError | None = None


def walk(
    trainer: Trainer,
    model: Model,
    span: tuple[dt.date, dt.date],
    score: Callable[[Trained, pl.Series], pl.DataFrame],
    *,
    keep: Callable[[pl.DataFrame], pl.DataFrame] = lambda table: table,
    every: str = "year",
    window: int | None = None,
    task: str,
) -> Walk:
    """Scores each period's dates with the model trained on the days before, or on the last `window` years of them.

    `keep` is handed each period's table in turn, and returns what is to be held of it.
    """
    history = trainer.history
    if not (spans := _periods_of(trainer, model, span, every)):
        history.span(*span)
        raise DataError(
            f"No {every} in that range has enough days of quotes before it to train on.",
            "Choose later dates, or import earlier days.",
        )

    def scored(period: Period, watch: Watch) -> _Step:
        (opening, *days), since = period, None
        if window:
            since = max(model.since, opening.replace(year=opening.year - window, day=min(opening.day, 28)))
        dates = history.dates(*days)
        step = _Step(days_left_out=len(dates))
        try:
            trained = replace(trainer, watch=watch).before(model, opening, since)
            if len(served := dates.filter(history.market.cover(dates.to_numpy(), trained.required))):
                step = _Step(
                    score(trained, served), trained.reads, trained.stale_notes(served), len(dates) - len(served)
                )
            history.market.require(dates.to_numpy(), trained.required)
        except DataError as error:
            return replace(step, failure=error)
        return step

    # Learning day by day is one thread's work, so the other cores take other periods.
    at_once = min(trainer.threads, _PERIODS_AT_ONCE, len(spans)) if model.keeps_learning else 1
    steps: list[_Step] = []
    trainer.watch.report(task, 0, len(spans))
    for step in _in_order(scored, spans, at_once, trainer.watch):
        steps.append(step if step.table is None else replace(step, table=keep(step.table)))
        trainer.watch.report(task, len(steps), len(spans))
    tables = [step.table for step in steps if step.table is not None]
    failures = [step.failure for step in steps if step.failure]
    if not tables:
        raise failures[0]
    notes = [note for step in steps for note in step.notes]
    if failures:
        left_out = sum(step.days_left_out for step in steps)
        notes.append(Note(f"{left_out:,} days are left out. {failures[0]}", "days left out", days=left_out))
    return Walk(pl.concat(tables), len(tables), [step.reads for step in steps if step.reads][-1], notes)


def _in_order(job: Callable[[Period, Watch], T], spans: list[Period], at_once: int, watch: Watch) -> Iterator[T]:
    """Each period's result. Whatever ends the walk also stops the periods that are being worked on."""
    if at_once == 1:
        yield from (job(period, watch.quietly()) for period in spans)
        return
    inner = Watch()
    with ThreadPoolExecutor(at_once) as pool:
        try:
            pending = [pool.submit(job, period, inner) for period in spans]
            while pending:
                while wait(pending[:1], _POLL_SECONDS).not_done:
                    watch.check()
                yield pending.pop(0).result()
        finally:
            inner.cancel.set()
            pool.shutdown(cancel_futures=True)


def _periods_of(trainer: Trainer, model: Model, span: tuple[dt.date, dt.date], every: str) -> list[Period]:
    """The periods of a walk.

    A network that keeps learning also serves the days of a short history, if they are asked for or all that there is.
    """
    history, since = trainer.history, model.since
    least_days = len(history.dates(last=since)) + DAYS_FOR_A_PERIOD if model.learns else 0
    whole = [(opening_of(first, every), first, last) for first, last in periods(history, *span, every, least_days)]
    if not model.keeps_learning or (whole and span[0] == dt.date.min):
        return whole
    if not (known := model.source_in(history).dates(since).to_list()):
        return []
    days = history.dates(*span)
    if span[0] == dt.date.min:
        days = days.filter(days >= known[min(_DAYS_FOR_A_WALK, len(known) - 1)])
    groups = [(cutoff, list(own)) for cutoff, own in groupby(days, lambda day: learning_cutoff(known, day, every))]
    return [(cutoff, own[0], own[-1]) for cutoff, own in groups if cutoff]
