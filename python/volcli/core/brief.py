"""Short descriptions of large values, for a prompt or a notebook."""

import dataclasses
import datetime as dt
from numbers import Real

_WIDTH = 320
_LONGEST_TEXT = 40


class Brief:
    """A dataclass whose repr gives its first plain fields, and only the size of its tables and lists."""

    def __init_subclass__(cls) -> None:
        # `dataclass` would write a repr of every field into any class that has none of its own.
        if "__repr__" not in vars(cls):
            cls.__repr__ = Brief.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        shown: list[str] = []
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            if field.repr and (value := getattr(self, field.name)) is not None:
                shown.append(f"{field.name}={_described(value)}")
            if len(", ".join(shown)) > _WIDTH:
                shown[-1] = "..."
                break
        return f"{type(self).__name__}({', '.join(shown)})"


def _described(value: object) -> str:
    if isinstance(value, str):
        return repr(value if len(value) <= _LONGEST_TEXT else value[:_LONGEST_TEXT] + "...")
    if isinstance(value, int | dt.date | dt.time):
        return str(value)
    if isinstance(value, Real):
        return f"{float(value):.6g}"
    if shape := getattr(value, "shape", None):
        return f"<{' x '.join(map(str, shape))}>" if isinstance(shape, tuple) else f"<{type(value).__name__}>"
    if isinstance(value, dict) and all(isinstance(item, Real) for item in value.values()) and len(value) <= 3:
        return "{" + ", ".join(f"{key!r}: {_described(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple | dict):
        return f"<{len(value)}>"
    return f"<{type(value).__name__}>"
