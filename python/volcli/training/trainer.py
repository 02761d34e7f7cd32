"""Training one run, of any model."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.core.watch import Watch
from volcli.features.chains import naive_vols
from volcli.features.history import History
from volcli.features.splits import Split
from volcli.market.quotes import rmse_of
from volcli.models.fitting import Epoch
from volcli.models.network import thinning
from volcli.models.registry import own_class
from volcli.models.training_set import Outcome, TrainingSet
from volcli.store.home import locked
from volcli.store.run_record import Record, RunErrors, Span
from volcli.store.run_writer import now, writing
from volcli.store.runs import Run
from volcli.training.forecasts import SCORED_COLUMNS, forecast_only, with_predictions
from volcli.training.trained import Trained
from volcli.training.vol_errors import Errors, by_region

_MOST_DAYS_SCORED = {"train": 30, "validation": 120}
"""The days of each part, evenly spaced, that a model is scored on if each takes a calibration."""


@dataclass(frozen=True)
class Training:
    """The `detail` of the progress of a run."""

    simulated: bool
    epochs: list[Epoch]


def train_run(run: Run, training_set: TrainingSet, purpose: str, threads: int, watch: Watch) -> None:
    """Trains a run, unless another process has done so by the time its lock is free."""
    model, history, split = training_set.model, training_set.history, training_set.split
    days = _days_of(split, history)
    record = Record(
        dataset=history.name,
        symbol=history.symbol,
        filters=history.filters,
        simulated=history.simulated,
        fingerprint=history.between(split.first, split.last).quotes_fingerprint(),
        model=model.name,
        own_class=own_class(model),
        split=split.name,
        since=str(split.first),
        until=str(split.last),
        parts=_spans_of(days),
        purpose=purpose,
        started=now(),
        **training_set.facts(),
    )
    so_far: list[Epoch] = []
    with locked(run.lock, watch):
        if run.is_finished:
            return
        with writing(run, record, days) as writer:

            def on_epochs(epochs: list[Epoch]) -> None:
                writer.log(epochs)
                so_far.extend(replace(epoch, members=None) for epoch in epochs)
                watch.report("Training", len(so_far), record.epochs, Training(history.simulated, so_far))

            outcome = training_set.fit(threads, watch, on_epochs)
            model_file = model.run_file(outcome.fitted)
            if len(split.validation) and not outcome.scored:
                trained = Trained.of(model, history, outcome.fitted)
                outcome = _scored_on_forecasts(outcome, trained, days, threads, watch)
            writer.finish(model_file, _errors_of(outcome))


def _scored_on_forecasts(outcome: Outcome, trained: Trained, days: pl.DataFrame, threads: int, watch: Watch) -> Outcome:
    """The outcome with the model's forecasts of each part, and the naive ones of the validation part."""
    assert trained.history
    history, scored = trained.history, {}
    for part, most in _MOST_DAYS_SCORED.items():
        dates = days.filter(pl.col(part) > 0)["date"]
        quotes = history.quotes_on(dates[thinning(len(dates), most)], SCORED_COLUMNS)
        scored[part] = forecast_only(with_predictions(trained, quotes, threads, watch), trained.name)
    naive = naive_vols(history, scored["validation"])
    baselines = naive.select(pl.coalesce(column.name, "yesterday") for column in naive if column.count())
    return replace(outcome, scored=scored, baselines=baselines)


def _errors_of(outcome: Outcome) -> RunErrors:
    if not outcome.scored:
        return RunErrors({}, {}, outcome.seconds, [])
    errors = {part: Errors.of(quotes) for part, quotes in outcome.scored.items()}
    validation = outcome.scored["validation"]
    forecasts = validation.select("iv").hstack(outcome.baselines)
    return RunErrors(
        rmse={part: found.rmse for part, found in errors.items()},
        mae={part: found.mae for part, found in errors.items()},
        fit_seconds=outcome.seconds,
        regions=by_region(validation).to_dicts(),
        baselines={name: forecasts.select(rmse_of(name)).item() for name in outcome.baselines.columns},
    )


def _days_of(split: Split, history: History) -> pl.DataFrame:
    """Each day's number of quotes in each part. Where a day is only partly in the test, `test_rows` says which."""
    days = history.counts(split.first, split.last)
    edges = np.concatenate([[0], days["kept"].cum_sum().to_numpy()])
    cuts = {name: np.searchsorted(getattr(split, name), edges) for name in ("train", "validation", "test")}
    days = days.with_columns(**{name: np.diff(cut) for name, cut in cuts.items()})
    rows = split.test if split.name == "random" else split.test[:0]
    day = np.searchsorted(edges, rows, "right") - 1
    by_day = pl.DataFrame({"date": days["date"].gather(day), "test_rows": rows - edges[day].astype(np.int64)})
    days = days.join(by_day.group_by("date").agg("test_rows"), on="date", how="left", maintain_order="left")
    return days.with_columns(pl.col("test_rows").fill_null([]))


def _spans_of(days: pl.DataFrame) -> dict[str, Span]:
    def span(name: str) -> Span:
        dates = days.filter(pl.col(name) > 0)["date"].cast(pl.String).to_list() or [None]
        return Span(int(days[name].sum()), dates[0], dates[-1])

    return {name: span(name) for name in ("train", "validation", "test")}
