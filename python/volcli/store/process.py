"""The process behind a run or a job."""

import os
import platform
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from volcli.core.errors import StoreError

_NICENESS = 5


def this_process() -> dict[str, object]:
    return {"process": os.getpid(), "host": platform.node()}


def ask_to_stop(process: Mapping[str, Any]) -> None:
    """Signals a process. The caller has seen that its lock is held, so its number has not passed to another."""
    if process["host"] != platform.node():
        raise StoreError(f"It is running on {process['host']}.", "Stop it from there.")
    os.kill(process["process"], signal.SIGTERM)


def lower_priority() -> None:
    """Lowers this process's priority, so that whoever is at the keyboard comes first."""
    if not hasattr(os, "nice"):
        return
    os.nice(_NICENESS)
    # Linux shares the cores out between terminal sessions first, and a process's niceness counts only within its own.
    if os.getsid(0) == os.getpid():
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(_NICENESS))
