"""The models by name."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import replace

from volcli.api.earlier_runs import trained_before
from volcli.core.errors import UsageError
from volcli.core.watch import Watch
from volcli.features.history import Past
from volcli.models.heston import Heston, HestonSlices
from volcli.models.interface import History, Model, ModelOptions
from volcli.models.linear import Linear
from volcli.models.mixture import Mixture
from volcli.models.mlp.daily import DailyMlp
from volcli.models.mlp.spec import TrainSpec
from volcli.models.nowcast import Nowcast
from volcli.models.pca import Pca
from volcli.models.snapshot import DayNetwork
from volcli.models.svi import Svi
from volcli.store.datasets import Dataset

YEARS_OF_HISTORY = 4
_DAYS_FOR_A_YEARLY_MODEL = 200

Trainer = Callable[[History, ModelOptions, int, Watch], Model]


def _stored_mlp(history: History, options: ModelOptions, threads: int, watch: Watch) -> Model:
    spec = TrainSpec(since=history.first if history.first > dt.date.min else None, seed=options.seed)
    spec = replace(spec, arch=options.arch or spec.arch, act=options.act or spec.act)
    past, cutoff = Past(history.dataset), history.last + dt.timedelta(days=1)
    run = trained_before(past, cutoff, spec, used_on=history.used_on, purpose="fit", threads=threads, watch=watch)
    return DailyMlp(run.model(), past, {"run": run.name, "trained_until": run.record.trained_until})


MODELS: dict[str, Trainer] = {
    "mixture": lambda history, options, threads, watch: Mixture(threads),
    "svi": lambda history, options, threads, watch: Svi(threads),
    "heston": lambda history, options, threads, watch: Heston(threads),
    "heston-slices": lambda history, options, threads, watch: HestonSlices(threads),
    "nowcast": Nowcast.train,
    "snapshot": lambda history, options, threads, watch: DayNetwork(options),
    "pca": lambda history, options, threads, watch: Pca.train(history, options, watch),
    "linear": lambda history, options, threads, watch: Linear(),
    "mlp": _stored_mlp,
}


LEARNERS = ("nowcast", "pca", "mlp")
"""The models that learn from earlier days' kept quotes."""
_NETWORKS = ("nowcast", "snapshot", "mlp")
_READ_BY = {"arch": _NETWORKS, "act": _NETWORKS, "factors": ("nowcast", "pca"), "classic": ("nowcast",)}


def options_for(names: Sequence[str], options: ModelOptions | None) -> ModelOptions:
    """Checked. An option that none of the models reads is refused, as it would seem to have had an effect."""
    options = (options or ModelOptions()).checked()
    for option, readers in _READ_BY.items():
        if getattr(options, option) and not set(names) & set(readers):
            raise UsageError(
                f"--{option} has no effect on {', '.join(names)}.", f"Leave it out, or choose {' or '.join(readers)}."
            )
    return options


def history_for(dataset: Dataset, first: dt.date, used_on: dt.date) -> History:
    """The four years before that of `first`, or while those hold too few days, everything before `first`."""
    new_year, day = first.replace(month=1, day=1), dt.timedelta(days=1)
    start = new_year.replace(year=new_year.year - YEARS_OF_HISTORY)
    if len(dataset.dates(start, new_year - day)) >= _DAYS_FOR_A_YEARLY_MODEL:
        return History(dataset, start, new_year - day, used_on)
    return History(dataset, dt.date.min, first - day, used_on)


def model_key(dataset: Dataset, name: str, date: dt.date) -> tuple[str, dt.date]:
    """Equal for the days that one trained model can serve. Which mlp serves a day rests on the series fresh on it."""
    return name, date if name == "mlp" else history_for(dataset, date, date).last
