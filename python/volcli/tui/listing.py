"""A table with a cursor. Plain lines, as a Rich table is too slow to follow a key."""

from collections.abc import Sequence

import polars as pl
from rich.segment import Segment, Segments
from rich.style import Style

from volcli.views.parts import Column, fitting


def page_of(cursor: int, height: int) -> slice:
    """The rows that are shown with the cursor's, below a header."""
    room = max(height - 1, 1)
    return slice(start := cursor // room * room, start + room)


def listing(
    frame: pl.DataFrame, columns: Sequence[Column], width: int, cursor: int | None = None, styles: Sequence[str] = ()
) -> Segments:
    cells = fitting(frame, columns, width - 2, 2)
    sizes = [max(map(len, [column.label, *texts])) for column, texts in cells.items()]
    pads = [str.rjust if frame[column.name].dtype.is_numeric() else str.ljust for column in cells]

    def row(texts: Sequence[str], style: str, is_pointed: bool = False) -> Segment:
        padded = "  ".join(pad(text, size) for text, size, pad in zip(texts, sizes, pads, strict=True))
        return Segment(f"{'>' if is_pointed else ' '} {padded} ", Style.parse(style + " reverse" * is_pointed))

    rows = (
        row(texts, styles[position] if styles else "", position == cursor)
        for position, texts in enumerate(zip(*cells.values(), strict=True))
    )
    return Segments([row([column.label for column in cells], "dim"), *rows], new_lines=True)
