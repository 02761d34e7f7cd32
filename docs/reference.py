"""Makes docs/reference.md from the code: `python docs/reference.py`.

Commands come from the Typer app, and all else from definitions and their docstrings. To change a sentence of the
reference, change it there.
"""

import ast
import dataclasses
import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Any

from typer.main import get_command

import volcli
from volcli import store
from volcli.cli.app import main, program
from volcli.core.brief import Brief
from volcli.ingest.cleaning import reasons
from volcli.ingest.vendors import fields
from volcli.market import series, venue_files
from volcli.models.built_in import MODELS

PAGE = Path(__file__).with_suffix(".md")
_PACKAGE = Path(volcli.__file__).parent
_API = {name: getattr(volcli, name) for name in volcli.__all__}
_WITH_METHODS = (volcli.Surface, volcli.Model, volcli.Fitted, volcli.History, volcli.Snapshot, volcli.ImpliedVols)
"""The classes whose methods are for users to call or to define."""
_LEAST_SHARED = 5
"""The commands that must take an option for it to be described once, and not under each."""


def reference() -> str:
    """The whole page."""
    sections = {
        "Commands": _commands(),
        "Shared options": [_table(("Option", "Meaning"), _shared_options().items())],
        "Exit codes": [_doc(main)],
        "Models": [_table(("Name", "Method"), ((f"`{name}`", _doc(kind)) for name, kind in MODELS.items()))],
        "Columns of a chain file": _columns(),
        "Drop reasons": [_described(reasons)["REASONS"]],
        "Venues": _venues(),
        "Market series": [_series()],
        "Limits": [_table(("At most", "Of"), _limits())],
        "The store": [_doc(store)],
        "Functions": [_function(name, value) for name, value in _API.items() if inspect.isfunction(value)],
        "Results": [_class(kind) for kind in _API.values() if _is_result(kind)],
        "Other classes": [_class(kind) for kind in _API.values() if inspect.isclass(kind) and not _is_result(kind)],
    }
    blocks = [
        "# Reference",
        "`python docs/reference.py` makes this page from the code. A result's fields are its keys in `--json`.",
        "\n".join(f"- {_link(title, title)}" for title in sections),
    ]
    for title, section in sections.items():
        blocks += [f"## {title}", *section]
    return "\n\n".join(filter(None, blocks)) + "\n"


def commands(command: Any = None, name: str = "volcli") -> Iterator[tuple[str, Any]]:  # noqa: ANN401
    """Each command and group of the program, with the words that call it."""
    command = command or get_command(program())
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def _commands() -> Iterator[str]:
    shared = _shared_options().items()
    for name, command in commands():
        yield f"### {name}"
        for paragraph in inspect.cleandoc(command.help).split("\n\n"):
            # Typer's mark for a paragraph that must not be wrapped, which is how examples are given.
            yield f"```sh{paragraph[1:]}\n```" if paragraph.startswith("\b") else paragraph
        options = _options(command)
        yield _table(("Option", "Meaning"), (option for option in options if option not in shared))
        if also := [spelling for spelling, meaning in options if (spelling, meaning) in shared]:
            yield f"{_link('Shared options', 'Shared options')}: {', '.join(also)}."
        if called := _called_by(command.callback):
            yield f"In Python: {', '.join(map(_with_results, called))}."


def _options(command: Any) -> list[tuple[str, str]]:  # noqa: ANN401
    """The spelling and the meaning of each of a command's arguments and options."""
    found = []
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            spelling = parameter.metavar or parameter.name.upper()
        else:
            spelling = f"{', '.join(parameter.opts)} {parameter.metavar or ''}".strip()
        if not parameter.hidden:
            found.append((f"`{spelling}`", parameter.help or ""))
    return found


def _shared_options() -> dict[str, str]:
    """The usual meaning of each option that many commands take. One that gives it another meaning says so itself."""
    uses = Counter(option for _, command in commands() for option in _options(command) if option[0].startswith("`-"))
    shared: dict[str, str] = {}
    for (spelling, meaning), count in uses.most_common():
        if count >= _LEAST_SHARED:
            shared.setdefault(spelling, meaning)
    return shared


def _called_by(callback: Callable[..., None] | None) -> list[str]:
    """The API's functions that a command imports. One that has a module to itself may do so in its helpers."""
    if callback is None:
        return []
    function = inspect.unwrap(callback)
    module = inspect.getmodule(function)
    is_alone = function.__name__ == "command" and not hasattr(module, "COMMANDS")
    source = inspect.getsource(module if is_alone else function)
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]
    names = {alias.name for node in imports for alias in node.names}
    return sorted(name for name in names if inspect.isfunction(_API.get(name)))


def _with_results(name: str) -> str:
    results = _results_of(_API[name])
    return _link(f"`{name}()`", name) + (f" gives {results}" if results else "")


def _results_of(function: Callable[..., object]) -> str:
    """Links to the exported classes that a function returns."""
    returns = ast.unparse(ast.parse(inspect.getsource(function)).body[0].returns)
    return " or ".join(_link(f"`{name}`", f"class {name}") for name in re.findall(r"\w+", returns) if name in _API)


def _columns() -> Iterator[str]:
    yield _doc(fields).split("\n\n")[-1]
    yield _described(fields)["MAPPABLE"]
    known = ((f"`{field}`", ", ".join(names)) for field, names in fields.NAMES.items() if field in fields.MAPPABLE)
    yield _table(("Field", "Names"), known)
    yield f"In wide rows: {', '.join(f'`{field}`' for field in fields.MAPPABLE if field not in fields.NAMES)}."


def _venues() -> Iterator[str]:
    rows = []
    for name, exchange in venue_files.shipped_exchanges().items():
        usual = exchange.venue(None)
        hours = f"{usual.opens:%H:%M} to {usual.closes:%H:%M}, {usual.zone}"
        rows.append((f"`{name}`", exchange.title, hours, usual.currency, usual.exercise, " ".join(exchange.products)))
    yield _table(("Name", "Covers", "Usual hours", "Currency", "Usual exercise", "Products"), rows)
    yield f"{_doc(venue_files.read_exchange)} See {_link('`Venue`', 'class Venue')}."


def _series() -> str:
    names: dict[series.Publication, list[str]] = {}
    for name, publication in series.PUBLICATIONS.items():
        names.setdefault(publication, []).append(f"`{name}`")
    rows = [(", ".join(listed), publication) for publication, listed in names.items()] + [
        ("Your own", series.OWN_SERIES)
    ]
    headings = ("Series", *(meaning.rstrip(".") for meaning in _described(series.Publication).values()))
    return _table(headings, ((listed, str(one.lag), str(one.stale_after), one.exchange or "") for listed, one in rows))


def _limits() -> Iterator[tuple[str, str]]:
    """The value and the docstring of each of the package's public constants whose name starts with `MOST_`."""
    for path in sorted(_PACKAGE.rglob("*.py")):
        if "\nMOST_" in path.read_text(encoding="utf-8"):
            module = import_module(".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts))
            for name, meaning in _described(module).items():
                if name.startswith("MOST_"):
                    yield f"{getattr(module, name):,}", meaning


def _function(name: str, function: Callable[..., object]) -> str:
    results = _results_of(function)
    blocks = [f"### {name}", f"`{_call(function)}`" + (f" gives {results}." if results else ""), _doc(function)]
    return "\n\n".join(blocks)


def _call(function: Callable[..., object]) -> str:
    """A function's name and parameters, without their types."""
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty, default=_plain(parameter.default))
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return function.__name__ + str(inspect.Signature(parameters)).replace("Ellipsis", "...")


def _plain(default: object) -> object:
    """A default as it is shown: an object whose repr would say little is left out as an ellipsis."""
    is_plain = default is None or default is inspect.Parameter.empty or isinstance(default, str | int | float | tuple)
    return default if is_plain else ...


def _is_result(kind: object) -> bool:
    return inspect.isclass(kind) and issubclass(kind, Brief) and kind is not volcli.Snapshot


def _class(kind: type) -> str:
    """A class with its fields. What a field's docstring says after its first paragraph follows the table."""
    bases = [base for base in reversed(kind.__mro__) if base.__module__.startswith("volcli.")]
    described = {name: doc for base in bases for name, doc in _described(base).items()}
    declared = [node for base in bases for node in _body(base) if isinstance(node, ast.AnnAssign)]
    unlisted = [field.name for field in dataclasses.fields(kind) if not field.repr] if _is_result(kind) else []
    rows, details = [], []
    for node in declared:
        if (name := ast.unparse(node.target)).startswith("_"):
            continue
        meaning, _, more = described.get(name, "").partition("\n\n")
        if name in unlisted:
            meaning += " Not in the JSON."
        if (default := _plain(getattr(kind, name, None))) not in (None, ...):
            meaning += f" Default: `{default!r}`."
        rows.append((f"`{name}`", f"`{ast.unparse(node.annotation)}`", meaning))
        if more:
            details.append(f"More on `{name}`:\n\n{more}")
    table = _table(("Field", "Type", "Meaning"), rows)
    methods = _table(("Method", "Meaning"), _methods(kind)) if kind in _WITH_METHODS else ""
    return "\n\n".join(filter(None, [f"### class {kind.__name__}", _doc(kind), table, *details, methods]))


def _methods(kind: type) -> Iterator[tuple[str, str]]:
    for name in vars(kind):
        if name.startswith("_"):
            continue
        member = getattr(kind, name)
        if inspect.isroutine(member) and callable(member):
            yield f"`{_call(member)}`", _doc(member)
        elif isinstance(member, property | cached_property):
            yield f"`{name}`", _doc(member)


def _doc(thing: object) -> str:
    return inspect.getdoc(thing) or ""


def _described(scope: ModuleType | type) -> dict[str, str]:
    """The docstrings under the fields of a class or the constants of a module, which Python itself does not keep."""
    found = {}
    for statement, following in pairwise(_body(scope)):
        match statement, following:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                found[name] = inspect.cleandoc(text)
    return found


@cache
def _body(thing: Any) -> list[Any]:  # noqa: ANN401
    """The statements in the source of a module or a class."""
    body = ast.parse(inspect.getsource(thing)).body
    return body if inspect.ismodule(thing) else body[0].body


def _table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    """A Markdown table, or nothing if there are no rows."""
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    lines = [headings, ["---" for _ in headings], *cells] if cells else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _link(words: str, heading: str) -> str:
    return f"[{words}](#{heading.lower().replace(' ', '-')})"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
