"""`walkforward`: each period scored with the model from before it, beside forecasts without it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl

from volcli.analysis.vol_errors import COVERED, by_region, rmse_of
from volcli.api.data import open_whole
from volcli.api.result import FromData, unlisted
from volcli.api.universe import each_underlying, skipped_notes
from volcli.core import defaults
from volcli.core.checks import DateLike, date_range, one_of, within
from volcli.core.errors import DataError, UsageError
from volcli.core.machine import thread_count
from volcli.core.notes import Note, one_of_each_kind
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import POINT_COLUMNS, History
from volcli.features.naive import naive_vols
from volcli.market.filters import FilterOptions
from volcli.models.mlp.recipe import TrainSpec
from volcli.models.mlp.training import Mlp
from volcli.models.protocol import Model, ModelLike, ModelOptions
from volcli.models.registry import models_for
from volcli.store.datasets import Dataset
from volcli.store.pool import pools_of
from volcli.store.series import history_of, pooled_histories
from volcli.training.retraining import PERIODS, Trained, Trainer
from volcli.training.walks import Walk, walk, with_forecasts, with_recent_intervals

_LEAST_VIX_SHARE = 0.9
_COLUMNS = [
    "date", "expiry", "root", "strike", "right", "iv", "model_iv", "model_low", "model_high", "baseline_iv",
    "yesterday", "yesterday_vix", "rolled", "symbol",
]  # fmt: skip
_CARRIED_OVER = "the previous day's quotes, whose surface is read at the same strike over spot and term"


@dataclass(frozen=True)
class WalkForward(FromData):
    """A model's errors on days after its training, in vol points."""

    symbols: int
    """The number of underlyings."""
    model: str
    split: str
    """The split, which is always `time`: however a model was validated, it is scored on later days."""
    every: str
    models: int
    reads: str
    rmse: dict[str, float | None]
    """The errors on the quotes that have a previous day: of the `model`, of the `baseline`, which is the same forecast
    without the network, and of the naive `yesterday`, `yesterday_vix` and `rolled`."""
    coverage: float | None
    """The share of quotes inside their 90% intervals."""
    years: pl.DataFrame
    regions: pl.DataFrame
    notes: list[Note]
    table: pl.DataFrame = unlisted()


def walk_forward(
    spec: TrainSpec | ModelLike | None = None,
    *,
    model: ModelLike | None = None,
    options: ModelOptions | None = None,
    every: str = defaults.WALK_EVERY,
    window: int | None = None,
    first: DateLike | None = None,
    last: DateLike | None = None,
    data: str | None = None,
    symbol: str | None = None,
    filters: FilterOptions | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> WalkForward:
    """Scores each year or month with a model trained before it: the network of a spec, or any other model.

    No model is shown the quotes that it is scored on. One that calibrates does so on the previous day's.
    """
    every, threads = one_of("every", every, PERIODS), thread_count(threads)
    within("window", 1 if window is None else window, 1, 100)
    walker = _model_of(spec, model, options, threads, watch.quietly())
    catalogue = open_whole(data, watch)
    wanted = (filters or FilterOptions()).applied_to(catalogue.settings.filters)
    several = catalogue.covers_several(symbol)

    def walked_on(history: History) -> Walk:
        def forecasts(trained: Trained, dates: pl.Series) -> pl.DataFrame:
            quotes = history.quotes_on(dates, [*POINT_COLUMNS, "expiry", "root", "right"])
            return with_forecasts(trained, history, quotes.hstack(naive_vols(history, quotes)), threads, watch)

        trainer = Trainer(history, "walkforward", threads, watch.quietly() if several and not is_pooled else watch)
        span = date_range(first, last)
        walked = walk(trainer, walker, span, forecasts, every=every, window=window, task="Walking forward")
        walked = with_recent_intervals(walked)
        symbol = pl.col("symbol") if history.is_pool else pl.lit(history.symbol, pl.Categorical())
        return replace(walked, table=walked.table.with_columns(symbol=symbol).select(*_COLUMNS, "spot", "tau"))

    is_pooled, skipped = walker.keeps_learning, dict[str, str]()
    if not several:
        walks = [walked_on(history_of(Dataset(catalogue, symbol, wanted)))]
    elif is_pooled:
        walks, skipped = _each_pool(pooled_histories(catalogue, wanted), pools_of(catalogue), walked_on)
    else:
        job = "Walking forward"
        results, skipped = each_underlying(catalogue, wanted, lambda one: walked_on(history_of(one)), job, watch)
        walks = list(results.values())
    table, run = pl.concat(walked.table for walked in walks), walks[-1].models[-1].run
    notes = one_of_each_kind([*skipped_notes(skipped), *(note for walked in walks for note in walked.notes)])
    # All are scored on the same quotes, or the comparison would not be fair.
    compared = table.drop_nulls("yesterday") if table["yesterday"].count() else table
    has_vix = pl.col("yesterday_vix").is_not_null()
    moved = pl.when(has_vix.mean() >= _LEAST_VIX_SHARE).then(rmse_of(pl.coalesce("yesterday_vix", "yesterday")))
    measures = [
        rmse_of("model_iv").alias("model"),
        rmse_of("yesterday").alias("yesterday"),
        moved.alias("yesterday_vix"),
        rmse_of("rolled").alias("rolled"),
        rmse_of("baseline_iv").alias("baseline"),
    ]
    if 0 < compared["yesterday_vix"].count() < len(compared):
        days = compared.filter(~has_vix)["date"].n_unique()
        words = (
            f"VIX's change is unknown on {days:,} days, where yesterday x VIX is plain yesterday. "
            f"It has no figure where that is over {1 - _LEAST_VIX_SHARE:.0%} of the quotes."
        )
        notes.append(Note(words, "no change of VIX", days=days))
    years = compared.group_by(year=pl.col("date").dt.year())
    return WalkForward(
        catalogue.name,
        catalogue.settings.simulated,
        symbols=table["symbol"].n_unique(),
        model=walker.name,
        split="time",
        every=every,
        models=sum(len(walked.models) for walked in walks),
        reads=run.record.reads if run else _CARRIED_OVER,
        rmse=compared.select(measures).row(0, named=True),
        coverage=compared.select(COVERED).item(),
        years=years.agg(pl.len().alias("quotes"), *measures, coverage=COVERED).sort("year"),
        regions=by_region(compared),
        notes=notes,
        table=table.select(_COLUMNS),
    )


def _each_pool(
    histories: list[History], pools: list[tuple[str, ...]], walked_on: Callable[[History], Walk]
) -> tuple[list[Walk], dict[str, str]]:
    """The walk of each pool, and for each underlying of those that fail, the cause. One must succeed."""
    walks, failures = [], dict[str, DataError]()
    for history, symbols in zip(histories, pools, strict=True):
        try:
            walks.append(walked_on(history))
        except DataError as error:
            failures |= dict.fromkeys(symbols, error)
    if not walks:
        raise next(iter(failures.values()))
    return walks, {symbol: error.cause for symbol, error in failures.items()}


def _model_of(
    spec: TrainSpec | ModelLike | None,
    model: ModelLike | None,
    options: ModelOptions | None,
    threads: int,
    watch: Watch,
) -> Model:
    if spec is not None and (model not in (None, "mlp") or (isinstance(spec, TrainSpec) and options)):
        raise UsageError("A spec describes the network, and another model is given too.", "Give only one of them.")
    if not isinstance(spec, TrainSpec):
        return models_for([spec or model or "mlp"], options, threads, watch)[0]
    spec.check_unset("Leave it out, and end the walk with `last`.", "until")
    return Mlp(spec).checked()
