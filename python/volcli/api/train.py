"""`train`: one run, of any model that learns."""

import datetime as dt
from dataclasses import replace

from volcli.api.data import open_whole
from volcli.api.runs import RunSummary, summarise
from volcli.core.checks import DateLike, date_range
from volcli.core.errors import UsageError
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.filters import FilterOptions
from volcli.models.built_in import MODELS
from volcli.models.mlp.recipe import TrainSpec
from volcli.models.protocol import Model, ModelLike, ModelOptions
from volcli.models.registry import one_model
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of, pooled_histories
from volcli.store.runs import new_run
from volcli.training.trainer import train_run
from volcli.training.vol_errors import by_region


def train(
    spec: TrainSpec | ModelLike | None = None,
    *,
    model: ModelLike | None = None,
    options: ModelOptions | None = None,
    since: DateLike | None = None,
    until: DateLike | None = None,
    data: str | None = None,
    symbol: str | None = None,
    filters: FilterOptions | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> RunSummary:
    """Trains the network of a spec, or any other model that learns, on the days allowed, and stores it as a run.

    Without a `symbol`, one network learns from all the underlyings that keep the most common hours. With a tail weight,
    its unweighted twin is trained too, to compare. A model that calibrates is scored on the day after each of its fits.
    """
    threads, (first, last) = thread_count(threads), days_allowed(spec, since, until)
    chosen, catalogue = trainable(spec, model, options, threads, watch), open_whole(data, watch)
    wanted = catalogue.filters_with(filters)
    if chosen.keeps_learning and catalogue.covers_several(symbol):
        history = pooled_histories(catalogue, wanted)[0]
    else:
        history = history_of(Dataset(catalogue, symbol, wanted))
    watch.report("Preparing the quotes")
    training_set = chosen.training_set(history.between(dt.date.min, last), first, threads, is_scored=True)
    regions_unweighted = None
    if twin := training_set.unweighted():
        watch.report("Training an unweighted twin")
        regions_unweighted = by_region(twin.fit(threads, watch).scored["validation"])
    run = new_run(chosen)
    train_run(run, training_set, "train", threads, watch)
    return replace(summarise(run), regions_unweighted=regions_unweighted)


def trainable(
    spec: TrainSpec | ModelLike | None,
    model: ModelLike | None,
    options: ModelOptions | None,
    threads: int = 1,
    watch: Watch = UNWATCHED,
) -> Model:
    """The model that a call asks for, which must be one that learns."""
    if not (chosen := one_model(spec, model, options, threads, watch)).learns:
        learners = [name for name, kind in MODELS.items() if kind().learns]
        raise UsageError(
            f"{chosen.name} learns nothing from earlier days, so there is nothing to train.",
            f"Use it in `fit()` or `walk_forward()`, or choose from {', '.join(learners)}.",
        )
    return chosen


def days_allowed(spec: object, since: DateLike | None, until: DateLike | None) -> tuple[dt.date | None, dt.date]:
    """The first day that a run may read, if one is set, and the last. A spec may set them instead."""
    if isinstance(spec, TrainSpec):
        if (since and spec.since) or (until and spec.until):
            raise UsageError("The spec sets `since` or `until` already.", "Give each only once.")
        since, until = since or spec.since, until or spec.until
    first, last = date_range(since, until)
    return first if since else None, last
