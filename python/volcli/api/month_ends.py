"""`month-ends`: the published experiment with the classic screen."""

import datetime as dt
from dataclasses import dataclass, replace

import polars as pl

from volcli.api.data import open_dataset
from volcli.api.result import FromData, origin
from volcli.core import defaults
from volcli.core.checks import DateLike, check_top, date_range, to_date
from volcli.core.machine import thread_count
from volcli.core.notes import Note
from volcli.core.units import ONE_DAY
from volcli.core.watch import UNWATCHED, Watch
from volcli.models.mlp.plugin import Mlp
from volcli.models.mlp.recipe import TrainSpec
from volcli.store.histories import history_of
from volcli.studies.raw_screen import GAP_MEASURES, month_ends_of, ranked_by_gap
from volcli.training.retraining import Trainer


@dataclass(frozen=True)
class MonthEnds(FromData):
    """One network's gaps to the market on each month-end after its training."""

    run: str
    """The name of the network's run."""
    trained_until: dt.date
    """The last day that it was trained on."""
    reads: str
    """What the model's vols are made from, in words."""
    rmse: float
    """The root mean square gap over all month-ends, in vol points."""
    months: pl.DataFrame
    """Each month-end's `mean_gap`, `rmse`, and share of quotes that are `cheap`."""
    years: pl.DataFrame
    """Each year's `mean_gap`, `rmse` and share that is `cheap`, with its number of `month_ends`."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""
    picks: pl.DataFrame
    """The largest gaps on each side, on each month-end."""


def screen_month_ends(
    spec: TrainSpec | None = None,
    *,
    train_until: DateLike = defaults.MONTH_ENDS_UNTIL,
    last: DateLike | None = None,
    top: int = defaults.MONTH_ENDS_TOP,
    data: str | None = None,
    symbol: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> MonthEnds:
    """The published experiment: one network, classic by default, trained once and pointed at each later month-end."""
    spec = spec or TrainSpec()
    spec.check_unset("Leave it out, and give `train_until`.", "until")
    check_top(top)
    threads, first = thread_count(threads), to_date(train_until) + ONE_DAY
    dataset = open_dataset(data, watch, symbol=symbol)
    history = history_of(dataset)
    ends = month_ends_of(history, *date_range(first, last))
    model = Mlp(replace(spec, recipe=spec.recipe or "classic"))
    trained = Trainer(history, "month-ends", threads, watch).before(model, first)
    assert trained.run
    ranked, record = ranked_by_gap(trained, ends, threads, watch), trained.run.record
    by_year = ranked.group_by(year=pl.col("date").dt.year(), maintain_order=True)
    return MonthEnds(
        **origin(dataset),
        run=trained.run.name,
        trained_until=record.trained_until,
        reads=record.reads,
        rmse=ranked.select(GAP_MEASURES["rmse"]).item(),
        months=ranked.group_by("date", maintain_order=True).agg(**GAP_MEASURES),
        years=by_year.agg(month_ends=pl.n_unique("date"), **GAP_MEASURES),
        notes=trained.stale_notes(ends),
        picks=ranked.filter(pl.int_range(pl.len()).over("date", "side") < top).drop("edge", "mid"),
    )
