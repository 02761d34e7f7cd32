"""A fair contest: every model is scored on the same hidden quotes."""

import datetime as dt
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.arbitrage import Violations, check_surface
from volcli.analysis.hiding import HIDING
from volcli.analysis.metrics import ERROR
from volcli.analysis.returns import Reading, read_heston
from volcli.api.datasets import open_dataset
from volcli.api.models import MODELS, history_for, options_for
from volcli.api.result import FromData, origin, unlisted
from volcli.api.retraining import periods, stretches
from volcli.api.surfaces import calibrated
from volcli.data.dataset import Dataset
from volcli.data.days import each_day, load_day
from volcli.data.past import Past
from volcli.domain.checks import DateLike, as_names, date_range, one_of
from volcli.domain.day import Day
from volcli.domain.errors import DataError, FitError
from volcli.domain.machine import thread_count
from volcli.domain.regions import FINE
from volcli.domain.watch import UNWATCHED, Watch
from volcli.models.interface import History, Model, ModelOptions
from volcli.models.mlp.spec import TrainSpec

DEFAULT_MODELS = ("mixture", "svi", "heston", "nowcast", "pca", "linear")
MONEYNESS_RANKS = 9
_SCORED_SHARE = 0.2
_DAYS_AT_ONCE = 16


@dataclass(frozen=True)
class Score:
    rmse: float | None
    mae: float | None
    quotes: int
    failed_days: int
    """These are left out of its errors, which flatters it."""
    failed_expiries: int
    calendar_days: int
    butterfly_days: int
    """Days on which its surface allows that arbitrage."""
    seconds_per_day: float | None
    """On one core."""
    worst_day: dt.date | None
    worst_rmse: float | None


@dataclass(frozen=True)
class Comparison(FromData):
    hide: str
    first: dt.date
    last: dt.date
    days: int
    models: dict[str, Score]
    by_maturity: pl.DataFrame
    by_moneyness: pl.DataFrame
    """By rank among the strikes of an expiry, from 1 for the lowest."""
    heston_reading: Reading | None
    notes: list[str]
    table: pl.DataFrame = unlisted()
    """Each model's errors on each day."""
    worst: dict[str, pl.DataFrame] = unlisted()
    """The quotes and vols of each model's worst day."""


@dataclass
class _Tally:
    days: list[dict[str, Any]] = field(default_factory=list)
    cells: list[pl.DataFrame] = field(default_factory=list)
    worst: tuple[float, pl.DataFrame] | None = None

    def add(self, row: dict[str, Any], table: pl.DataFrame | None) -> None:
        if table is not None and len(scored := table.filter("scored")):
            sums = scored.group_by("term", "rank").agg(
                quotes=pl.len(), squares=(ERROR**2).sum(), sizes=ERROR.abs().sum()
            )
            self.cells.append(sums)
            row |= sums.select(_FROM_SUMS).row(0, named=True)
            if self.worst is None or row["rmse"] > self.worst[0]:
                self.worst = row["rmse"], table
        self.days.append(row)


_FROM_SUMS = [
    pl.sum("quotes"),
    (pl.sum("squares") / pl.sum("quotes")).sqrt().alias("rmse"),
    (pl.sum("sizes") / pl.sum("quotes")).alias("mae"),
]
_DAY_SCHEMA = {
    "model": str,
    "date": dt.date,
    "failed": bool,
    "quotes": int,
    "rmse": float,
    "mae": float,
    "calendar": int,
    "butterfly": int,
    "failed_expiries": int,
    "seconds": float,
}
_CELL_SCHEMA = {"term": int, "rank": int, "quotes": pl.UInt32, "squares": float, "sizes": float}


def compare(
    models: Sequence[str] | None = None,
    options: ModelOptions | None = None,
    *,
    hide: str = "half",
    first: DateLike | None = None,
    last: DateLike | None = None,
    retrain: str = "yearly",
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Comparison:
    """Without `first`, the last fifth of the days is scored. Models that learn do so from earlier days:
    `yearly` from the four years before, or `once` from all those before the first day scored."""
    names = list(dict.fromkeys(one_of("--models", name, MODELS) for name in as_names(models or DEFAULT_MODELS)))
    hide, retrain = one_of("--hide", hide, HIDING), one_of("--retrain", retrain, ("yearly", "once"))
    options, threads, dataset = options_for(names, options), thread_count(threads), open_dataset(data, watch)
    dates = dataset.dates(*dataset.span(*date_range(first, last)))
    dates = dates[int((1 - _SCORED_SHARE) * len(dates)) :] if first is None else dates
    tallies, notes, done = {name: _Tally() for name in names}, [], 0
    with ThreadPoolExecutor(threads) as pool:
        for history, start, end in _histories(dataset, dates[0], dates[-1], retrain, "mlp" in names):
            trained = {}
            for name in list(tallies):
                try:
                    trained[name] = MODELS[name](history, options, threads if name in ("nowcast", "mlp") else 1, watch)
                except DataError as error:
                    if models:
                        raise
                    del tallies[name]
                    notes.append(f"Left out: {error.cause}")
            days = each_day(dataset, start, end)
            while batch := list(islice(days, _DAYS_AT_ONCE)):
                for results in pool.map(partial(_contest, trained, hide, options.seed), batch):
                    for name, result in results.items():
                        tallies[name].add(*result)
                    watch.report("Fitting days", done := done + 1, len(dates))
    return _conclude(dataset, dates, hide, tallies, notes)


def _histories(
    dataset: Dataset, first: dt.date, last: dt.date, retrain: str, reads_series: bool
) -> Iterator[tuple[History, dt.date, dt.date]]:
    """Each span of days, with what its models may learn from."""
    for start, end in periods(dataset, first, last, "year") if retrain == "yearly" else [(first, last)]:
        history = (
            history_for(dataset, start, start)
            if retrain == "yearly"
            else History(dataset, dt.date.min, start - dt.timedelta(days=1), start)
        )
        for span in stretches(Past(dataset), TrainSpec(), start, start, end) if reads_series else [(start, end)]:
            yield replace(history, through=span[0]), *span


def _contest(
    models: dict[str, Model], hide: str, seed: int, day: Day
) -> dict[str, tuple[dict[str, Any], pl.DataFrame | None]]:
    rank = pl.int_range(pl.len()).over("tau") * MONEYNESS_RANKS // pl.len().over("tau") + 1
    places = day.quotes.select(rank=rank).with_columns(term=np.searchsorted(FINE.tau, day.column("tau"), "right"))
    results: dict[str, tuple[dict[str, Any], pl.DataFrame | None]] = {}
    for name, model in models.items():
        row = {"model": name, "date": day.date, "failed": True}
        try:
            surface, table, seconds = calibrated(model, name, day, hide, seed)
        except FitError:
            results[name] = row, None
        else:
            found: Violations = check_surface(surface, day)
            row |= vars(found) | {
                "failed": False,
                "seconds": seconds,
                "failed_expiries": len(surface.parameters.get("failed", ())),
            }
            results[name] = row, table.hstack(places)
    return results


def _conclude(
    dataset: Dataset, dates: list[dt.date], hide: str, tallies: dict[str, _Tally], notes: list[str]
) -> Comparison:
    table = pl.DataFrame([row for tally in tallies.values() for row in tally.days], _DAY_SCHEMA)
    cells = {name: pl.concat([pl.DataFrame(schema=_CELL_SCHEMA), *tally.cells]) for name, tally in tallies.items()}
    scores = {}
    for name, tally in tallies.items():
        days = table.filter(model=name)
        scores[name] = Score(
            **cells[name].select(_FROM_SUMS).fill_nan(None).row(0, named=True),
            **days.select(
                failed_days=pl.sum("failed"),
                failed_expiries=pl.sum("failed_expiries"),
                calendar_days=(pl.col("calendar") > 0).sum(),
                butterfly_days=(pl.col("butterfly") > 0).sum(),
                seconds_per_day=pl.mean("seconds"),
                worst_rmse=pl.max("rmse"),
            ).row(0, named=True),
            worst_day=tally.worst[1]["date"][0] if tally.worst else None,
        )
        if failures := scores[name].failed_days:
            notes.append(f"{name} failed on {failures:,} of {len(dates):,} days, which are left out of its errors.")
    if "mlp" in tallies:
        notes.append("mlp reads none of the day's quotes, whatever is hidden.")
    if "nowcast" in tallies and hide != "none":
        notes.append("nowcast also reads the whole of the previous day.")

    def by(key: str) -> pl.DataFrame:
        return pl.concat(
            sums.group_by(key).agg(_FROM_SUMS).sort(key).select(pl.lit(name).alias("model"), pl.all())
            for name, sums in cells.items()
        )

    with_heston = any(name.startswith("heston") for name in tallies)
    reading = read_heston(Past(dataset), load_day(dataset, dates[-1])) if with_heston else None
    return Comparison(
        **origin(dataset),
        hide=hide,
        first=dates[0],
        last=dates[-1],
        days=len(dates),
        models=scores,
        by_maturity=by("term").with_columns(
            pl.col("term").replace_strict(dict(enumerate(FINE.tau_labels())), return_dtype=pl.String)
        ),
        by_moneyness=by("rank"),
        heston_reading=reading,
        notes=notes + (reading.notes() if reading else []),
        table=table,
        worst={name: tally.worst[1] for name, tally in tallies.items() if tally.worst},
    )
