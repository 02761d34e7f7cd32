"""Implied-volatility surfaces, screens and risk from option chains.

The API loads on first use, so that the command line does not wait for it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from volcli.api.public import *  # noqa: F403

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("volcli._core").VERSION
        if (name == "__all__" or not name.startswith("_")) and name in (*__dir__(), "__all__"):
            globals()[name] = getattr(import_module("volcli.api.public"), name)
            return globals()[name]
        raise AttributeError(f"module 'volcli' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return import_module("volcli.api.public").__all__
