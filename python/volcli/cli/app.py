"""The `volcli` program."""

import atexit
import gc
import json
import os
import shutil
import signal
import sys
import textwrap
from collections.abc import Callable, Mapping
from typing import Annotated

import typer

from volcli.cli import (
    backtest,
    chain,
    compare,
    correlate,
    data,
    evaluate,
    events,
    fit,
    heston,
    history,
    month_ends,
    price,
    risk,
    runs,
    screen,
    surface,
    sweep,
    timing,
    today,
    train,
    tui,
    walkforward,
)
from volcli.cli.allocators import reuse_freed_memory
from volcli.cli.expansion import expanded
from volcli.cli.help import FIRST_STEP, HelpfulCommand, HelpfulGroup
from volcli.core.errors import Cancelled, UsageError, VolcliError
from volcli.views.text import for_the_terminal

_MODELS = "Train and compare models"
_SECTIONS = {
    "See the market": [today, events, history, chain, tui],
    "Fit, price and mark": [fit, surface, price, risk],
    "Find and test trades": [screen, backtest],
    _MODELS: [train, evaluate, walkforward, sweep, compare],
    "Repeat the published studies": [month_ends, correlate, timing, heston],
}
"""The commands' modules, by what people use them for. Each is named after its command, and has a function `command`."""


def _show_version(wanted: bool) -> None:
    if wanted:
        from volcli import _core
        from volcli.core.machine import simd_level

        build = ", debug build" if _core.DEBUG_BUILD else ""
        print(f"volcli {_core.VERSION} ({simd_level()}{build})")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            help="Show the version and which of the CPU's vector instructions it uses.",
            callback=_show_version,
            is_eager=True,
        ),
    ] = False,
) -> None:
    """Vol surfaces, rich and cheap options, and risk, from your own option chains.

    \b
    volcli data import spy_eod/
    volcli today
    volcli screen 2021-06-30
    volcli train --arch 16x16x16 --act tanh

    Until you import quotes, commands use a simulated market. Each command has a --help of its own.
    """


def _group(commands: Mapping[str, Callable[..., None]]) -> typer.Typer:
    group = typer.Typer(cls=HelpfulGroup)
    for name, command in commands.items():
        group.command(name, cls=HelpfulCommand)(expanded(command))
    return group


app = typer.Typer(
    cls=HelpfulGroup,
    callback=_root,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for _section, _modules in _SECTIONS.items():
    for _module in _modules:
        _name = _module.__name__.rpartition(".")[2].replace("_", "-")
        app.command(_name, cls=HelpfulCommand, rich_help_panel=_section)(expanded(_module.command))
app.add_typer(_group(data.COMMANDS), name="data", help=data.HELP, no_args_is_help=True, rich_help_panel=FIRST_STEP)
app.add_typer(
    _group(runs.COMMANDS),
    name="runs",
    callback=expanded(runs.by_default),
    invoke_without_command=True,
    rich_help_panel=_MODELS,
)


def _fail(cause: str, next_step: str, code: int, as_json: bool) -> None:
    """Ends the program with an error on stderr, and with --json also as the one object on stdout."""
    cause, next_step = for_the_terminal(cause), for_the_terminal(next_step)
    if as_json:
        print(json.dumps({"error": cause, "next_step": next_step}))
    lines = [f"Error: {cause}", next_step]
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns
        lines = [textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False) for line in lines]
    print(*lines, sep="\n", file=sys.stderr)
    sys.exit(code)


def main(arguments: list[str] | None = None) -> None:
    """The program, which ends with one of these exit codes.

    - `0`: success.
    - `1`: a failure, such as a file that cannot be read.
    - `2`: a wrong call.
    - `3`: a row met the condition of `today --when`.
    - `130`: it was stopped.
    """
    # A request to stop is cleaned up after like Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The core does the heavy sums. Idle BLAS threads would only spin against it, and take time to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Loading the libraries makes many objects and no garbage, and the default threshold would keep rescanning them.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    reuse_freed_memory()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    as_json = "--json" in (sys.argv[1:] if arguments is None else arguments)
    try:
        # Left to itself, Typer reports a wrong call in words alone, and exits.
        sys.exit(app(arguments, prog_name="volcli", standalone_mode=not as_json) or 0)
    except VolcliError as error:
        _fail(error.cause, error.next_step, 2 if isinstance(error, UsageError) else 1, as_json)
    except typer.TyperException as error:
        _fail(error.format_message(), "See the command's --help.", error.exit_code, as_json)
    except (KeyboardInterrupt, Cancelled, typer.Abort):
        sys.exit(130)
    except MemoryError:
        _fail("There is not enough memory.", "Narrow the dates, or use a smaller network.", 1, as_json)
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        step = "Check the path, its permissions and the free space, and try again."
        _fail(f"{error.strerror or error}{where}.", step, 1, as_json)
