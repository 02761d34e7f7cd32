"""Optional dependencies."""

from importlib import import_module
from types import ModuleType

from volcli.core.errors import VolcliError


def require_extra(module: str, extra: str, wanted_for: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise VolcliError(
            f"{wanted_for} needs volcli's {extra} extra, which is not installed.",
            f'In a clone of volcli, run: pip install ".[{extra}]"',
        ) from error
