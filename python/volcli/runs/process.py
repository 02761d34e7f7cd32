"""The process behind a run or a job."""

import os
import platform
import signal
from collections.abc import Mapping
from typing import Any

from volcli.domain.errors import StoreError


def this_process() -> dict[str, object]:
    return {"process": os.getpid(), "host": platform.node()}


def ask_to_stop(process: Mapping[str, Any]) -> None:
    """The caller has seen that its lock is held, so the number has not passed to another process."""
    if process["host"] != platform.node():
        raise StoreError(f"It is running on {process['host']}.", "Stop it from there.")
    os.kill(process["process"], signal.SIGTERM)
