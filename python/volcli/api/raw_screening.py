"""The classic screen: market vol less model vol."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.analysis.metrics import Errors
from volcli.analysis.picks import PickFilters
from volcli.api.datasets import open_dataset, resolve_day
from volcli.api.evaluation import score, transfer_notes
from volcli.api.result import FromData, origin, unlisted
from volcli.api.training import default_run_for, trained_before
from volcli.data.dataset import Dataset
from volcli.data.past import Past
from volcli.domain.checks import DateLike, date_range, to_date, within
from volcli.domain.errors import DataError
from volcli.domain.greeks import with_greeks
from volcli.domain.machine import thread_count
from volcli.domain.units import POINTS
from volcli.domain.watch import UNWATCHED, Watch
from volcli.models.mlp.spec import TrainSpec
from volcli.runs.run import Run, find_run

_COLUMNS = [
    "date",
    "expiry",
    "strike",
    "right",
    "side",
    "bid",
    "ask",
    "iv",
    "model_iv",
    "gap",
    "delta",
    "volume",
    "open_interest",
    "outside",
]


@dataclass(frozen=True)
class RawScreen(FromData):
    date: dt.date
    run: str
    trained_until: dt.date
    reads: str
    quotes: int
    mean_gap: float
    """Market less model over the whole chain, in vol points."""
    notes: list[str]
    picks: pl.DataFrame
    table: pl.DataFrame = unlisted()
    """Every quote that passes the filters, ranked."""


@dataclass(frozen=True)
class MonthEnds(FromData):
    run: str
    trained_until: dt.date
    reads: str
    rmse: float
    months: pl.DataFrame
    """Each month-end's `mean_gap`, `rmse`, and share of quotes that are `cheap`."""
    picks: pl.DataFrame


def screening_run(dataset: Dataset, date: dt.date, run: str | None, threads: int, watch: Watch) -> Run:
    """The named run, if it has seen nothing from the date on, or else the default model for that date."""
    if run is None:
        return default_run_for(dataset, date, threads, watch)
    stored = find_run(run)
    if stored.record.trained_until >= date:
        raise DataError(
            f"Run {stored.name} has seen quotes up to {stored.record.trained_until}, so it cannot judge {date}.",
            f"Leave out --run, or train one with --until {date - dt.timedelta(days=1)}.",
        )
    return stored


def outside_notes(scored: pl.DataFrame) -> list[str]:
    counts = dict(scored["outside"].drop_nulls().cast(pl.String).value_counts().rows())
    contracts = counts.pop("contract", 0)
    notes = [
        f"The day lies outside what the model has seen, in its input {name!r}."
        for name in counts
        if name != "previous day"
    ]
    notes += ["There is no recent day of quotes to anchor the model on."] * ("previous day" in counts)
    return notes + [f"{contracts:,} contracts lie further out than any that the model has seen."] * bool(contracts)


def _ranked(scored: pl.DataFrame, filters: PickFilters) -> pl.DataFrame:
    gap = POINTS * (pl.col("iv") - pl.col("model_iv"))
    side = pl.when(gap > 0).then(pl.lit("sell")).otherwise(pl.lit("buy"))
    rows = filters.apply(with_greeks(scored, "iv").with_columns(gap=gap, edge=gap.abs(), side=side))
    return rows.sort("date", "edge", descending=[False, True], maintain_order=True).select(_COLUMNS)


def screen_raw(
    date: DateLike,
    *,
    top: int = 12,
    run: str | None = None,
    filters: PickFilters | None = None,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> RawScreen:
    """Ranks a day's chain by market less model vol. Most of that gap is the model's own error: prefer `screen`."""
    within("--top", top, 1, 10**6)
    dataset = open_dataset(data, watch)
    day = resolve_day(dataset, date)
    quotes = dataset.day(day)
    stored = screening_run(dataset, day, run, thread_count(threads), watch)
    scored = score(stored.model(), Past(dataset), quotes, threads, watch.quietly())
    table = _ranked(scored, (filters or PickFilters()).checked())
    return RawScreen(
        **origin(dataset, stored),
        date=day,
        run=stored.name,
        trained_until=stored.record.trained_until,
        reads=stored.record.reads,
        quotes=len(scored),
        mean_gap=-Errors.of(scored).bias,
        notes=transfer_notes(stored, dataset) + outside_notes(scored),
        picks=table.head(top).drop("date"),
        table=table,
    )


def screen_month_ends(
    spec: TrainSpec | None = None,
    *,
    train_until: DateLike = "2016-12-31",
    last: DateLike | None = None,
    top: int = 5,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> MonthEnds:
    """The published experiment: one classic network, trained once, pointed at each later month-end."""
    within("--top", top, 1, 10**6)
    dataset, first = open_dataset(data, watch), to_date(train_until) + dt.timedelta(days=1)
    ends = (
        dataset.counts(*dataset.span(*date_range(first, last)))
        .group_by(pl.col("date").dt.truncate("1mo").alias("month"))
        .agg(pl.max("date"))["date"]
        .sort()
    )
    stored = trained_before(
        dataset, first, spec or TrainSpec(recipe="classic"), ends[-1], thread_count(threads), watch, "month-ends"
    )
    quotes = dataset.read(ends[0], ends[-1], only=ends)
    scored = score(stored.model(), Past(dataset), quotes, threads, watch)
    ranked, gap = _ranked(scored, PickFilters()), pl.col("gap")
    return MonthEnds(
        **origin(dataset),
        run=stored.name,
        trained_until=stored.record.trained_until,
        reads=stored.record.reads,
        rmse=Errors.of(scored).rmse,
        months=ranked.group_by("date", maintain_order=True).agg(
            quotes=pl.len(), mean_gap=gap.mean(), rmse=(gap**2).mean().sqrt(), cheap=(gap < 0).mean()
        ),
        picks=ranked.filter(pl.int_range(pl.len()).over("date", "side") < top),
    )
