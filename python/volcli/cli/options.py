"""How options are declared, alone or as a group that makes one object, and those that several commands share.

Nothing heavy is imported here, so that `--help` stays instant.
"""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import update_wrapper
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from volcli.core import defaults
from volcli.core.checks import one_of
from volcli.core.errors import UsageError
from volcli.models.built_in import MODELS
from volcli.views.text import flag

if TYPE_CHECKING:
    from volcli.views.smiles import SmileWindow

OUTPUT, MODEL, FILTERS, CHARTS, FILES = "Output", "Model", "Filters", "Charts", "What the files lack"
"""The headings of the help that commands share."""
HIDING = "none, half, expiry (one of them) or nine (all but nine)"
"""The ways to hide quotes from a model."""
_LONGEST_RANGE = 100_000


@dataclass(frozen=True)
class Group:
    """The mark of a parameter, as `Annotated[Type, group]`, that stands for several options."""

    build: Callable[..., object]
    """What makes the object, from only the options that were given, so that defaults are stated once."""
    options: Mapping[str, object]
    """The annotation of each, by its keyword."""

    def only(self, *names: str) -> "Group":
        return Group(self.build, {name: self.options[name] for name in names})

    def without(self, *names: str) -> "Group":
        return self.only(*(name for name in self.options if name not in names))


def expanded(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it, with each group's options in place of the group."""
    groups: dict[str, Group] = {}
    parameters = []
    for parameter in inspect.signature(command).parameters.values():
        parameter = parameter.replace(kind=parameter.KEYWORD_ONLY)
        if marks := [mark for mark in get_args(parameter.annotation) if isinstance(mark, Group)]:
            groups[parameter.name] = marks[0]
            parameters += [
                parameter.replace(name=name, annotation=annotation, default=None)
                for name, annotation in marks[0].options.items()
            ]
        else:
            parameters.append(parameter)

    def call(**values: Any) -> None:  # noqa: ANN401
        built = {}
        for name, group in groups.items():
            given = {option: value for option in group.options if (value := values.pop(option)) is not None}
            built[name] = group.build(**given)
        command(**values, **built)

    update_wrapper(call, command)
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return call


def lazily(name: str) -> Callable[..., object]:
    """A builder of `module:Class`, which is loaded only then, so that `--help` does not wait for it."""
    return lambda **given: resolve_name(name)(**given)


def option(name: str, help: str, metavar: str | None = None, panel: str | None = None, *aliases: str) -> Any:  # noqa: ANN401
    """An option, with the heading of the help that it stands under."""
    return typer.Option(name, *aliases, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


def options_under(heading: str | None, **described: tuple[object, str | None, str]) -> dict[str, object]:
    """The annotations of options that share a heading of the help, from each keyword's type, metavar and help."""
    return {
        name: Annotated[kind, option(flag(name), help, metavar, heading)]
        for name, (kind, metavar, help) in described.items()
    }


def argument(metavar: str, help: str) -> Any:  # noqa: ANN401
    """An argument of a command."""
    return typer.Argument(metavar=metavar, help=help, show_default=False)


def listed(text: str) -> list[str]:
    """The items of a list with commas between."""
    return [item.strip() for item in text.split(",")]


def numbers(name: str, text: str | None) -> list[float] | None:
    """The numbers of a list such as `7,30:90:30`, whose ranges include both ends."""
    if text is None:
        return None
    found = []
    try:
        for item in listed(text):
            first, *rest = (float(part.rstrip("d%")) for part in item.split(":"))
            last, step = rest or (first, 1)
            if not 0 <= (count := (last - first) / step) <= _LONGEST_RANGE:
                raise ValueError(item)
            found += [round(first + place * step, 10) for place in range(int(count + 1e-9) + 1)]
    except (ValueError, ZeroDivisionError):
        raise UsageError(
            f"`{name}` cannot be {text!r}.", "Give numbers with commas between, or a range as FIRST:LAST:STEP."
        ) from None
    return found


def _limit_polars(threads: int | None) -> int | None:
    if threads is not None and threads > 0:
        from volcli import _core  # It must load after the program has set its allocator up.

        # Polars reads this as it loads, which it has not done while options are parsed.
        os.environ["POLARS_MAX_THREADS"] = str(min(threads, _core.cores()))
    return threads


Data = Annotated[str | None, option("--data", "The data set (default: the last imported, else the demo).", "NAME")]
Symbol = Annotated[str | None, option("--symbol", "The underlying, in a data set of several.", "SYMBOL")]
Threads = Annotated[
    int | None,
    typer.Option(
        "--threads", help="Use at most this many cores.", metavar="N", show_default=False, callback=_limit_polars
    ),
]
Detach = Annotated[bool, option("--detach", "Run in the background, where it outlives this terminal.")]
Tui = Annotated[bool, option("--tui", "Run in the background, and watch it in the dashboard.")]
Details = Annotated[bool, option("--details", "Show every chart and table, and not only what fits one screen.")]
Root = Annotated[
    str | None, option("--root", "The series, where two share an expiry, as SPXW (default: the underlying's).", "ROOT")
]
Seed = Annotated[int, option("--seed", "The seed of what is drawn at random (default 0).", "N", MODEL)]
First = Annotated[
    str | None, option("--from", "The first day, as 2021-01-04 (default: the earliest there is).", "DATE")
]
Last = Annotated[str | None, option("--to", "The last day, which is included (default: the latest).", "DATE")]
Day = Annotated[str, argument("DATE", "A day as 2021-06-30, a moment as '2021-06-30 10:30', or `latest`.")]
RunName = Annotated[str, argument("RUN", "A run's name, the start or the end of it, or `latest`.")]
DateOrder = Annotated[
    str | None, option("--date-order", "How to read a date like 01/02/2024: mdy or dmy.", "ORDER", FILES)
]
ClassicFirst = Annotated[
    str | None, option("--recipe", "How the network is set up: classic (default) or anchored.", "NAME", MODEL)
]
_MODEL_NAMES = " or ".join(", ".join(MODELS).rsplit(", ", 1))
ModelName = Annotated[str, option("--model", f"The model: {_MODEL_NAMES} (default {defaults.MODEL}).", "NAME", MODEL)]
OtherModel = Annotated[
    str | None,
    option("--model", f"The model: {_MODEL_NAMES} (default {defaults.LEARNER}, the network).", "NAME", MODEL),
]


def _measures(maps: str = "rmse,bias") -> list[str]:
    from volcli.training.vol_errors import REGION_MEASURES

    return [one_of("maps", name, REGION_MEASURES) for name in listed(maps)]


_MAPS = Annotated[
    str,
    option("--maps", "The heat maps to draw, from rmse, bias, quotes and share (default rmse,bias).", "LIST", OUTPUT),
]
Measures = Annotated[list[str], Group(_measures, {"maps": _MAPS})]

_WINDOW = options_under(
    CHARTS,
    by=(str, "AXIS", "Draw smiles by strike (default) or by delta."),
    zoom=(float, "X", "1 (default) shows the 3-delta put to the 3-delta call; 2 half of it, 0.5 twice."),
)
Window = Annotated["SmileWindow", Group(lazily("volcli.views.smiles:SmileWindow"), _WINDOW)]
