"""The `volcli` program."""

import atexit
import gc
import json
import os
import shutil
import signal
import sys
import textwrap
import warnings
from importlib import import_module
from typing import Annotated, Any

import typer

from volcli.cli.allocators import reuse_freed_memory
from volcli.cli.help import HelpfulCommand, HelpfulGroup
from volcli.cli.options import expanded
from volcli.core.errors import Cancelled, NoEffect, UsageError, VolcliError
from volcli.views.text import for_the_terminal

_SECTIONS = {
    "Bring in your quotes": ["data"],
    "See the market": ["today", "events", "history", "chain", "tui"],
    "Fit, price and mark": ["fit", "surface", "price", "risk"],
    "Find and test trades": ["screen", "backtest"],
    "Train and compare models": ["train", "evaluate", "walkforward", "sweep", "compare", "runs"],
    "Repeat the published studies": ["month-ends", "correlate", "timing", "heston"],
}
"""The commands, by what people use them for.

Each has a module of its name, with a function `command`. A group's module has `COMMANDS` too, and its `command` runs
before them, or alone.
"""
_SECTION_OF = {name: section for section, names in _SECTIONS.items() for name in names}
_ERROR = "Error:"
_usual_warning_text = warnings.formatwarning


class _Program(HelpfulGroup):
    """The top of the program. Typer would list groups after commands, whatever their sections."""

    def list_commands(self, ctx: object) -> list[str]:
        return [name for name in _SECTION_OF if name in self.commands]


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


def program(called: str | None = None) -> typer.Typer:
    """The Typer app. If a command is `called`, it has only that one, as the others would slow its start."""
    app = typer.Typer(
        cls=_Program,
        callback=_root,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    for name in [called] if called in _SECTION_OF else _SECTION_OF:
        module, section = import_module(f"volcli.cli.{name.replace('-', '_')}"), _SECTION_OF[name]
        if hasattr(module, "COMMANDS"):
            group = typer.Typer(cls=HelpfulGroup, callback=expanded(module.command), invoke_without_command=True)
            for word, command in module.COMMANDS.items():
                group.command(word, cls=HelpfulCommand)(expanded(command))
            app.add_typer(group, name=name, rich_help_panel=section)
        else:
            app.command(name, cls=HelpfulCommand, rich_help_panel=section)(expanded(module.command))
    return app


def _fail(cause: str, next_step: str, code: int, as_json: bool) -> None:
    """Ends the program with an error on stderr, and with --json also as the one object on stdout."""
    cause, next_step = for_the_terminal(cause), for_the_terminal(next_step)
    if as_json:
        print(json.dumps({"error": cause, "next_step": next_step}))
    lines = [f"{_ERROR} {cause}", next_step]
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns
        lines = [textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False) for line in lines]
        if not os.environ.get("NO_COLOR"):
            lines[0] = typer.style(_ERROR, "red", bold=True) + lines[0].removeprefix(_ERROR)
    print(*lines, sep="\n", file=sys.stderr)
    sys.exit(code)


def _warning_text(message: object, category: type[Warning], *where: Any) -> str:  # noqa: ANN401
    """A warning as stderr shows it. volcli's own are one line, with options spelt as flags."""
    if issubclass(category, NoEffect):
        return f"Note: {for_the_terminal(str(message))}\n"
    return _usual_warning_text(str(message), category, *where)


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
    # A thread that is back from a library would otherwise wait up to 5 ms for its turn, while a core idles.
    sys.setswitchinterval(0.0002)
    reuse_freed_memory()
    warnings.formatwarning = _warning_text  # type: ignore[assignment]
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    words = sys.argv[1:] if arguments is None else arguments
    app, as_json = program(next(iter(words), None)), "--json" in words
    try:
        # Left to itself, Typer reports a wrong call in its own way, and exits. That suits only the help of a bare call.
        sys.exit(app(arguments, prog_name="volcli", standalone_mode=not words) or 0)
    except VolcliError as error:
        _fail(error.cause, error.next_step, 2 if isinstance(error, UsageError) else 1, as_json)
    except typer.TyperException as error:
        command = context.command_path if (context := getattr(error, "ctx", None)) else "volcli"
        _fail(error.format_message(), f"See `{command} --help`.", error.exit_code, as_json)
    except (KeyboardInterrupt, Cancelled, typer.Abort):
        sys.exit(130)
    except MemoryError:
        _fail("There is not enough memory.", "Narrow the dates, or use a smaller network.", 1, as_json)
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        step = "Check the path, its permissions and the free space, and try again."
        _fail(f"{error.strerror or str(error) or 'Reading or writing failed'}{where}.", step, 1, as_json)
