"""How a name, a class or an instance becomes a model with its options."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from volcli.core import defaults
from volcli.core.checks import check_seed, one_of
from volcli.core.errors import UsageError, warn_of_no_effect
from volcli.core.watch import Watch
from volcli.features.history import History
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.built_in import MODELS
from volcli.models.protocol import Fitted, Model, ModelLike, ModelOptions

if TYPE_CHECKING:
    from volcli.models.mlp.recipe import TrainSpec


class _Adopted(Model):
    """A user's object that has `train` or `calibrate`, and is no subclass of `Model`."""

    def __init__(self, own: Any) -> None:  # noqa: ANN401
        self.own = own
        vars(self)["name"] = getattr(own, "name", type(own).__name__.lower())

    @property
    def learns(self) -> bool:
        return hasattr(self.own, "train")

    def train(self, history: History, /) -> Fitted:
        return self.own.train(history)

    def calibrate(self, snapshot: Snapshot, /) -> Surface:
        return self.own.calibrate(snapshot)


def models_for(
    wanted: Sequence[ModelLike], options: ModelOptions | None, threads: int, watch: Watch, *, job_draws: bool = False
) -> list[Model]:
    """The models, each with the options that it declares. An instance keeps its own.

    An option that none of them reads is refused, as it would seem to have had an effect. The seed also counts as
    read if the `job_draws` anything at random itself.
    """
    options = options or ModelOptions()
    check_seed(options.seed)
    given, models, read = dict(options.named, seed=options.seed), [], set[str]()
    for model in wanted:
        model = MODELS[one_of("model", model, MODELS)] if isinstance(model, str) else model
        if isinstance(model, type) and issubclass(model, Model):
            offered = given | {"threads": threads, "watch": watch}
            read.update(model.option_names())
            models.append(model.with_options(**{name: offered[name] for name in model.option_names() & offered.keys()}))
        else:
            models.append(_as_model(model))
    names = ", ".join(model.name for model in models)
    if unread := [name for name, value in options.named if name not in read and value is not False]:
        option = unread[0]
        readers = [name for name, kind in MODELS.items() if option in kind.option_names()]
        raise UsageError(
            f"`{option}` has no effect on {names}.",
            f"Leave it out, or choose {' or '.join(readers)}." if readers else "Leave it out.",
        )
    if options.seed and "seed" not in read and not job_draws:
        warn_of_no_effect("seed", f"nothing is drawn at random for {names}")
    return [model.checked() for model in models]


def default_model() -> Model:
    """The model that screens and walks forward unless another is asked for."""
    return MODELS[defaults.LEARNER]()


def one_model(
    spec: "TrainSpec | ModelLike | None",
    model: ModelLike | None,
    options: ModelOptions | None,
    threads: int,
    watch: Watch,
) -> Model:
    """The network of a spec, or else the model that is given in its place or as `model`, or else the default."""
    from volcli.models.mlp.plugin import Mlp
    from volcli.models.mlp.recipe import TrainSpec

    if spec is not None and (model not in (None, Mlp.name) or (isinstance(spec, TrainSpec) and options)):
        raise UsageError("A spec describes the network, and another model is given too.", "Give only one of them.")
    if isinstance(spec, TrainSpec):
        return Mlp(spec).checked()
    return models_for([spec or model or Mlp], options, threads, watch)[0]


def own_class(model: Model) -> str | None:
    """The module and the name of a model's class, if it is a user's own."""
    kind = type(model)
    return None if kind is MODELS.get(model.name) else f"{kind.__module__}:{kind.__qualname__}"


def class_named(name: str, own: str | None) -> type[Model] | None:
    """A built-in class, or else the latest definition of an `own_class`. No module is imported to find it."""
    if own is None:
        return MODELS.get(name)
    module, _, qualified = own.partition(":")
    namesakes = [kind for kind in _subclasses(Model) if kind.__qualname__ == qualified and kind is not MODELS.get(name)]
    # A script's own module is `__main__` in one process, and has its name in another.
    return max(reversed(namesakes), key=lambda kind: kind.__module__ == module, default=None)


def _subclasses(base: type[Model]) -> list[type[Model]]:
    return [kind for child in base.__subclasses__() for kind in (child, *_subclasses(child))]


def _as_model(own: object) -> Model:
    if isinstance(own, Model):
        return own
    if not (hasattr(own, "train") or hasattr(own, "calibrate")):
        raise UsageError(
            f"{own!r} is not a model.", f"Give a subclass of volcli.Model, or choose from {', '.join(MODELS)}."
        )
    return _Adopted(own() if isinstance(own, type) else own)
