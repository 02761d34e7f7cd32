"""`walkforward`: each period scored with the model from before it, beside forecasts without it."""

import datetime as dt
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.analysis.universe import each_that_works, each_underlying, skipped_notes
from volcli.api.data import open_whole
from volcli.api.result import FromData, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike, date_range, one_of, within
from volcli.core.machine import thread_count
from volcli.core.notes import Note, one_of_each_kind
from volcli.core.units import POINTS, Floats
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.chains import naive_vols
from volcli.features.history import History
from volcli.market.filters import FilterOptions
from volcli.models.mlp.recipe import TrainSpec
from volcli.models.protocol import ModelLike, ModelOptions
from volcli.models.registry import one_model
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of, pooled_histories
from volcli.store.pool import pools_of
from volcli.training.forecasts import RecentIntervals, with_forecasts
from volcli.training.retraining import PERIODS, Trainer
from volcli.training.trained import Trained
from volcli.training.vol_errors import IS_COVERED, region_sums, regions_of
from volcli.training.walks import Walk, walk

_LEAST_VIX_SHARE = 0.9
_COLUMNS = [
    "date", "expiry", "root", "strike", "right", "iv", "model_iv", "model_low", "model_high", "baseline_iv",
    "yesterday", "yesterday_vix", "rolled", "symbol",
]  # fmt: skip
_READ = ["date", "expiry", "root", "strike", "right", "iv", "spot", "tau"]
_FORECASTS = {
    "model": pl.col("model_iv"),
    "yesterday": pl.col("yesterday"),
    "yesterday_vix": pl.coalesce("yesterday_vix", "yesterday"),
    "rolled": pl.col("rolled"),
    "baseline": pl.col("baseline_iv"),
}


@dataclass(frozen=True)
class WalkForward(FromData):
    """A model's errors on days after its training, in vol points."""

    symbols: int
    """The number of underlyings."""
    model: str
    """The model's name."""
    split: str
    """The split, which is always `time`: however a model was validated, it is scored on later days."""
    every: str
    """How often the model is trained again: `year` or `month`."""
    models: int
    """The number of models that were trained."""
    reads: str
    """What the model's vols are made from, in words."""
    rmse: dict[str, float | None]
    """The errors on the quotes that have a previous day: of the `model`, of the `baseline`, which is the same forecast
    without the network, and of the naive `yesterday`, `yesterday_vix` and `rolled`."""
    coverage: float | None
    """The share of quotes inside their 90% intervals."""
    years: pl.DataFrame
    """The errors and coverage of each year."""
    regions: pl.DataFrame
    """The errors in each region of moneyness and term."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""
    table: pl.DataFrame = unlisted()
    """Each quote with its forecasts. It is empty after `with_table=False`."""


@dataclass(frozen=True)
class _Sums:
    """What is held of some scored quotes of one year, so that memory does not grow with the years."""

    year: int
    has_yesterday: bool
    totals: dict[str, float]
    """The `quotes`; each forecast's squared errors and its count; and those with VIX, an interval, and inside it."""
    regions: Floats
    days_without_vix: set[dt.date]
    symbols: set[str | None]

    @classmethod
    def of(cls, table: pl.DataFrame) -> "list[_Sums]":
        """The sums of a table, apart for each year and for the quotes that have no previous day."""
        keyed = table.with_columns(year=pl.col("date").dt.year(), has_yesterday=pl.col("yesterday").is_not_null())
        runs = keyed.select(pl.struct("year", "has_yesterday").rle()).to_series().struct.field("len")
        parts = [keyed] if len(runs) == 1 else keyed.partition_by("year", "has_yesterday")
        return list(map(cls._of_part, parts))

    @classmethod
    def _of_part(cls, part: pl.DataFrame) -> "_Sums":
        totals = part.select(
            *(((vols - pl.col("iv")) ** 2).sum().alias(name) for name, vols in _FORECASTS.items()),
            *(vols.count().alias(f"{name} count") for name, vols in _FORECASTS.items()),
            quotes=pl.len(),
            with_vix=pl.count("yesterday_vix"),
            with_interval=IS_COVERED.count(),
            inside=IS_COVERED.sum(),
        )
        without_vix = set(part["date"].filter(part["yesterday_vix"].is_null()).unique())
        key = part["year"][0], part["has_yesterday"][0]
        return cls(*key, totals.row(0, named=True), region_sums(part), without_vix, set(part["symbol"].unique()))


_Walked = tuple[Walk, list[_Sums]]


def _measures(parts: list[_Sums]) -> dict[str, float | None]:
    """The `quotes`, each forecast's RMSE, and the `coverage` of the intervals."""
    total = {name: sum(part.totals[name] for part in parts) for name in parts[0].totals}
    found: dict[str, float | None] = {"quotes": total["quotes"]}
    for name in _FORECASTS:
        found[name] = POINTS * (total[name] / count) ** 0.5 if (count := total[f"{name} count"]) else None
    if total["with_vix"] < _LEAST_VIX_SHARE * total["quotes"]:
        found["yesterday_vix"] = None
    return found | {"coverage": total["inside"] / total["with_interval"] if total["with_interval"] else None}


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
    with_table: bool = True,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> WalkForward:
    """Scores each year or month with a model trained before it: the network of a spec, or any other model.

    No model is shown the quotes that it is scored on. One that calibrates does so on the previous day's.
    With `with_table=False` only the errors are kept, and memory does not grow with the years.
    """
    every, threads = one_of("every", every, PERIODS), thread_count(threads)
    within("window", 1 if window is None else window, 1, 100)
    if isinstance(spec, TrainSpec):
        spec.check_unset("Leave it out, and end the walk with `last`.", "until")
    walker = one_model(spec, model, options, threads, watch.quietly())
    catalogue = open_whole(data, watch)
    wanted = catalogue.filters_with(filters)
    several = catalogue.covers_several(symbol)

    def walked_on(history: History) -> _Walked:
        intervals, sums = RecentIntervals(), list[_Sums]()

        def forecasts(trained: Trained, dates: pl.Series) -> pl.DataFrame:
            quotes = history.quotes_on(dates, _READ)
            return with_forecasts(trained, history, quotes, threads, watch).hstack(naive_vols(history, quotes))

        def keep(table: pl.DataFrame) -> pl.DataFrame:
            symbol = pl.col("symbol") if history.is_pool else pl.lit(history.symbol, pl.Categorical())
            table = intervals.added_to(table).with_columns(symbol=symbol)
            sums.extend(_Sums.of(table))
            return table.select(_COLUMNS) if with_table else table.select(_COLUMNS).clear()

        trainer = Trainer(history, "walkforward", threads, watch.quietly() if several and not is_pooled else watch)
        span = date_range(first, last)
        walked = walk(trainer, walker, span, forecasts, keep=keep, every=every, window=window, task="Walking forward")
        return replace(walked, notes=[*walked.notes, *intervals.notes()]), sums

    is_pooled, skipped = walker.keeps_learning, dict[str, str]()
    if not several:
        walks = [walked_on(history_of(Dataset(catalogue, symbol, wanted)))]
    elif is_pooled:
        histories = dict(zip(pools_of(catalogue), pooled_histories(catalogue, wanted), strict=True))
        by_pool, causes = each_that_works(histories, lambda pool: walked_on(histories[pool]))
        walks, skipped = list(by_pool.values()), {name: cause for pool, cause in causes.items() for name in pool}
    else:
        job = "Walking forward"
        results, skipped = each_underlying(catalogue, wanted, lambda one: walked_on(history_of(one)), job, watch)
        walks = list(results.values())
    notes = one_of_each_kind([*skipped_notes(skipped), *(note for walked, _ in walks for note in walked.notes)])
    every_part = [part for _, sums in walks for part in sums]
    # All are scored on the same quotes, or the comparison would not be fair.
    compared = [part for part in every_part if part.has_yesterday] or every_part
    if any(part.totals["with_vix"] for part in compared):
        notes += _vix_notes(len({day for part in compared for day in part.days_without_vix}))
    overall = _measures(compared)
    years = [
        {"year": year} | _measures([part for part in compared if part.year == year])
        for year in sorted({part.year for part in compared})
    ]
    return WalkForward(
        catalogue.name,
        catalogue.settings.simulated,
        symbols=len({symbol for part in every_part for symbol in part.symbols}),
        model=walker.name,
        split="time",
        every=every,
        models=sum(walked.models for walked, _ in walks),
        reads=walks[-1][0].reads,
        rmse={name: overall[name] for name in _FORECASTS},
        coverage=overall["coverage"],
        years=pl.DataFrame(
            years, {"year": pl.Int32, "quotes": pl.UInt32} | dict.fromkeys([*_FORECASTS, "coverage"], pl.Float64)
        ),
        regions=regions_of(np.sum([part.regions for part in compared], axis=0)),
        notes=notes,
        table=pl.concat(walked.table for walked, _ in walks),
    )


def _vix_notes(days: int) -> list[Note]:
    """A note on the days without VIX's change, if there are any."""
    words = (
        f"VIX's change is unknown on {days:,} days, where yesterday x VIX is plain yesterday. "
        f"It has no figure where that is over {1 - _LEAST_VIX_SHARE:.0%} of the quotes."
    )
    return [Note(words, "no change of VIX", days=days)] if days else []
