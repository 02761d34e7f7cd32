"""`python -m benchmarks [NAME...]`. Without names, every speed benchmark."""

import importlib
import os
import platform
import sys
import tempfile

from volcli import _core
from volcli.core.machine import simd_level, thread_count

SPEED = ("training", "pricing", "commands", "market", "dashboard", "scale")
NAMES = (*SPEED, "accuracy", "backtests", "carry", "forecasts", "gaps", "morning", "positions")

if _core.DEBUG_BUILD:
    sys.exit("This is a debug build, and its timings would mean nothing. Build with --release.")
if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"There is no benchmark {unknown.pop()}. Choose from {', '.join(NAMES)}.")

print(f"volcli {_core.VERSION} on {platform.machine()}, {thread_count()} cores, {simd_level()}")
for name in sys.argv[1:] or SPEED:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["VOLCLI_HOME"] = folder
        importlib.import_module(f"benchmarks.{name}").main()
