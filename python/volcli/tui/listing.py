"""A table with a cursor. Plain lines, as a Rich table is too slow to follow a key."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from rich.segment import Segment, Segments
from rich.style import Style

from volcli.views.parts import Column, fitting


def listing(
    frame: pl.DataFrame,
    columns: Sequence[Column],
    width: int,
    cursor: int | None = None,
    styles: Sequence[str] = (),
    height: int | None = None,
) -> Segments:
    """A header, and the page of rows that holds the cursor."""
    room = max(len(frame) if height is None else height - 1, 1)
    shown = range(len(frame))[(start := (cursor or 0) // room * room) : start + room]
    # Each column's widest value is measured with the page, so that every page has the same columns.
    sample = [_with_widest(frame[column.name].to_list(), shown) for column in columns]
    table = pl.DataFrame(sample, {column.name: frame[column.name].dtype for column in columns}, orient="col")
    cells = fitting(table, columns, width - 2, 2)
    sizes = [max(map(len, [column.label, *texts])) for column, texts in cells.items()]
    pads = [str.rjust if frame[column.name].dtype.is_numeric() else str.ljust for column in cells]

    def row(texts: Sequence[str], style: str, is_pointed: bool = False) -> Segment:
        padded = "  ".join(pad(text, size) for text, size, pad in zip(texts, sizes, pads, strict=True))
        return Segment(
            f"{'>' if is_pointed else ' '} {padded} ", Style.parse(f"{style} reverse" if is_pointed else style)
        )

    rows = (
        row(texts, styles[position] if styles else "", position == cursor)
        for position, texts in zip(shown, zip(*cells.values(), strict=True), strict=False)
    )
    return Segments([row([column.label for column in cells], "dim"), *rows], new_lines=True)


def _with_widest(values: list[Any], shown: range) -> list[Any]:
    known = (value for value in set(values) if value is not None)
    widest = max(known, key=lambda value: len(value) if isinstance(value, str) else abs(value), default=None)
    return [*values[shown.start : shown.stop], widest]
