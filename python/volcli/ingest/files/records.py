"""The records in a JSON document, as columns of text."""

from collections.abc import Iterator
from typing import Any

Record = dict[str, Any]
Group = tuple[list[Record], Record]
"""A list of objects, and the plain values on the way to it."""

_LEAST_COLUMNS = 3
"""Two lists, such as of expiries and of strikes, may be equally long by chance."""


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
            # Yahoo wraps its lists in lists. The first record tells, as looking into every quote would be slow.
            for record in records if any(_groups(records[0], {})) else ():
                yield from _groups(record, envelope)
    elif isinstance(node, dict):
        envelope = envelope | {key: value for key, value in _flat(node).items() if not isinstance(value, list)}
        yield from _groups(_transposed(node), envelope, side)
        for key, value in node.items():
            yield from _groups(value, envelope, key.lower() if key.lower() in ("calls", "puts") else side)


def _transposed(node: Record) -> list[Record]:
    """The records of an object that holds a list for each column."""
    columns = {key: value for key, value in node.items() if isinstance(value, list) and dict not in map(type, value)}
    if len(columns) < _LEAST_COLUMNS or len(set(map(len, columns.values()))) > 1:
        return []
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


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
