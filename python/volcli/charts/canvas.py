"""A grid of characters that can be drawn on in dots smaller than a character."""

from itertools import pairwise

import numpy as np
from rich.segment import Segment
from rich.style import Style

from volcli.charts.palette import DIM, Abilities

UPPER, LOWER, FULL = "\u2580\u2584\u2588"
"""The blocks that fill half of a cell, or all of it."""
_BRAILLE_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
_UPPER_HALF = int(_BRAILLE_BITS[:2].sum())


class Canvas:
    """A drawing whose coordinates run from 0 to 1, rightward and upward. What is drawn later covers what was there."""

    def __init__(self, width: int, height: int, abilities: Abilities) -> None:
        self.width, self.height, self._glyphs = width, height, abilities.glyphs
        self._dots = np.zeros((height, width), np.int64)
        self._letters = np.full((height, width), "", "<U1")
        self._is_label = np.zeros((height, width), bool)
        self._pen_of = np.zeros((height, width), np.int64)
        # Blanks that open a row are dim, and so join the run of the axis before them.
        self._pens: list[Style] = [DIM]

    def points(self, x: np.ndarray, y: np.ndarray, style: Style, letter: str | None = None) -> None:
        """Draws a dot at each point, or a letter in its cell."""
        inside = (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)
        across = np.minimum((x[inside] * 2 * self.width).astype(np.int64), 2 * self.width - 1)
        down = np.minimum(((1 - y[inside]) * 4 * self.height).astype(np.int64), 4 * self.height - 1)
        cells = (down // 4, across // 2)
        np.bitwise_or.at(self._dots, cells, _BRAILLE_BITS[down % 4, across % 2])
        self._letters[cells] = letter or ("." if self._glyphs == "ascii" else "")
        self._pen_of[cells] = self._new_pen(style)

    def spots(self, x: np.ndarray, y: np.ndarray, style: Style, letter: str | None = None) -> None:
        """Draws points two dots wide, each within its own cell. A dot that stands alone is hard to see."""
        is_inside = (x >= 0) & (x <= 1)
        _, columns = self.cells(x[is_inside], np.zeros(is_inside.sum()))
        for side in (0.25, 0.75):
            self.points((columns + side) / self.width, y[is_inside], style, letter)

    def trace(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points along the line through the given ones, close enough to leave no gaps. NaN breaks the line."""
        reach = np.maximum(np.abs(np.diff(x)) * 2 * self.width, np.abs(np.diff(y)) * 4 * self.height)
        # A step of exactly one dot could round to either side of a dot's edge, and skip it.
        steps = np.ceil(np.nan_to_num(1.01 * reach).clip(1, 1000)).astype(np.int64)
        segment = np.repeat(np.arange(len(steps)), steps)
        along = (np.arange(len(segment)) - np.repeat(np.cumsum(steps) - steps, steps)) / steps[segment]
        across, up = (np.append(values[segment] + along * np.diff(values)[segment], values[-1:]) for values in (x, y))
        return across, up

    def underlay(self, x: np.ndarray, y: np.ndarray, style: Style, letter: str) -> None:
        """Draws a letter at each point whose cell is still empty."""
        is_empty = self.is_empty(x, y)
        self.points(x[is_empty], y[is_empty], style, letter)

    def is_empty(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Whether nothing has been drawn in each point's cell."""
        return np.asarray(self._pen_of[self.cells(x, y)] == 0)

    def cells(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each point, or of the nearest cell to it."""
        rows, columns = ((1 - y) * self.height).astype(np.int64), (x * self.width).astype(np.int64)
        return rows.clip(0, self.height - 1), columns.clip(0, self.width - 1)

    def write(self, x: float, y: float, label: str, style: Style, anchor: float = 0.5) -> bool:
        """Writes a label, moved to lie inside, unless it would touch another. Returns whether it did.

        The point is at its left end for an `anchor` of 0, and at its right end for 1.
        """
        label = label[: self.width]
        row = min(max(int((1 - y) * self.height), 0), self.height - 1)
        start = min(max(round(x * self.width - anchor * len(label)), 0), self.width - len(label))
        end = start + len(label)
        if self._is_label[row, max(start - 1, 0) : end + 1].any():
            return False
        self._letters[row, start:end], self._is_label[row, start:end] = list(label), True
        self._pen_of[row, start:end] = self._new_pen(style)
        return True

    def rows(self) -> list[list[Segment]]:
        """The drawing as lines of styled text."""
        texts = self._characters().view(f"<U{self.width}").ravel().tolist()
        # A blank takes the pen before it, as each change of pen is an escape sequence to send.
        last_drawn = np.maximum.accumulate(np.where(self._pen_of > 0, np.arange(self.width), 0), axis=1)
        pens = np.take_along_axis(self._pen_of, last_drawn, axis=1)
        starts: list[list[int]] = [[] for _ in texts]
        for row, column in np.argwhere(np.diff(pens, prepend=-1)).tolist():
            starts[row].append(column)
        return [
            [Segment(text[start:end], self._pens[pen[start]]) for start, end in pairwise([*edges, self.width])]
            for text, pen, edges in zip(texts, pens.tolist(), starts, strict=True)
        ]

    def _new_pen(self, style: Style) -> int:
        self._pens.append(style)
        return len(self._pens) - 1

    def _characters(self) -> np.ndarray:
        if self._glyphs == "blocks":
            halves = ((self._dots & _UPPER_HALF) > 0) + 2 * ((self._dots & ~_UPPER_HALF) > 0)
            drawn = np.array([" ", UPPER, LOWER, FULL])[halves]
        else:
            drawn = np.where(self._dots > 0, 0x2800 + self._dots, ord(" ")).astype(np.uint32).view("<U1")
        return np.where(self._letters != "", self._letters, drawn)
