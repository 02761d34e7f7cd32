"""A fair contest: every model is scored on the same hidden quotes."""

import datetime as dt
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import polars as pl

from volcli.analysis.arbitrage import check_surface
from volcli.analysis.hiding import HIDING
from volcli.analysis.tally import Score, Tally, places_of
from volcli.api.data import open_dataset
from volcli.api.fit import calibrated
from volcli.api.models import LEARNERS, MODELS, history_for, options_for
from volcli.api.result import FromData, origin, unlisted
from volcli.api.retraining import periods, stretches
from volcli.core import defaults
from volcli.core.checks import DateLike, as_names, date_range, one_of
from volcli.core.errors import DataError, FitError
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import Past
from volcli.market.snapshot import Snapshot
from volcli.models.interface import History, Model, ModelOptions
from volcli.models.mlp.spec import TrainSpec
from volcli.store.datasets import Dataset
from volcli.studies.heston_reading import Reading, read_heston

_SCORED_SHARE = 0.2
_DAYS_AT_ONCE = 16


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


def compare(
    models: Sequence[str] | None = None,
    options: ModelOptions | None = None,
    *,
    hide: str = defaults.COMPARE_HIDE,
    first: DateLike | None = None,
    last: DateLike | None = None,
    retrain: str = defaults.COMPARE_RETRAIN,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Comparison:
    """Without `first`, the last fifth of the days is scored. Models that learn do so from earlier days:
    `yearly` from the four years before, or `once` from all those before the first day scored."""
    asked = as_names(models or defaults.COMPARE_MODELS)
    names = list(dict.fromkeys(one_of("models", name, MODELS) for name in asked))
    hide, retrain = one_of("hide", hide, HIDING), one_of("retrain", retrain, ("yearly", "once"))
    options, threads, dataset = options_for(names, options), thread_count(threads), open_dataset(data, watch)
    dates = dataset.dates(*dataset.span(*date_range(first, last)))
    dates = dates[int((1 - _SCORED_SHARE) * len(dates)) :] if first is None else dates
    tallies, notes, done = {name: Tally(name) for name in names}, [], 0
    with ThreadPoolExecutor(threads) as pool:
        for history, start, end in _histories(dataset, dates[0], dates[-1], retrain, "mlp" in names):
            trained = {}
            for name in list(tallies):
                try:
                    trained[name] = MODELS[name](history, options, threads if name in LEARNERS else 1, watch)
                except DataError as error:
                    if models:
                        raise
                    del tallies[name]
                    notes.append(f"Left out: {error.cause}")
            days = dataset.snapshots(start, end)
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
            yield replace(history, used_on=span[0]), *span


def _contest(
    models: dict[str, Model], hide: str, seed: int, day: Snapshot
) -> dict[str, tuple[dict[str, Any], pl.DataFrame | None]]:
    """For each model, what `Tally.add` takes."""
    places = places_of(day.quotes)

    def attempt(name: str) -> tuple[dict[str, Any], pl.DataFrame | None]:
        try:
            surface, table, seconds = calibrated(models[name], name, day, hide, seed)
        except FitError:
            return {"date": day.date}, None
        row = {"date": day.date, "seconds": seconds, "failed_expiries": len(surface.parameters.get("failed", ()))}
        return row | vars(check_surface(surface, day)), table.hstack(places)

    return {name: attempt(name) for name in models}


def _conclude(
    dataset: Dataset, dates: list[dt.date], hide: str, tallies: dict[str, Tally], notes: list[str]
) -> Comparison:
    scores = {name: tally.score() for name, tally in tallies.items()}
    notes = notes + [
        f"{name} failed on {score.failed_days:,} of {len(dates):,} days, which are left out of its errors."
        for name, score in scores.items()
        if score.failed_days
    ]
    if "mlp" in tallies:
        notes.append("mlp reads none of the day's quotes, whatever is hidden.")
    if "nowcast" in tallies and hide != "none":
        notes.append("nowcast also reads the whole of the previous day.")
    with_heston = any(name.startswith("heston") for name in tallies)
    reading = read_heston(Past(dataset), dataset.snapshot(dates[-1])) if with_heston else None
    return Comparison(
        **origin(dataset),
        hide=hide,
        first=dates[0],
        last=dates[-1],
        days=len(dates),
        models=scores,
        by_maturity=pl.concat(tally.by_term() for tally in tallies.values()),
        by_moneyness=pl.concat(tally.by_rank() for tally in tallies.values()),
        heston_reading=reading,
        notes=notes + (reading.notes() if reading else []),
        table=pl.concat(tally.by_day() for tally in tallies.values()),
        worst={name: tally.worst for name, tally in tallies.items() if tally.worst is not None},
    )
