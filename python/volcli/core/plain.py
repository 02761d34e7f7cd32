"""Plain data as one safetensors file: arrays as tensors, the rest as JSON. Loading one runs no code from it."""

import dataclasses
import datetime as dt
import json
from pkgutil import resolve_name
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from volcli.core.notes import Note

_OWN_VALUES = ("volcli.market.", "volcli.models.")
"""The packages whose dataclasses count as plain data."""
_MOMENTS: dict[str, Any] = {"datetime": dt.datetime, "date": dt.date, "time": dt.time}
_DOCUMENT = "document"


class NotPlain(TypeError):
    """A value that is not made of arrays, numbers, text, dates, lists, dicts and volcli's own values."""


def to_bytes(value: object) -> bytes:
    """The content of a file that holds the value."""
    arrays: dict[str, np.ndarray] = {}
    document = json.dumps(_encoded(value, arrays)).encode()
    return save(arrays | {_DOCUMENT: np.frombuffer(document, np.uint8)})


def from_bytes(content: bytes) -> Any:  # noqa: ANN401
    """The value in a file's content. Raises `ValueError` where it is damaged."""
    try:
        arrays = load(content)
        return _decoded(json.loads(arrays[_DOCUMENT].tobytes()), arrays)
    except (SafetensorError, LookupError, TypeError, AttributeError, ImportError) as error:
        raise ValueError(error) from error


def _encoded(value: object, arrays: dict[str, np.ndarray]) -> object:
    """The value for JSON: a scalar as it is, and anything else as a pair of its kind and its content."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Note):
        return ["note", _encoded(value.as_record(), arrays)]
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufM":
        name = str(len(arrays))
        arrays[name] = np.array(value, np.int64 if value.dtype.kind == "M" else None, order="C")
        return ["array", [name, value.dtype.str]]
    if isinstance(value, dt.date | dt.time):
        return [next(name for name, kind in _MOMENTS.items() if isinstance(value, kind)), value.isoformat()]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", [_encoded(item, arrays) for item in value]]
    if isinstance(value, dict):
        return ["dict", [[_encoded(key, arrays), _encoded(item, arrays)] for key, item in value.items()]]
    kind = type(value)
    if dataclasses.is_dataclass(value) and kind.__module__.startswith(_OWN_VALUES):
        fields = {field.name: _encoded(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}
        return [f"{kind.__module__}:{kind.__name__}", fields]
    raise NotPlain(kind.__name__)


def _decoded(value: object, arrays: dict[str, np.ndarray]) -> Any:  # noqa: ANN401
    if not isinstance(value, list):
        return value
    kind, content = value
    if kind == "note":
        return Note(**_decoded(content, arrays))
    if kind == "array":
        return arrays[content[0]].astype(content[1])
    if kind in _MOMENTS:
        return _MOMENTS[kind].fromisoformat(content)
    if kind in ("list", "tuple"):
        items = [_decoded(item, arrays) for item in content]
        return items if kind == "list" else tuple(items)
    if kind == "dict":
        return {_decoded(key, arrays): _decoded(item, arrays) for key, item in content}
    found = resolve_name(kind) if kind.startswith(_OWN_VALUES) else None
    if not (isinstance(found, type) and dataclasses.is_dataclass(found) and found.__module__.startswith(_OWN_VALUES)):
        raise NotPlain(kind)
    return found(**{name: _decoded(item, arrays) for name, item in content.items()})
