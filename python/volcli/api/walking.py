"""Retraining as time passes, and scoring each period with the model from before it."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from volcli.analysis.metrics import by_region, rmse_of
from volcli.analysis.naive import naive_vols
from volcli.api.datasets import open_dataset
from volcli.api.evaluation import COVERED, score
from volcli.api.result import FromData, origin, unlisted
from volcli.api.training import trained_before
from volcli.data.dataset import Dataset
from volcli.data.past import POINT_COLUMNS, Past
from volcli.domain.checks import DateLike, date_range, one_of, within
from volcli.domain.errors import DataError
from volcli.domain.machine import thread_count
from volcli.domain.watch import UNWATCHED, Watch
from volcli.models.mlp.spec import TrainSpec
from volcli.runs.run import Run

PERIODS = {"year": "1y", "month": "1mo"}
_LEAST_TRAINING_DAYS = {"year": 100, "month": 15}


@dataclass(frozen=True)
class WalkForward(FromData):
    split: str
    every: str
    models: int
    reads: str
    rmse: dict[str, float | None]
    """Of `model`, `yesterday` and `yesterday_vix`, on the quotes that have a previous day."""
    coverage: float
    years: pl.DataFrame
    regions: pl.DataFrame
    table: pl.DataFrame = unlisted()


def periods(
    dataset: Dataset, first: dt.date, last: dt.date, every: str, least_days: int
) -> list[tuple[dt.date, dt.date]]:
    """The first and last day in the range of each year or month that has enough days before it."""
    days = dataset.counts().with_row_index().with_columns(period=pl.col("date").dt.truncate(PERIODS[every]))
    days = days.filter(pl.min("index").over("period") >= least_days).filter(pl.col("date").is_between(first, last))
    return (
        days.group_by("period", maintain_order=True)
        .agg(first=pl.min("date"), last=pl.max("date"))
        .drop("period")
        .rows()
    )


def walk(
    dataset: Dataset,
    spec: TrainSpec,
    first: dt.date,
    last: dt.date,
    every: str,
    window: int | None,
    threads: int,
    watch: Watch,
    task: str,
) -> Iterator[tuple[Run, dt.date, dt.date]]:
    """Each period, with a model trained on the days before it, or on the last `window` years of them."""
    since = date_range(spec.since, None)[0]
    spans = periods(dataset, first, last, every, len(dataset.dates(last=since)) + _LEAST_TRAINING_DAYS[every])
    if not spans:
        raise DataError(
            f"No {every} in that range has {_LEAST_TRAINING_DAYS[every]} days of quotes before it to train on.",
            "Choose later dates, or import earlier days" + (", or use --every month." if every == "year" else "."),
        )
    for done, (start, end) in enumerate(spans):
        watch.report(task, done, len(spans))
        yield run_before(dataset, spec, start, end, every, window, threads, watch), start, end


def run_before(
    dataset: Dataset,
    spec: TrainSpec,
    start: dt.date,
    end: dt.date,
    every: str,
    window: int | None,
    threads: int,
    watch: Watch,
) -> Run:
    opening = start.replace(day=1, month=1 if every == "year" else start.month)
    if window:
        spec = replace(spec, since=max(date_range(spec.since, None)[0], opening.replace(year=opening.year - window)))
    return trained_before(dataset, opening, spec, end, threads, watch.quietly(), "walkforward")


def walk_forward(
    spec: TrainSpec | None = None,
    *,
    every: str = "year",
    window: int | None = None,
    first: DateLike | None = None,
    last: DateLike | None = None,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> WalkForward:
    """Scores each year or month with a model trained before it, beside two naive forecasts."""
    spec, every, threads = spec or TrainSpec(), one_of("--every", every, PERIODS), thread_count(threads)
    spec.completed()
    within("--window", 1 if window is None else window, 1, 100)
    dataset = open_dataset(data, watch)
    past, parts, reads = Past(dataset), [], ""
    for run, start, end in walk(
        dataset, spec, *date_range(first, last), every, window, threads, watch, "Walking forward"
    ):
        quotes = dataset.read(start, end, columns=[*POINT_COLUMNS, "expiry", "right"])
        parts.append(
            score(run.model(), past, quotes, threads, watch.quietly())
            .hstack(naive_vols(past, quotes))
            .drop("outside", "forward")
        )
        reads = run.record.reads
    table = pl.concat(parts)
    # All three are scored on the same quotes, or the comparison would not be fair.
    compared = table.drop_nulls("yesterday") if table["yesterday"].count() else table
    measures = [rmse_of(name).alias(name.removesuffix("_iv")) for name in ("model_iv", "yesterday", "yesterday_vix")]
    return WalkForward(
        **origin(dataset),
        split="time",
        every=every,
        models=len(parts),
        reads=reads,
        rmse=compared.select(measures).row(0, named=True),
        coverage=table.select(COVERED).item(),
        years=compared.group_by(year=pl.col("date").dt.year())
        .agg(pl.len().alias("quotes"), *measures, coverage=COVERED)
        .sort("year"),
        regions=by_region(compared),
        table=table.select(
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
        ),
    )
