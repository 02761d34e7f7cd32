"""Runs that have seen only earlier days. Each is trained when it is first needed, and then reused."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import polars as pl

from volcli.analysis.screen import judge_days
from volcli.api.retraining import fresh_series, screening_cutoff
from volcli.api.run_names import data_key, run_for
from volcli.api.specs import feasible_split
from volcli.api.training import TrainingSet
from volcli.core.errors import DataError
from volcli.core.watch import Watch
from volcli.features.history import Past
from volcli.models.mlp.spec import TrainSpec
from volcli.store.runs import Run, find_run


def trained_before(
    past: Past, cutoff: dt.date, spec: TrainSpec, *, used_on: dt.date, purpose: str, threads: int, watch: Watch
) -> Run:
    """It reads the series that are fresh on `used_on`, so that must not be later than any day that it serves."""
    dataset = past.dataset
    earlier = [day for day in dataset.dates(last=cutoff) if day < cutoff]
    if not earlier:
        raise DataError(
            f"Data set {dataset.name!r} has no days before {cutoff} to train on.",
            "Import earlier days, or choose a later date.",
        )
    spec = replace(spec, until=earlier[-1], with_test=False)
    spec = replace(spec, split=feasible_split(spec, len(earlier))).completed()
    [fresh] = fresh_series(past, spec, cutoff, [used_on])
    run = run_for(spec, data_key(past, earlier[-1]), fresh)
    if not run.is_finished:
        TrainingSet(dataset, spec, threads, watch, used_on).run(run, spec, purpose, threads, watch)
    return run


def _screen_model(past: Past, cutoff: dt.date, used_on: dt.date, threads: int, watch: Watch) -> Run:
    return trained_before(past, cutoff, TrainSpec(), used_on=used_on, purpose="screen", threads=threads, watch=watch)


def judged_with_fallback(
    quotes: pl.DataFrame, past: Past, cutoff: dt.date | None, threads: int, watch: Watch
) -> tuple[pl.DataFrame, Run | str]:
    """Days judged by the screen's model, with its run. Or against their own surfaces, with the reason."""
    reason = "There is no recent history."
    if cutoff:
        try:
            run = _screen_model(past, cutoff, quotes["date"][0], threads, watch)
            return judge_days(quotes, run.model(), past, threads), run
        except DataError as error:
            reason = str(error)
    return judge_days(quotes, None, past, threads), reason


def screening_run(past: Past, date: dt.date, run: str | None, threads: int, watch: Watch) -> Run:
    """The named run, if it has seen nothing from the date on.

    Or else the default model, retrained at the start of each month, or daily while the history is short.
    """
    if run is None:
        return _screen_model(past, screening_cutoff(past.dataset.dates(), date) or date, date, threads, watch)
    stored = find_run(run)
    if stored.record.trained_until >= date:
        raise DataError(
            f"Run {stored.name} has seen quotes up to {stored.record.trained_until}, so it cannot judge {date}.",
            f"Leave out --run, or train one with --until {date - dt.timedelta(days=1)}.",
        )
    return stored


def change_notes(served: Sequence[tuple[dt.date, Run]]) -> list[str]:
    """Where a stale series changed what the model reads. `served` has each run with the first day that it served."""
    return [
        f"From {start} the model reads {run.record.reads}."
        for (_, before), (start, run) in pairwise(served)
        if run.record.reads != before.record.reads
    ]
