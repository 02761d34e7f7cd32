"""The network as a `Model`: its options, its training into a run, and its stored form."""

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import polars as pl

from volcli import _core
from volcli.core.checks import date_range
from volcli.core.errors import UsageError, warn_of_no_effect
from volcli.core.units import POINTS
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.chains import naive_vols
from volcli.features.history import History
from volcli.models.fitting import Epoch, Fitter, Problem, fit_networks
from volcli.models.mlp.inputs import INPUT_NAMES
from volcli.models.mlp.model import FittedMlp, InformedMlp, recipe_to_json
from volcli.models.mlp.recipe import GEOMETRIES, TrainSpec
from volcli.models.mlp.training import Prepared, prepare
from volcli.models.protocol import Model, cells_of, days_to_learn_from
from volcli.models.training_set import SUPPLIED, Outcome, TrainingSet

_SET_BY_THE_JOB = ("until", "with_test")
_SWEPT = ("split", "features", "arch", "act")


@dataclass(frozen=True)
class Mlp(Model):
    """The network that maps a contract and the day's market state to a vol."""

    name = "mlp"
    caveat = "reads none of the day's quotes, whatever is hidden"
    input_names = INPUT_NAMES
    trains_on_a_cluster = True
    spec: TrainSpec = field(default_factory=TrainSpec)
    threads: int = 1
    watch: Watch = UNWATCHED

    @classmethod
    def option_names(cls) -> tuple[str, ...]:
        return *(option.name for option in fields(TrainSpec) if option.name not in _SET_BY_THE_JOB), *SUPPLIED

    @classmethod
    def with_options(cls, threads: int = 1, watch: Watch = UNWATCHED, **options: Any) -> Self:  # noqa: ANN401
        return cls(TrainSpec(**options), threads, watch)

    def checked(self) -> Self:
        spec = self.spec.completed()
        if spec.anchor != "auto" and spec.features in GEOMETRIES:
            warn_of_no_effect("anchor", f"`features={spec.features!r}` reads nothing of the day's market")
        if spec.most_days and spec.split != "time":
            warn_of_no_effect("most_days", "the split is not by time")
            return replace(self, spec=replace(self.spec, most_days=None))
        return self

    @property
    def keeps_learning(self) -> bool:
        return self.spec.keeps_learning

    @property
    def is_clocked(self) -> bool:
        return self.spec.completed().recipe != "classic"

    @property
    def since(self) -> dt.date:
        return date_range(self.spec.since, None)[0]

    def train(self, history: History) -> InformedMlp:
        source = self.source_in(history)
        days_to_learn_from(source, self.name)
        fitted = self.training_set(source, None, self.threads, is_scored=False).fit(self.threads, self.watch).fitted
        assert isinstance(fitted, InformedMlp)
        return fitted.following(history)

    def training_set(self, history: History, since: dt.date | None, threads: int, *, is_scored: bool) -> "NetworkSet":
        """The spec's own split. Even one that is not scored has a validation part, which sizes its error bars."""
        spec = replace(self.spec, since=max(since, self.since)) if since else self.spec
        spec = spec.completed() if is_scored else spec.for_later_use(history.dates())
        prepared = prepare(history, spec, threads)
        problem, baselines = prepared.problem(spec.tail_weight), _baselines(prepared, history)
        return NetworkSet(replace(self, spec=spec), history, prepared.split, prepared, problem, baselines)

    def across(self, axes: Mapping[str, Sequence[Any]], seeds: int) -> "list[Mlp]":
        base = self.spec
        base.check_unset("Leave it out, and give it in the Grid.", *_SWEPT)
        base.check_unset("Leave it out: seed draws the split of every run.", "split_seed")
        if others := axes.keys() - _SWEPT:
            raise UsageError(
                f"A sweep of the network cannot vary `{min(others)}`.", "Leave it out, or choose a `model`."
            )
        # Only `state` is in both recipes. It goes with `history`, so that the two differ in nothing else.
        state = "anchored" if "history" in map(str.lower, axes["features"]) else "classic"
        ordered = {
            "split": axes["split"],
            "features": axes["features"],
            "seed": range(base.seed, base.seed + seeds),
            **axes,
        }
        specs = (
            replace(
                base,
                **cell,
                recipe=base.recipe or (state if cell["features"].lower() == "state" else None),
                split_seed=base.seed,
            ).completed()
            for cell in cells_of(ordered)
        )
        return [Mlp(spec) for spec in dict.fromkeys(specs)]

    def run_label(self) -> str:
        spec = self.spec.completed()
        return f"{spec.arch[:30]}-{spec.act}"

    def run_key(self) -> object:
        return _core.Chains.CONTRACT_INPUTS, _core.Chains.DAY_INPUTS, self.spec.completed()

    def run_file(self, fitted: InformedMlp) -> bytes:
        return fitted.model.to_bytes()

    @classmethod
    def from_run_file(cls, path: Path, options: dict[str, Any]) -> tuple[Self, InformedMlp]:
        return cls(recorded_spec(options)), InformedMlp(FittedMlp.read(path))


@dataclass(frozen=True)
class NetworkSet(TrainingSet):
    """Data prepared for one recipe, feature set and split, on which networks of any shape and seed can train."""

    model: Mlp
    prepared: Prepared
    problem: Problem
    baselines: pl.DataFrame
    fitter: Fitter = fit_networks

    def facts(self) -> dict[str, Any]:
        spec, recipe, network = self.model.spec, self.prepared.recipe, self.prepared.network(self.model.spec)
        errors = self.baselines["baseline"] - self.prepared.validation.quotes["iv"]
        trained_on = self.prepared.training.quotes
        return {
            "options": asdict(replace(spec, since=self.split.first, until=self.split.last)),
            "listed": {name: getattr(spec, name) for name in ("recipe", "arch", "act", "features", "seed")},
            "reads": recipe.reads,
            "pool": trained_on["symbol"].unique().cast(pl.String).sort().to_list() if self.history.is_pool else None,
            "baseline": POINTS * float((errors**2).to_numpy().mean()) ** 0.5,
            "parameters": network.size,
            "members": spec.members,
            "epochs": spec.epochs,
            "layout": {"inputs": network.inputs, "recipe": recipe_to_json(recipe)},
        }

    def fit(self, threads: int, watch: Watch, on_epochs: Callable[[list[Epoch]], object] = lambda _: None) -> Outcome:
        prepared, network = self.prepared, self.prepared.network(self.model.spec)
        weights = self.fitter(self.problem, network, self.model.spec.schedules(), threads, on_epochs, watch)
        fitted, (training, validation) = prepared.model(network, weights.members, threads)
        scored = {
            "train": prepared.training.quotes.with_columns(model_iv=training),
            "validation": prepared.validation.quotes.with_columns(model_iv=validation),
        }
        return Outcome(InformedMlp(fitted), weights.seconds, scored, self.baselines)

    def can_serve(self, model: Model) -> bool:
        if not isinstance(model, Mlp):
            return False
        own = self.model.spec
        return replace(model.spec, arch=own.arch, act=own.act, seed=own.seed, since=own.since) == own

    def fitted_by(self, fitter: Fitter) -> "NetworkSet":
        return replace(self, fitter=fitter)

    def unweighted(self) -> "NetworkSet | None":
        return replace(self, problem=self.prepared.problem(0.0)) if self.model.spec.tail_weight else None


def recorded_spec(options: dict[str, Any]) -> TrainSpec:
    """The spec in a run's record. One from before the choice of optimisers was trained with Adam."""
    spec = TrainSpec(**options)
    return replace(spec, optimiser=spec.optimiser or "adam").completed()


def _baselines(prepared: Prepared, history: History) -> pl.DataFrame:
    """The validation quotes' vols without the network. A naive forecast that has no vol is given the anchor's."""
    quotes, encoded = prepared.validation.quotes, prepared.validation.encoded
    forecasts = pl.DataFrame({"baseline": encoded.anchor})
    if encoded.rolled is not None:
        forecasts = forecasts.with_columns(rolled=pl.Series(encoded.rolled).fill_nan(None))
    if prepared.split.name == "time" and prepared.spec.with_test:
        forecasts = forecasts.hstack(naive_vols(history, quotes))
    return forecasts.select(pl.coalesce(column.name, "baseline") for column in forecasts if column.count())
