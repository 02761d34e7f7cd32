"""The form that starts a run or a sweep."""

from collections.abc import Callable

from volcli.core.errors import UsageError
from volcli.features.splits import SPLITS
from volcli.models.mlp.plugin import Mlp
from volcli.models.mlp.recipe import FEATURES, RECIPES, TrainSpec
from volcli.models.network import ACTIVATIONS
from volcli.training.sweep_grid import Grid
from volcli.tui.dialogs import Form

_FIELDS = {
    "arch": (TrainSpec.arch, "widths, as 32x32"),
    "act": ("relu", " ".join(ACTIVATIONS)),
    "features": ("history", " ".join(reversed(FEATURES))),
    "split": (TrainSpec.split, " ".join(SPLITS)),
    "recipe": ("", f"{' '.join(RECIPES)}, or empty"),
    "seeds": ("1", "runs of each"),
}


def launch_form(start: Callable[[list[str]], None]) -> Form:
    """The form, which passes the command's arguments to `start`."""
    return Form(
        "New run or sweep", _FIELDS, lambda values: start(_command(values)), "Lists such as relu,tanh make a sweep."
    )


def _command(values: dict[str, str]) -> list[str]:
    """The arguments of the command that does it, checked here so that a mistake shows in the form."""
    if not values["seeds"].isdecimal():
        raise UsageError("seeds must be a whole number.", "Try 1.")
    lists = {name: values[name].replace(",", " ").split() for name in ("arch", "act", "features", "split")}
    grid = Grid(lists["arch"], lists["act"], lists["features"], lists["split"], int(values["seeds"]))
    runs = Mlp(TrainSpec(recipe=values["recipe"] or None)).across(grid.axes(), grid.seeds)
    if len(runs) == 1:
        command, settings = "train", {name: getattr(runs[0].spec, name) for name in lists}
    else:
        command, settings = "sweep", {name: ",".join(items) for name, items in lists.items()}
        settings["seeds"] = values["seeds"]
    # Left empty, the recipe is the command's to choose, as it would be in a shell.
    settings["recipe"] = values["recipe"]
    return [command, *(part for name, value in settings.items() if value for part in (f"--{name}", value))]
