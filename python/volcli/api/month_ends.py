"""The published experiment with the classic screen."""

import datetime as dt
from dataclasses import dataclass, replace

import polars as pl

from volcli.analysis.metrics import Errors
from volcli.analysis.picks import PickFilters
from volcli.api.data import open_dataset
from volcli.api.earlier_runs import change_notes, trained_before
from volcli.api.result import FromData, origin
from volcli.api.retraining import stretches
from volcli.api.scoring import score
from volcli.api.specs import check_unset
from volcli.core import defaults
from volcli.core.checks import DateLike, check_top, date_range, to_date
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import Past
from volcli.models.mlp.spec import TrainSpec
from volcli.studies.raw_screen import ranked_by_gap


@dataclass(frozen=True)
class MonthEnds(FromData):
    run: str
    """The first. If a series goes stale another takes over, and `notes` says when."""
    trained_until: dt.date
    reads: str
    rmse: float
    months: pl.DataFrame
    """Each month-end's `mean_gap`, `rmse`, and share of quotes that are `cheap`."""
    years: pl.DataFrame
    """The same over each year's quotes, with its number of `month_ends`."""
    notes: list[str]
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
    """The published experiment: one network, classic by default, trained once and pointed at each later month-end."""
    spec = spec or TrainSpec()
    check_unset(spec, "Leave it out, and give `train_until`.", "until")
    spec = replace(spec, recipe=spec.recipe or "classic")
    check_top(top)
    threads = thread_count(threads)
    dataset, first = open_dataset(data, watch), to_date(train_until) + dt.timedelta(days=1)
    ends = (
        dataset.counts(*dataset.span(*date_range(first, last)))
        .group_by(pl.col("date").dt.truncate("1mo").alias("month"))
        .agg(pl.max("date"))["date"]
        .sort()
    )
    past, served, parts = Past(dataset), [], []
    for start, end in stretches(past, spec, first, ends[0], ends[-1]):
        if len(days := ends.filter(ends.is_between(start, end))):
            run = trained_before(past, first, spec, used_on=start, purpose="month-ends", threads=threads, watch=watch)
            served.append((days[0], run))
            part = score(run.model(), past, dataset.read(start, end, only=days), threads, watch)
            # Each model has its own enum of inputs, and those do not join.
            parts.append(part.cast({"outside": pl.String}))
    stored, scored = served[0][1], pl.concat(parts)
    ranked, gap = ranked_by_gap(scored, PickFilters(), dataset.venue.on_futures), pl.col("gap")
    measures = {"quotes": pl.len(), "mean_gap": gap.mean(), "rmse": (gap**2).mean().sqrt(), "cheap": (gap < 0).mean()}
    by_year = ranked.group_by(year=pl.col("date").dt.year(), maintain_order=True)
    return MonthEnds(
        **origin(dataset),
        run=stored.name,
        trained_until=stored.record.trained_until,
        reads=stored.record.reads,
        rmse=Errors.of(scored).rmse,
        months=ranked.group_by("date", maintain_order=True).agg(**measures),
        years=by_year.agg(month_ends=pl.n_unique("date"), **measures),
        notes=change_notes(served),
        picks=ranked.filter(pl.int_range(pl.len()).over("date", "side") < top),
    )
