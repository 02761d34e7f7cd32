"""A table of coloured numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from volcli.charts.palette import DIVERGING, SEQUENTIAL, Abilities, filled, shade
from volcli.charts.titles import OneLine, title_line

AROUND_A_MAP = 3
"""The lines of a map's title, header and key."""
TALLEST_CELL, _ROOMY_CELL = 3, 13
"""The lines and the columns that a cell may grow to."""


@dataclass(frozen=True)
class HeatMap:
    """Numbers in rows and columns, each on the colour of its size."""

    title: str
    unit: str
    values: np.ndarray
    """The numbers, with NaN for an empty cell."""
    rows: Sequence[str]
    columns: Sequence[str]
    axes: str
    """What the rows and the columns are."""
    digits: int = 2
    signed: bool = False
    limits: tuple[float, float] | None = None
    """The ends of the colour scale, to share between maps."""
    height: int | None = None
    """The lines that it may fill, with the title and the key. A height that the layout sets wins."""

    @property
    def ramp(self) -> tuple[str, ...]:
        """The colours, from low to high."""
        return DIVERGING if self.signed else SEQUENTIAL

    @property
    def scale(self) -> tuple[float, float]:
        """The values at the ends of the ramp."""
        known = self.values[np.isfinite(self.values)]
        low, high = self.limits or ((float(known.min()), float(known.max())) if len(known) else (0.0, 0.0))
        return (-max(-low, high), max(-low, high)) if self.signed else (low, high)

    @property
    def clipped(self) -> tuple[bool, bool]:
        """Whether a cell's figure lies below the scale, and whether one lies above it."""
        values, (low, high) = self.values.round(self.digits), np.round(self.scale, self.digits)
        return bool((values < low).any()), bool((values > high).any())

    def label(self, value: float) -> str:
        """A cell's figure."""
        if not np.isfinite(value):
            return "."
        return f"{round(value, self.digits) + 0.0:{'+' if self.signed else ''},.{self.digits}f}"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        colours, (low, high) = Abilities.of(console, options).colours, self.scale
        labels = [[self.label(value) for value in row] for row in self.values]
        gutter = max(map(len, self.rows)) + 1
        needed = max(len(text) for text in (*self.columns, *(text for row in labels for text in row))) + 1
        height = options.height or self.height
        widest = max(needed + 1, _ROOMY_CELL if height else 0)
        width = max(min((options.max_width - gutter) // len(self.columns), widest), 2)
        if any(len(text) >= width for row in labels for text in row):
            # Figures that would run together do without the zero before their point.
            labels = [[re.sub(r"^([-+]?)0\.", r"\1.", text) for text in row] for row in labels]
        key = self._key(colours, options)
        tall = min(max((height - AROUND_A_MAP - len(key) + 1) // len(self.rows), 1), TALLEST_CELL) if height else 1

        def cell(text: str, value: float) -> Text:
            position = float(np.clip((value - low) / (high - low), 0, 1)) if high > low else 0.5
            text = (text if len(text) <= width else "").center(width)
            if not np.isfinite(value):
                return Text(text, "dim")
            return Text(text, filled(shade(self.ramp, position, colours)) if colours else "")

        yield title_line(self.title, self.unit, options.max_width)
        yield Text(" " * gutter + _header(self.columns, width), "dim", no_wrap=True)
        for name, texts, values in zip(self.rows, labels, self.values, strict=True):
            for line in range(tall):
                shown = line == (tall - 1) // 2
                cells = (cell(text if shown else "", value) for text, value in zip(texts, values, strict=True))
                yield Text.assemble((f"{name if shown else '':>{gutter - 1}} ", "dim"), *cells, no_wrap=True)
        yield from map(OneLine, key)

    def _key(self, colours: int, options: ConsoleOptions) -> list[Text]:
        """The scale and the names of the axes: on one line, unless it is too narrow and the layout allows two."""
        low, high = self.scale
        ramp = [(" ", filled(shade(self.ramp, step / 7, colours))) for step in range(8)] if colours else ["to"]
        below, above = self.clipped
        start = f"{self.label(low)} or less" if below else self.label(low)
        end = f"{self.label(high)} or more" if above else self.label(high)
        scale = Text.assemble(f"{start} ", *ramp, f" {end}")
        if scale.cell_len + 2 + len(self.axes) <= options.max_width or options.height:
            return [scale.append(f"  {self.axes}", "dim")]
        return [scale, Text(self.axes, "dim")]


def _header(names: Sequence[str], width: int) -> str:
    """The columns' names, centred. Without room, ranges lose their unit, and then their upper end."""

    def fit() -> bool:
        return all(len(name) < width for name in names)

    if not fit():
        names = [re.sub(r"(?<=\d)[%d]$", "", name) for name in names]
    if not fit():
        names = [re.sub(r"(?<=\d-)[\d.]+$", "", name) for name in names]
    return "".join(
        name[: width if name.isalpha() and len(name) <= width else width - 1].center(width) for name in names
    )
