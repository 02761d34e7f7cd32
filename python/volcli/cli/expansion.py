"""Groups, by which a command takes a set of options as one object that is declared and built in one place."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import update_wrapper
from pkgutil import resolve_name
from typing import Any, get_args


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
