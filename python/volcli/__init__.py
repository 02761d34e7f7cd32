"""Implied-volatility surfaces from end-of-day option chains.

The public names are those in `__init__.pyi`. Each is loaded on first use, so that importing this costs nothing.
"""

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from volcli._core import VERSION

        return VERSION
    return _load(name)
