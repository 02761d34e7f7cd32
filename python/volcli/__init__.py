"""Implied-volatility surfaces, screens and risk from option chains.

Each name loads on first use, so that neither the command line nor a script waits for what it does not need.
"""

from importlib import import_module

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    return import_module("volcli._core").VERSION if name == "__version__" else _load(name)
