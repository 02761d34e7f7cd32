"""A grid of characters that can be drawn on in dots smaller than a character."""

from itertools import pairwise

import numpy as np
from rich.segment import Segment
from rich.style import Style

from volcli.charts.palette import Abilities

_BRAILLE_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
_UPPER_HALF = int(_BRAILLE_BITS[:2].sum())


class Canvas:
    """Coordinates run from 0 to 1, rightward and upward. What is drawn later covers what was there."""

    def __init__(self, width: int, height: int, abilities: Abilities) -> None:
        self.width, self.height, self._glyphs = width, height, abilities.glyphs
        self._dots = np.zeros((height, width), np.int64)
        self._letters = np.full((height, width), "", "<U1")
        self._pen_of = np.zeros((height, width), np.int64)
        self._pens: list[Style] = [Style()]

    def points(self, x: np.ndarray, y: np.ndarray, style: Style, letter: str | None = None) -> None:
        inside = (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)
        across = np.minimum((x[inside] * 2 * self.width).astype(np.int64), 2 * self.width - 1)
        down = np.minimum(((1 - y[inside]) * 4 * self.height).astype(np.int64), 4 * self.height - 1)
        cells = (down // 4, across // 2)
        np.bitwise_or.at(self._dots, cells, _BRAILLE_BITS[down % 4, across % 2])
        self._letters[cells] = letter or ("." if self._glyphs == "ascii" else "")
        self._pens.append(style)
        self._pen_of[cells] = len(self._pens) - 1

    def trace(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points along the line through the given ones, close enough to leave no gaps. NaN breaks the line."""
        reach = np.maximum(np.abs(np.diff(x)) * 2 * self.width, np.abs(np.diff(y)) * 4 * self.height)
        steps = np.ceil(np.nan_to_num(reach).clip(1, 1000)).astype(np.int64)
        segment = np.repeat(np.arange(len(steps)), steps)
        along = (np.arange(len(segment)) - np.repeat(np.cumsum(steps) - steps, steps)) / steps[segment]
        across, up = (np.append(values[segment] + along * np.diff(values)[segment], values[-1:]) for values in (x, y))
        return across, up

    def write(self, x: float, y: float, label: str, style: Style, anchor: float = 0.5) -> None:
        """Moved to fit. The point is at its left end for an `anchor` of 0, and at its right end for 1."""
        label = label[: self.width]
        row = int(np.clip((1 - y) * self.height, 0, self.height - 1))
        start = int(np.clip(x * self.width - anchor * len(label), 0, self.width - len(label)))
        self._letters[row, start : start + len(label)] = list(label)
        self._pens.append(style)
        self._pen_of[row, start : start + len(label)] = len(self._pens) - 1

    def rows(self) -> list[list[Segment]]:
        if self._glyphs == "blocks":
            drawn = np.array(list(" \u2580\u2584\u2588"))[
                ((self._dots & _UPPER_HALF) > 0) + 2 * ((self._dots & ~_UPPER_HALF) > 0)
            ]
        else:
            drawn = np.where(self._dots > 0, 0x2800 + self._dots, ord(" ")).astype(np.uint32).view("<U1")
        texts = np.where(self._letters != "", self._letters, drawn).view(f"<U{self.width}").ravel().tolist()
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
