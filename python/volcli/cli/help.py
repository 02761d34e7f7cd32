"""Help pages: examples first, and then commands or options under headings. They are plain text, and load nothing."""

import inspect
from typing import Any

from typer.core import TyperCommand, TyperGroup

_VERBATIM = "\b\n"
"""Typer's mark for a paragraph that must not be wrapped, which is how docstrings give examples."""
_WIDEST_TERM = 24


class HelpfulCommand(TyperCommand):
    """A command with this module's help page."""

    def format_help(self, ctx: Any, formatter: Any) -> None:  # noqa: ANN401
        _write_page(self, ctx, formatter, [])


class HelpfulGroup(TyperGroup):
    """A group of commands with this module's help page."""

    def format_help(self, ctx: Any, formatter: Any) -> None:  # noqa: ANN401
        commands = {name: self.commands[name] for name in self.list_commands(ctx)}
        rows = [(_heading(command, "Commands"), name, _paragraphs(command)[0]) for name, command in commands.items()]
        _write_page(self, ctx, formatter, rows)


def _write_page(command: Any, context: Any, formatter: Any, commands: list[tuple[str, str, str]]) -> None:  # noqa: ANN401
    summary, *paragraphs = _paragraphs(command)
    formatter.write_text(summary)
    for paragraph in paragraphs:
        if paragraph.startswith(_VERBATIM):
            with formatter.section("Examples"):
                formatter.write_text(paragraph)
        else:
            formatter.write_paragraph()
            formatter.write_text(paragraph)
    parameters = [parameter for parameter in command.get_params(context) if not parameter.hidden]
    arguments = [_spelling(parameter) for parameter in parameters if parameter.param_type_name == "argument"]
    formatter.write_paragraph()
    formatter.write_usage(context.command_path, " ".join([*(["COMMAND"] if commands else arguments), "[OPTIONS]"]))
    rows = [*commands, *(_row(parameter) for parameter in parameters)]
    width = min(max(len(term) for _, term, _ in commands or rows), _WIDEST_TERM)
    for heading in dict.fromkeys(heading for heading, _, _ in rows):
        with formatter.section(heading):
            formatter.write_dl(
                [(term.ljust(width), words) for under, term, words in rows if under == heading], _WIDEST_TERM
            )


def _paragraphs(command: Any) -> list[str]:  # noqa: ANN401
    return inspect.cleandoc(command.help).split("\n\n")


def _heading(entry: Any, otherwise: str) -> str:  # noqa: ANN401
    panel = entry.rich_help_panel
    return panel if isinstance(panel, str) else otherwise


def _row(parameter: Any) -> tuple[str, str, str]:  # noqa: ANN401
    """An argument's or an option's heading, spelling and meaning."""
    otherwise = "Arguments" if parameter.param_type_name == "argument" else "Options"
    return _heading(parameter, otherwise), _spelling(parameter), parameter.help or ""


def _spelling(parameter: Any) -> str:  # noqa: ANN401
    if parameter.param_type_name == "argument":
        return str(parameter.metavar) if parameter.required else f"[{parameter.metavar.strip('[]')}]"
    return f"{', '.join(sorted(parameter.opts, key=len))} {parameter.metavar or ''}".strip()
