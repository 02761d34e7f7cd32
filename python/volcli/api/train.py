"""`train`: one run."""

import secrets
from dataclasses import replace

import polars as pl

from volcli.api.data import open_whole
from volcli.api.runs import RunSummary, summarise
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.filters import FilterOptions
from volcli.models.fitting import fit_networks
from volcli.models.mlp.recipe import TrainSpec
from volcli.store.datasets import Dataset
from volcli.store.runs import Run, name_prefix
from volcli.store.series import history_of, pooled_histories
from volcli.training.trainer import TrainingSet


def train(
    spec: TrainSpec | None = None,
    *,
    data: str | None = None,
    symbol: str | None = None,
    filters: FilterOptions | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> RunSummary:
    """Trains a network and stores it as a run. With a tail weight, its unweighted twin is trained too, to compare.

    Without a `symbol`, one network learns from all the underlyings that keep the most common hours.
    """
    spec, threads = (spec or TrainSpec()).completed(), thread_count(threads)
    catalogue = open_whole(data, watch)
    wanted = (filters or FilterOptions()).applied_to(catalogue.settings.filters)
    if spec.keeps_learning and catalogue.covers_several(symbol):
        history = pooled_histories(catalogue, wanted)[0]
    else:
        history = history_of(Dataset(catalogue, symbol, wanted))
    training_set = TrainingSet(history, spec, threads, watch)
    twin = None
    if spec.tail_weight:
        plain, network = training_set.prepared.problem(0.0), training_set.prepared.network(spec)
        watch.report("Training an unweighted twin")
        fitted = fit_networks(plain, network, spec.schedules(), threads, watch=watch)
        twin = training_set.finish(network, fitted, threads)[1]
    run = Run(name_prefix(spec) + secrets.token_hex(3))
    training_set.run(run, spec, "train", threads, watch)
    return replace(summarise(run), regions_unweighted=pl.DataFrame(twin.regions) if twin else None)
