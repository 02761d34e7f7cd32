"""Training one run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from volcli.core.watch import Watch
from volcli.features.chains import naive_vols
from volcli.features.history import History
from volcli.features.splits import Split
from volcli.models.fitting import Epoch, Problem, Weights, fit_networks
from volcli.models.mlp.model import FittedMlp, recipe_to_json
from volcli.models.mlp.recipe import TrainSpec
from volcli.models.mlp.training import prepare
from volcli.models.network import Network, Schedule
from volcli.store.home import locked
from volcli.store.run_writer import now, writing
from volcli.store.runs import Record, Run, RunErrors, Span
from volcli.training.vol_errors import Errors, by_region, rmse_of

Fitter = Callable[[Problem, Network, list[Schedule], int, Callable[[list[Epoch]], object], Watch], Weights]
"""`fit_networks`, or what stands in for it on a cluster."""


@dataclass(frozen=True)
class Training:
    """The `detail` of the progress of a run."""

    simulated: bool
    epochs: list[Epoch]


class TrainingSet:
    """Data prepared for one recipe, feature set and split, on which any number of runs can train."""

    def __init__(self, history: History, spec: TrainSpec, threads: int, watch: Watch) -> None:
        watch.report("Preparing the quotes")
        self._history = history
        self.prepared = prepare(history, spec, threads)
        self.problem = self.prepared.problem(spec.tail_weight)
        self._days = _days_of(self.prepared.split, history)

    def run(
        self, run: Run, spec: TrainSpec, purpose: str, threads: int, watch: Watch, fit: Fitter = fit_networks
    ) -> None:
        """Trains a run, unless another process has done so by the time its lock is free."""
        history, split, network = self._history, self.prepared.split, self.prepared.network(spec)
        training = self.prepared.training.quotes
        record = Record(
            dataset=history.name,
            symbol=history.symbol,
            filters=history.filters,
            pool=training["symbol"].unique().cast(pl.String).sort().to_list() if history.is_pool else None,
            simulated=history.simulated,
            fingerprint=history.between(split.first, split.last).quotes_fingerprint(),
            spec=replace(spec, since=split.first, until=split.last),
            parts=_spans_of(self._days),
            inputs=network.inputs,
            parameters=network.size,
            reads=self.prepared.recipe.reads,
            recipe=recipe_to_json(self.prepared.recipe),
            purpose=purpose,
            started=now(),
            baseline=self._baseline,
        )
        so_far: list[Epoch] = []
        with locked(run.lock, watch):
            if run.is_finished:
                return
            with writing(run, record, self._days) as writer:

                def on_epochs(epochs: list[Epoch]) -> None:
                    writer.log(epochs)
                    so_far.extend(replace(epoch, members=None) for epoch in epochs)
                    watch.report("Training", len(so_far), spec.epochs, Training(history.simulated, so_far))

                fitted = fit(self.problem, network, spec.schedules(), threads, on_epochs, watch)
                writer.finish(*self.finish(network, fitted, threads))

    def finish(self, network: Network, fitted: Weights, threads: int) -> tuple[FittedMlp, RunErrors]:
        """The model with its error bars, and how it did."""
        model, vols = self.prepared.model(network, fitted.members, threads)
        parts = {"train": self.prepared.training, "validation": self.prepared.validation}
        scored = {
            name: part.quotes.with_columns(model_iv=values)
            for (name, part), values in zip(parts.items(), vols, strict=True)
        }
        errors = {name: Errors.of(quotes) for name, quotes in scored.items()}
        rmse, mae = ({name: getattr(found, measure) for name, found in errors.items()} for measure in ("rmse", "mae"))
        return model, RunErrors(rmse, mae, fitted.seconds, by_region(scored["validation"]).to_dicts(), self._baselines)

    @cached_property
    def _baseline(self) -> float:
        """The validation RMSE of the anchor alone."""
        part = self.prepared.validation
        return Errors.of(part.quotes.with_columns(model_iv=part.encoded.anchor)).rmse

    @cached_property
    def _baselines(self) -> dict[str, float]:
        """The validation errors without the network. A naive forecast that has no vol is given the anchor's."""
        quotes, encoded = self.prepared.validation.quotes, self.prepared.validation.encoded
        forecasts = pl.DataFrame({"iv": quotes["iv"], "baseline": encoded.anchor})
        if encoded.rolled is not None:
            forecasts = forecasts.with_columns(rolled=pl.Series(encoded.rolled).fill_nan(None))
        if self.prepared.split.name == "time" and self.prepared.spec.with_test:
            forecasts = forecasts.hstack(naive_vols(self._history, quotes))
        names = [column.name for column in forecasts.drop("iv") if column.count()]
        return forecasts.select(rmse_of(pl.coalesce(name, "baseline")).alias(name) for name in names).row(0, named=True)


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
