"""Layouts and tables for a view's worker to draw."""

from collections.abc import Sequence

import polars as pl
from rich.console import Console, Group, RenderableType
from rich.layout import Layout
from rich.padding import Padding
from rich.text import Text

from volcli.views.parts import Column, fitting

Part = RenderableType | tuple[RenderableType, int]
"""With a number, its fixed size. The others share what is left."""

WIDE = 130


def stacked(*parts: Part) -> Layout:
    layout = Layout()
    layout.split_column(
        *(Layout(part[0], size=max(part[1], 1)) if isinstance(part, tuple) else Layout(part) for part in parts)
    )
    return layout


def side_by_side(*parts: RenderableType, ratios: Sequence[int] = ()) -> Layout:
    layout = Layout()
    padded = [Padding(part, (0, 2 * (position + 1 < len(parts)), 0, 0)) for position, part in enumerate(parts)]
    layout.split_row(
        *(Layout(part, ratio=ratio) for part, ratio in zip(padded, ratios or [1] * len(parts), strict=True))
    )
    return layout


def one_line(text: Text) -> tuple[Text, int]:
    text.no_wrap, text.overflow = True, "crop"
    return text, 1


def wrapped(text: RenderableType, width: int) -> tuple[RenderableType, int]:
    return text, len(Console(width=width).render_lines(text))


def listing(
    frame: pl.DataFrame,
    columns: Sequence[Column],
    width: int,
    height: int,
    cursor: int | None = None,
    styles: Sequence[str] = (),
) -> Group:
    """A header and the page of rows that holds the cursor. Plain lines, as a Rich table is too slow to follow a key."""
    room = max(height - 1, 1)
    start = (cursor or 0) // room * room
    cells = fitting(frame[start : start + room], columns, width - 2, 2)
    sizes = [max(map(len, [column.label, *texts])) for column, texts in cells.items()]
    numeric = [frame[column.name].dtype.is_numeric() for column in cells]

    def row(texts: Sequence[str], pointer: str, style: str) -> Text:
        padded = (
            text.rjust(size) if right else text.ljust(size)
            for text, size, right in zip(texts, sizes, numeric, strict=True)
        )
        return Text(f"{pointer} {'  '.join(padded)} ", style, no_wrap=True, overflow="crop")

    rows = (
        row(
            texts,
            ">" if position == cursor else " ",
            f"{styles[position] if styles else ''} {'reverse' * (position == cursor)}".strip(),
        )
        for position, texts in enumerate(zip(*cells.values(), strict=True), start)
    )
    return Group(row([column.label for column in cells], " ", "dim"), *rows)
