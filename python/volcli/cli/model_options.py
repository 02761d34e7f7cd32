"""The options that set up a network, a model or one day's fit."""

from typing import TYPE_CHECKING, Annotated, Any

from volcli.cli.filter_options import DAYS
from volcli.cli.options import MODEL, Data, Group, ModelName, Seed, Symbol, Threads, lazily, options_under

if TYPE_CHECKING:
    from volcli.models.protocol import ModelOptions

TRAINING = Group(
    lazily("volcli.models.mlp.recipe:TrainSpec"),
    options_under(
        MODEL,
        arch=(str, "SHAPE", "The widths of the hidden layers (default 16x16x16)."),
        act=(str, "NAME", "The activation: relu, tanh or softplus. The default network has relu, and others tanh."),
        recipe=(str, "NAME", "anchored (default) corrects a forecast; classic is the published network."),
        features=(
            str,
            "NAMES",
            "What it reads: history (default) or state, and for the classic recipe base, smile, geometry or state "
            "(default). Add series of your own by name, as history,macro.",
        ),
        split=(
            str,
            "NAME",
            "What to validate on: later days (time, the default), random days (days) or random quotes (random).",
        ),
        since=(str, "DATE", "The first day that it may read."),
        until=(str, "DATE", "The last day that it may read."),
        epochs=(int, "N", "Passes over the training quotes (default: by recipe)."),
        batch=(int, "N", "Quotes in each step (default: by recipe)."),
        lr=(float, "RATE", "The learning rate (default: by recipe)."),
        optimiser=(str, "NAME", "The optimiser: soap or adam (default: by recipe)."),
        members=(int, "N", "The number of networks to average (default 4; classic 1)."),
        tail_weight=(float, "POWER", "Give thinly quoted regions more weight, from 0 (default) to 1. Try 0.5."),
        anchor=(str, "NAME", "Where the day's level of vol comes from: vix, chain or auto (default)."),
    )
    | {"seed": Seed},
)

MODEL_OPTIONS = Group(
    lazily("volcli.models.protocol:ModelOptions"),
    options_under(
        MODEL,
        arch=(str, "SHAPE", "The layers of nowcast, snapshot or mlp, as 16x16."),
        act=(str, "NAME", "The activation of those layers: relu, tanh or softplus."),
        factors=(int, "N", "The number of factors of nowcast (default 15) or pca (default 9)."),
        classic=(bool, None, "Use nowcast just as it was published, with layers of 20x20."),
    )
    | {"seed": Seed},
)
ForModels = Annotated["ModelOptions", MODEL_OPTIONS]


def _learning(
    model: str | None = None, since: str | None = None, until: str | None = None, **given: object
) -> dict[str, Any]:
    """The keywords of the API's functions that train runs."""
    return {"model": model, "options": MODEL_OPTIONS.build(**given), "since": since, "until": until}


_LEARNER = options_under(MODEL, model=(str, "NAME", "The model: mlp (default), nowcast or pca."))
LEARNING = Group(_learning, {**_LEARNER, **TRAINING.options, **MODEL_OPTIONS.only("factors", "classic").options})


def _fitting(**given: Any) -> dict[str, Any]:  # noqa: ANN401
    """The keywords that the API's functions on one day's surface share."""
    of_the_model = {name: given.pop(name) for name in MODEL_OPTIONS.options if name in given}
    return given | {"options": MODEL_OPTIONS.build(**of_the_model)}


_SURFACE = {"data": Data, "symbol": Symbol, "threads": Threads, "model": ModelName, **MODEL_OPTIONS.options, **DAYS}
Fitting = Annotated[dict[str, Any], Group(_fitting, _SURFACE)]
