"""The options of a training run, and the defaults that each recipe gives them."""

import datetime as dt
import re
from dataclasses import dataclass, replace

import polars as pl

from volcli.core.checks import as_names, check_seed, date_range, one_of, within
from volcli.core.errors import UsageError
from volcli.features.splits import SPLITS, least_days
from volcli.models.network import ACTIVATIONS, Network, Schedule, parse_arch

RECIPES = ("anchored", "classic")
GEOMETRIES = {"base": 5, "smile": 7, "geometry": 9}
"""The feature sets without market state, and how many of the classic inputs each takes."""
FEATURES = (*GEOMETRIES, "state", "history")
OPTIMISERS = ("soap", "adam")
ANCHORS = ("auto", "vix", "chain")
_DAYS_TO_START_FROM = 756


@dataclass(frozen=True)
class TrainSpec:
    """The options of a training run. Whatever is None takes its recipe's default."""

    arch: str = "16x16x16"
    """The widths of the hidden layers."""
    act: str | None = None
    """The activation: `relu`, `tanh` or `softplus`. It is `relu` for the default features, and else `tanh`."""
    recipe: str | None = None
    """`anchored` or `classic`."""
    features: str | None = None
    """The inputs: `base`, `smile`, `geometry`, `state` or `history`."""
    split: str = "time"
    """What to validate on: later days (`time`), random `days`, or `random` quotes."""
    since: dt.date | str | None = None
    """The first day to use."""
    until: dt.date | str | None = None
    """The last day to use."""
    epochs: int | None = None
    """The number of passes over the training quotes."""
    batch: int | None = None
    """The number of quotes in a step."""
    lr: float | None = None
    """The learning rate."""
    members: int | None = None
    """The number of networks trained from different seeds, whose outputs are averaged."""
    tail_weight: float = 0.0
    """How much more weight thinly quoted regions get, from 0 to 1."""
    anchor: str = "auto"
    """Where the day's level of vol comes from: `vix`, `chain` or `auto`."""
    seed: int = 0
    """The seed of the weights and the order of the quotes."""
    split_seed: int | None = None
    """The seed that draws the split, if not `seed`. A sweep varies one and holds the other."""
    with_test: bool = True
    """Whether there is a test part. Models that are scored on later days instead train on it."""
    optimiser: str | None = None
    """`soap` or `adam`."""
    most_days: int | None = None
    """The latest days that a split by time trains on. Without `since`, a command's own network takes three years."""
    series: tuple[str, ...] = ()
    """The user's own series that it reads. `features` may name them too, as in `history,macro`."""

    def completed(self) -> "TrainSpec":
        """The spec, checked and with every default filled in."""
        parse_arch(self.arch)
        named = [name.strip().lower() for name in re.split("[,+]", self.features)] if self.features else []
        sets = [name for name in named if name in FEATURES]
        if len(sets) > 1 or "" in named:
            one_of("features", self.features or "", FEATURES)
        features = next(iter(sets), None)
        series = tuple(dict.fromkeys([*as_names(self.series), *(name for name in named if name not in sets)]))
        if series and features in GEOMETRIES:
            raise UsageError(f"`features={features!r}` reads no series.", f"Use `features='state,{series[0]}'`.")
        recipe = one_of("recipe", self.recipe or ("classic" if features in GEOMETRIES else "anchored"), RECIPES)
        classic, split = recipe == "classic", one_of("split", self.split, SPLITS)
        features = features or ("state" if classic else "history")
        if (classic and features == "history") or (not classic and features in GEOMETRIES):
            other = "anchored" if classic else "classic"
            raise UsageError(
                f"The {recipe} recipe has no `features={features!r}`.",
                f"Add `recipe={other!r}`, or leave out `recipe`.",
            )
        first, last = date_range(self.since, self.until)
        defaults = {"epochs": 100, "batch": 8192, "lr": 0.01, "members": 1}
        if not classic:
            defaults |= {"batch": 1024, "members": 4}
        if not classic and split != "random":
            defaults |= {"epochs": 4} if features == "history" else {"epochs": 6, "batch": 512, "lr": 0.005}
        # On the day's state alone, SOAP fits the training days better than Adam, and later days worse.
        prefers_adam = features == "state" and split != "random"
        optimiser = one_of("optimiser", self.optimiser or ("adam" if classic or prefers_adam else "soap"), OPTIMISERS)
        if not classic and optimiser == "adam":
            defaults |= {"epochs": 100 if split == "random" else 30, "batch": 256, "lr": 0.005}
        # Units that do not saturate follow vols up the tails, but without earlier quotes nothing holds them there.
        usual_act = "relu" if features == "history" else "tanh"
        given = {
            name: default if getattr(self, name) is None else getattr(self, name) for name, default in defaults.items()
        }
        limits = {"epochs": (1, 100_000), "batch": (1, 10**8), "lr": (1e-8, 1e12), "members": (1, 64)}
        for name, value in given.items():
            within(name, value, *limits[name])
        if self.most_days is not None:
            within("most_days", self.most_days, 1, 10**6)
        within("tail_weight", self.tail_weight, 0, 1)
        check_seed(self.seed)
        return replace(
            self,
            **given,  # type: ignore[arg-type]
            arch=self.arch.lower(),
            act=one_of("act", usual_act if self.act is None else self.act, ACTIVATIONS),
            anchor=one_of("anchor", self.anchor, ANCHORS),
            recipe=recipe,
            features=features,
            series=series,
            optimiser=optimiser,
            split=split,
            split_seed=self.seed if self.split_seed is None else self.split_seed,
            since=self.since and first,
            until=self.until and last,
        )

    @property
    def keeps_learning(self) -> bool:
        """Whether its network reads earlier days' quotes, and so pools underlyings and is updated after each day."""
        return self.completed().features == "history"

    def check_unset(self, next_step: str, *fields: str) -> None:
        """Refuses a value in fields that a job sets itself, as it would seem to have had an effect."""
        for name in fields:
            if getattr(self, name) != getattr(TrainSpec(), name):
                raise UsageError(f"The TrainSpec's {name} has no effect here.", next_step)

    def feasible_split(self, days: int) -> str:
        """Its own split, or `random` where there is not a day for each of the parts."""
        return self.split if days >= least_days(self.with_test) else "random"

    def for_later_use(self, dates: pl.Series) -> "TrainSpec":
        """The completed spec of a network that trains up to the last of these days, and is judged on later ones."""
        most_days = self.most_days or (_DAYS_TO_START_FROM if self.keeps_learning and not self.since else None)
        spec = replace(self, until=dates[-1], with_test=False, most_days=most_days)
        return replace(spec, split=spec.feasible_split(len(dates))).completed()

    def network(self, inputs: int) -> Network:
        assert self.act
        return Network(inputs, parse_arch(self.arch), self.act)

    def schedules(self) -> list[Schedule]:
        """The schedule of each member of a completed spec."""
        assert self.epochs and self.batch and self.lr and self.members and self.optimiser
        schedule = Schedule(self.epochs, self.batch, self.lr, final_rate=self.lr, optimiser=self.optimiser)
        if self.recipe == "anchored":
            # Small weights and a firm loss guard against days unlike any seen. A random split has none of those.
            schedule = replace(schedule, final_rate=0.0, weight_decay=0.05, huber_threshold=2.0)
            if self.split == "random":
                schedule = replace(schedule, first_scale=0.3, huber_threshold=4.0)
            elif self.features == "history":
                schedule = replace(schedule, first_scale=0.1, weight_decay=0.1)
        return [replace(schedule, seed=self.seed << 8 | member) for member in range(self.members)]

    @property
    def sample_sizes(self) -> tuple[int, int]:
        """The most quotes to train and to validate on."""
        if self.recipe == "classic":
            return 80_000, 20_000
        if self.features == "history":
            # Without a test part, validation only sizes the intervals.
            return 120_000, 30_000 if self.with_test else 15_000
        return 400_000, 50_000
