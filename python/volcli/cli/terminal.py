"""What needs a person at a terminal."""

import signal
import sys

from volcli.core.errors import UsageError


def has_terminal() -> bool:
    """Whether all three streams are a terminal."""
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


def require_terminal() -> None:
    """Refuses to go on without a terminal on all three streams, as Textual draws on stderr."""
    if not has_terminal():
        raise UsageError(
            "The dashboard needs a terminal.", "Redirect no stream, not even stderr. Over SSH, use `ssh -t`."
        )


def agrees(question: str) -> bool:
    """Whether the user answers yes. Typer's own prompt would end with 1 on Ctrl-C, and not 130."""
    # The handler that polars sets would restart the read after Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
