"""A canvas that can also be filled with colour, two pixels to a character."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from rich.color import Color
from rich.segment import Segment
from rich.style import Style

from volcli.charts.canvas import FULL, LOWER, UPPER, Canvas
from volcli.charts.palette import Abilities

BARE = -1
"""The pixel that has no paint, and shows the terminal's own background."""
_MOST_FULL = 6
"""The longest run of full blocks. Blanks are fewer bytes, and show no stripes where a font's lines are spaced."""


class Painting(Canvas):
    """A canvas with pixels, each of which is a place in `palette` or `BARE`."""

    def __init__(self, width: int, height: int, abilities: Abilities, palette: Sequence[Color]) -> None:
        super().__init__(width, height, abilities)
        self._palette = palette
        self._pixels = np.full((2 * height, width), BARE)

    def paint(self, pixels: np.ndarray) -> None:
        """Covers what was drawn with the pixels, whose rows run downward. What is drawn later has them behind it."""
        self._pixels = pixels
        covered = (pixels[::2] != BARE) | (pixels[1::2] != BARE)
        self._dots[covered], self._letters[covered], self._pen_of[covered] = 0, "", 0

    def is_painted(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Whether a character at each point would have paint behind it."""
        rows, columns = self.cells(x, y)
        return np.asarray(self._pixels[2 * rows + 1, columns] != BARE)

    def rows(self) -> list[list[Segment]]:
        """The picture as lines of styled text, with few changes of style, as each is an escape sequence to send."""
        texts = self._characters().view(f"<U{self.width}").ravel().tolist()
        cells = np.stack([self._pen_of, self._pixels[::2], self._pixels[1::2]], axis=-1)
        rows, starts = np.nonzero(np.diff(cells, axis=1, prepend=BARE - 1).any(axis=-1))
        ends = np.append(np.where(starts[1:] > 0, starts[1:], self.width), self.width)
        lines = [_Line(self._palette) for _ in texts]
        for row, start, end, (pen, upper, lower) in zip(
            rows.tolist(), starts.tolist(), ends.tolist(), cells[rows, starts].tolist(), strict=True
        ):
            if pen:
                lines[row].add(texts[row][start:end], self._pens[pen], lower)
            else:
                lines[row].fill(end - start, upper, lower)
        return [line.segments() for line in lines]


class _Line:
    """A line in the making. One pair of colours draws a cell of either, or of both either way up."""

    def __init__(self, palette: Sequence[Color]) -> None:
        self._palette = palette
        self._done: list[Segment] = []
        self._text, self._paper = "", BARE
        self._ink: Style | int | None = None
        """A pen or a pixel, or None while the run has only blanks, and any would do."""

    def add(self, text: str, ink: Style | int | None, paper: int) -> None:
        if not self._can_draw(ink, paper):
            self._end_run()
        self._text, self._paper = self._text + text, paper
        self._ink = self._ink if ink is None else ink

    def fill(self, count: int, upper: int, lower: int) -> None:
        if upper == lower:
            if upper == self._ink and count <= _MOST_FULL:
                self._text += FULL * count
            else:
                self.add(" " * count, None, upper)
        elif upper == BARE or (lower != BARE and self._can_draw(lower, upper)):
            self.add(LOWER * count, lower, upper)
        else:
            self.add(UPPER * count, upper, lower)

    def segments(self) -> list[Segment]:
        self._end_run()
        return self._done

    def _can_draw(self, ink: Style | int | None, paper: int) -> bool:
        return paper == self._paper and (ink is None or self._ink is None or ink == self._ink)

    def _end_run(self) -> None:
        if self._text:
            ink = self._palette[self._ink] if isinstance(self._ink, int) else self._ink
            paper = None if self._paper == BARE else self._palette[self._paper]
            self._done.append(Segment(self._text, _style(ink, paper)))
        self._text, self._ink = "", None


@lru_cache(maxsize=8192)
def _style(ink: Style | Color | None, paper: Color | None) -> Style:
    return ink + Style.from_color(None, paper) if isinstance(ink, Style) else Style.from_color(ink, paper)
