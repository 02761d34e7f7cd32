"""The published experiment with the classic screen."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.analysis.gaps import ranked_by_gap
from volcli.analysis.metrics import Errors
from volcli.analysis.picks import PickFilters
from volcli.api.datasets import open_dataset
from volcli.api.earlier_runs import trained_before
from volcli.api.result import FromData, origin
from volcli.api.retraining import stretches
from volcli.api.scoring import score
from volcli.data.past import Past
from volcli.domain import defaults
from volcli.domain.checks import DateLike, check_top, date_range, to_date
from volcli.domain.greeks import is_on_futures
from volcli.domain.machine import thread_count
from volcli.domain.watch import UNWATCHED, Watch
from volcli.models.mlp.spec import TrainSpec


@dataclass(frozen=True)
class MonthEnds(FromData):
    run: str
    trained_until: dt.date
    reads: str
    rmse: float
    months: pl.DataFrame
    """Each month-end's `mean_gap`, `rmse`, and share of quotes that are `cheap`."""
    picks: pl.DataFrame


def screen_month_ends(
    spec: TrainSpec | None = None,
    *,
    train_until: DateLike = defaults.MONTH_ENDS_UNTIL,
    last: DateLike | None = None,
    top: int = defaults.MONTH_ENDS_TOP,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> MonthEnds:
    """The published experiment: one classic network, trained once, pointed at each later month-end."""
    check_top(top)
    threads = thread_count(threads)
    dataset, first = open_dataset(data, watch), to_date(train_until) + dt.timedelta(days=1)
    ends = (
        dataset.counts(*dataset.span(*date_range(first, last)))
        .group_by(pl.col("date").dt.truncate("1mo").alias("month"))
        .agg(pl.max("date"))["date"]
        .sort()
    )
    spec, past, runs, parts = spec or TrainSpec(recipe="classic"), Past(dataset), [], []
    for start, end in stretches(past, spec, first, ends[0], ends[-1]):
        if len(days := ends.filter(ends.is_between(start, end))):
            runs.append(
                trained_before(past, first, spec, used_on=start, purpose="month-ends", threads=threads, watch=watch)
            )
            parts.append(score(runs[-1].model(), past, dataset.read(start, end, only=days), threads, watch))
    stored, scored = runs[0], pl.concat(parts)
    ranked, gap = ranked_by_gap(scored, PickFilters(), is_on_futures(dataset.settings.symbol)), pl.col("gap")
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
