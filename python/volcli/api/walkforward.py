"""Retraining as time passes, and scoring each period with the model from before it."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import polars as pl

from volcli.analysis.metrics import COVERED, by_region, rmse_of
from volcli.analysis.naive import naive_vols
from volcli.api.data import open_dataset
from volcli.api.earlier_runs import change_notes, trained_before
from volcli.api.result import FromData, origin, unlisted
from volcli.api.retraining import DAYS_FOR_A_PERIOD, PERIODS, opening_of, periods, stretches
from volcli.api.scoring import score
from volcli.api.specs import check_unset
from volcli.core import defaults
from volcli.core.checks import DateLike, date_range, one_of, within
from volcli.core.errors import DataError
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import POINT_COLUMNS, Past
from volcli.models.mlp.spec import TrainSpec
from volcli.store.runs import Run

Scored = TypeVar("Scored")
_LEAST_VIX_SHARE = 0.9
_COLUMNS = [
    "date",
    "expiry",
    "strike",
    "right",
    "iv",
    "model_iv",
    "model_low",
    "model_high",
    "yesterday",
    "yesterday_vix",
]


@dataclass(frozen=True)
class WalkForward(FromData):
    split: str
    """Always `time`: however a model was validated, it is scored on later days."""
    every: str
    models: int
    reads: str
    rmse: dict[str, float | None]
    """Of `model`, `yesterday` and `yesterday_vix`, on the quotes that have a previous day."""
    coverage: float
    years: pl.DataFrame
    regions: pl.DataFrame
    notes: list[str]
    table: pl.DataFrame = unlisted()


def walk(
    past: Past,
    spec: TrainSpec,
    first: dt.date,
    last: dt.date,
    scorer: Callable[[Run, dt.date, dt.date], Scored],
    *,
    every: str = "year",
    window: int | None = None,
    threads: int,
    watch: Watch,
    task: str,
) -> tuple[list[Scored], list[Run], list[str]]:
    """Scores each period with a model trained on the days before it, or on the last `window` years of them.

    Returns the scores, their runs, and notes on the days that a stale series changed or left out.
    """
    dataset, since = past.dataset, date_range(spec.since, None)[0]
    spans = periods(dataset, first, last, every, len(dataset.dates(last=since)) + DAYS_FOR_A_PERIOD)
    if not spans:
        raise DataError(
            f"No {every} in that range has {DAYS_FOR_A_PERIOD} days of quotes before it to train on.",
            "Choose later dates, or import earlier days.",
        )
    scores, served, failures = [], [], []
    for done, span in enumerate(spans):
        watch.report(task, done, len(spans))
        opening = opening_of(span[0], every)
        recent = replace(spec, since=max(since, opening.replace(year=opening.year - window))) if window else spec
        for start, end in stretches(past, spec, opening, *span):
            try:
                run = trained_before(
                    past, opening, recent, used_on=start, purpose="walkforward", threads=threads, watch=watch.quietly()
                )
                scores.append(scorer(run, start, end))
            except DataError as error:
                failures.append((len(dataset.dates(start, end)), error))
                continue
            served.append((start, run))
    if not scores:
        raise failures[0][1]
    notes = change_notes(served)
    if failures:
        notes.append(f"{sum(days for days, _ in failures):,} days are left out. {failures[0][1]}")
    return scores, [run for _, run in served], notes


def walk_forward(
    spec: TrainSpec | None = None,
    *,
    every: str = defaults.WALK_EVERY,
    window: int | None = None,
    first: DateLike | None = None,
    last: DateLike | None = None,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> WalkForward:
    """Scores each year or month with a model trained before it, beside two naive forecasts."""
    spec, every, threads = spec or TrainSpec(), one_of("every", every, PERIODS), thread_count(threads)
    check_unset(spec, "Leave it out, and end the walk with `last`.", "until")
    spec.completed()
    within("window", 1 if window is None else window, 1, 100)
    dataset = open_dataset(data, watch)
    past = Past(dataset)

    def forecasts(run: Run, start: dt.date, end: dt.date) -> pl.DataFrame:
        quotes = dataset.read(start, end, columns=[*POINT_COLUMNS, "expiry", "right"])
        scored = score(run.model(), past, quotes, threads, watch.quietly())
        return scored.hstack(naive_vols(past, quotes)).drop("outside", "forward")

    parts, runs, notes = walk(
        past,
        spec,
        *date_range(first, last),
        forecasts,
        every=every,
        window=window,
        threads=threads,
        watch=watch,
        task="Walking forward",
    )
    table = pl.concat(parts)
    # All three are scored on the same quotes, or the comparison would not be fair.
    compared = table.drop_nulls("yesterday") if table["yesterday"].count() else table
    has_vix = pl.col("yesterday_vix").is_not_null()
    moved = pl.when(has_vix.mean() >= _LEAST_VIX_SHARE).then(rmse_of(pl.coalesce("yesterday_vix", "yesterday")))
    measures = [
        rmse_of("model_iv").alias("model"),
        rmse_of("yesterday").alias("yesterday"),
        moved.alias("yesterday_vix"),
    ]
    if 0 < compared["yesterday_vix"].count() < len(compared):
        notes.append(
            f"VIX's change is unknown on {compared.filter(~has_vix)['date'].n_unique():,} days, where yesterday x VIX "
            f"is plain yesterday. It has no figure where that is over {1 - _LEAST_VIX_SHARE:.0%} of the quotes."
        )
    return WalkForward(
        **origin(dataset),
        split="time",
        every=every,
        models=len({run.name for run in runs}),
        reads=runs[-1].record.reads,
        rmse=compared.select(measures).row(0, named=True),
        coverage=compared.select(COVERED).item(),
        years=compared.group_by(year=pl.col("date").dt.year())
        .agg(pl.len().alias("quotes"), *measures, coverage=COVERED)
        .sort("year"),
        regions=by_region(compared),
        notes=notes,
        table=table.select(_COLUMNS),
    )
