"""Words for the terminal: users' text made safe to print, and the API's names spelt as commands and flags."""

import re

from volcli.core.notes import Note

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ARGUMENT = re.compile(r"`(?P<name>[a-z_][a-z0-9_]*)(?:=(?P<value>[^`]+))?`")
_CALL = re.compile(r"`(?P<name>[a-z_]+)\((?P<values>[^`]*)\)`")
_FLAGS = {"first": "from", "last": "to", "mapping": "map", "train_until": "until"}
_COMMANDS = {
    "import_chains": "data import",
    "load_market": "data market",
    "market_series": "data market",
    "load_events": "data events",
    "fetch_market": "data fetch market",
    "fetch_spy": "data fetch spy",
    "list_datasets": "data list",
    "dataset_info": "data info",
    "remove_dataset": "data remove",
    "set_filters": "data filters",
    "list_runs": "runs",
    "remove_runs": "runs remove",
    "export_run": "runs export",
    "import_run": "runs import",
    "stop": "runs stop",
    "walk_forward": "walkforward",
}


def clean(text: str) -> str:
    """The text with control characters spelt out, so that a file name or a symbol cannot drive the terminal."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def for_the_terminal(message: str) -> str:
    """An error's or a note's words, with `top` as --top and `list_runs()` as `volcli runs`."""
    override = message.override if isinstance(message, Note) else None
    words = _CALL.sub(_as_command, _ARGUMENT.sub(_as_flag, message))
    return clean(f"{words} {flag(override)} overrides that." if override else words)


def flag(argument: str) -> str:
    """The flag that stands for one of the API's arguments."""
    return "--" + _FLAGS.get(argument, argument.replace("_", "-"))


def _as_flag(match: re.Match[str]) -> str:
    spelt, value = flag(match["name"]), match["value"]
    if value in (None, "True"):
        return spelt
    value = re.sub(r"^\{'?(\w+)'?: (.*)\}$", r"\1=\2", value).replace("'", "")
    return f"{spelt} '{value}'" if " " in value else f"{spelt} {value}"


def _as_command(match: re.Match[str]) -> str:
    words = ["volcli", _COMMANDS.get(match["name"], match["name"]), match["values"].replace("'", "")]
    return f"`{' '.join(words).strip()}`"
