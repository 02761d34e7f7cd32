"""The records in JSON documents, as columns of text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from volcli.ingest.files.table import Knows

Record = dict[str, Any]

_LEAST_COLUMNS = 3
"""Two lists, such as of expiries and of strikes, may be equally long by chance."""
_MOST_PARTS = 5
"""An object that holds more objects than this, and nothing else, may be a table of them."""
_HEADER_KEYS = ("header.format", "columns")
"""Where ThetaData and pandas list the names of the cells in their rows."""
_NEXT_PAGE_KEYS = ("next_url", "next_page_token", "header.next_page")
_NOT_SPACE = re.compile(r"\S")


def parse_documents(text: str) -> list[object]:
    """The JSON documents in a text: one, or one after another as in JSON lines."""
    decoder, end = json.JSONDecoder(), 0
    documents = []
    while start := _NOT_SPACE.search(text, end):
        document, end = decoder.raw_decode(text, start.start())
        documents.append(document)
    return documents


def next_page(document: object) -> str | None:
    """The key by which a reply points to a further page, if it does."""
    envelope = _flat(document) if isinstance(document, dict) else {}
    return next((key for key in _NEXT_PAGE_KEYS if envelope.get(key) not in (None, "", "null")), None)


@dataclass(frozen=True)
class _Place:
    """What is known on the way down to a list of records."""

    envelope: Record = field(default_factory=dict)
    """The plain values around the records, under the names of the columns that they become."""
    header: list[str] = field(default_factory=list)


def to_columns(documents: list[object], knows: Knows, most: int) -> dict[str, list[str | None]]:
    """The records with the most known keys, and all that are like them. Empty if that takes over `most` columns."""
    groups = [(records, around, frozenset(_flat(records[0]))) for records, around in _groups(documents, _Place())]
    if not groups:
        return {}
    known = {keys: sum(map(knows, keys)) for keys in {keys for _, _, keys in groups}}
    best = max(groups, key=lambda group: (known[group[2]], len(group[0])))[2]
    # Some vendors leave out a key that has no value, so most keys in common is enough.
    rows = [
        (_flat(record), around)
        for records, around, keys in groups
        if 2 * len(best & keys) > len(best | keys)
        for record in records
    ]
    names = dict.fromkeys(name for row in rows for part in row for name in part)
    if len(names) > most:
        return {}
    return {name: [_as_text(record.get(name, around.get(name))) for record, around in rows] for name in names}


def _groups(node: object, place: _Place) -> Iterator[tuple[list[Record], Record]]:
    """Each list of records under a node, with the plain values on the way to it."""
    if isinstance(node, list):
        yield from _groups_in_list(node, place)
    elif isinstance(node, dict):
        if keyed := _keyed_records(node):
            yield from ((records, place.envelope) for records in keyed)
            return
        if len(node) > _MOST_PARTS and all(isinstance(item, dict) for item in node.values()):
            # Alpaca keys each contract's nested parts by its symbol.
            yield [{"index": key} | item for key, item in node.items()], {}
        place = _entered(place, _flat(node))
        yield from _groups(_transposed(node), place)
        for key, value in node.items():
            sided = key.lower() in ("calls", "puts")
            yield from _groups(value, replace(place, envelope=place.envelope | {"right": key}) if sided else place)


def _groups_in_list(items: list[Any], place: _Place) -> Iterator[tuple[list[Record], Record]]:
    if place.header and items and all(isinstance(item, list) and len(item) == len(place.header) for item in items):
        yield [dict(zip(place.header, item, strict=True)) for item in items], place.envelope
        return
    if records := [item for item in items if isinstance(item, dict)]:
        yield records, place.envelope
    # Looking into every quote would be slow, so the first and the last item tell whether they hold lists.
    if any(any(_groups(item, place)) for item in items[:1] + items[1:][-1:]):
        for item in items:
            yield from _groups(item, place)


def _entered(place: _Place, values: Record) -> _Place:
    """The place inside an object with these values."""
    # They describe the underlying, whose `bid` must not pass for an option's, unless they are under `contract`.
    envelope = {
        key.removeprefix("contract.") if key.startswith("contract.") else f"underlying_{key}": value
        for key, value in values.items()
        if not isinstance(value, list)
    }
    headers = [names for key in _HEADER_KEYS if isinstance(names := values.get(key), list)]
    return _Place(place.envelope | envelope, list(map(str, headers[0])) if headers else place.header)


def _transposed(node: Record) -> list[Record]:
    """The records of an object that holds a list for each column."""
    columns = {key: value for key, value in node.items() if isinstance(value, list) and dict not in map(type, value)}
    if len(columns) < _LEAST_COLUMNS or len(set(map(len, columns.values()))) > 1:
        return []
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _keyed_records(node: Record) -> list[list[Record]]:
    """Both readings of an object of like objects, which pandas writes by rows or by columns."""
    inner = list(node.values())
    if len(inner) < 2 or not all(isinstance(item, dict) and item and item.keys() == inner[0].keys() for item in inner):
        return []
    if any(isinstance(value, list | dict) for value in inner[0].values()):
        return []
    by_rows = [{"index": key} | item for key, item in node.items()]
    return [by_rows, [{"index": row} | {name: column[row] for name, column in node.items()} for row in inner[0]]]


def _flat(record: Record) -> Record:
    """The record with each nested value named by its path, as in `details.strike_price`."""
    if dict not in map(type, record.values()):
        return record
    flat: Record = {}
    for key, value in record.items():
        # Databento lists the levels of the order book, best first.
        nested = value[0] if key == "levels" and isinstance(value, list) and value else value
        if isinstance(nested, dict):
            flat |= {f"{key}.{name}": inner for name, inner in _flat(nested).items()}
        else:
            flat[key] = value
    return flat


def _as_text(value: object) -> str | None:
    return None if value is None else str(value)
