"""The records in a JSON document, as columns of text."""

from collections.abc import Iterator
from typing import Any

Record = dict[str, Any]
Group = tuple[list[Record], Record]
"""A list of objects, and the plain values on the way to it."""


def to_columns(document: object, most: int) -> dict[str, list[str | None]]:
    """The longest list of objects, joined with all that are like it. Empty if that takes over `most` columns."""
    groups = list(_groups(document, {}))
    keys = set(max(groups, key=lambda group: len(group[0]))[0][0]) if groups else set()
    # Some vendors leave out a key that has no value, so most keys in common is enough.
    groups = [group for group in groups if 2 * len(keys & set(group[0][0])) > len(keys | set(group[0][0]))]
    # What surrounds the records describes their underlying, so its `bid` must not pass for an option's.
    rows = [
        (_flat(record), around)
        for records, envelope in groups
        for around in [{f"underlying_{name}": value for name, value in envelope.items()}]
        for record in records
    ]
    names = dict.fromkeys(name for row in rows for part in row for name in part)
    if len(names) > most:
        return {}
    return {name: [_as_text(record.get(name, around.get(name))) for record, around in rows] for name in names}


def _groups(node: object, envelope: Record, side: str | None = None) -> Iterator[Group]:
    if isinstance(node, list):
        if records := [{"right": side, **item} if side else item for item in node if isinstance(item, dict)]:
            yield records, envelope
    elif isinstance(node, dict):
        envelope = envelope | {key: value for key, value in node.items() if not isinstance(value, dict | list)}
        for key, value in node.items():
            yield from _groups(value, envelope, key.lower() if key.lower() in ("calls", "puts") else side)


def _flat(record: Record) -> Record:
    """A nested value is named by its path, as in `details.strike_price`."""
    if dict not in map(type, record.values()):
        return record
    flat: Record = {}
    for key, value in record.items():
        nested = isinstance(value, dict)
        flat |= {f"{key}.{name}": inner for name, inner in _flat(value).items()} if nested else {key: value}
    return flat


def _as_text(value: object) -> str | None:
    return None if value is None else str(value)
