"""A table of coloured numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from volcli.charts.palette import DIVERGING, SEQUENTIAL, Abilities, filled, shade
from volcli.charts.titles import OneLine, title_line


@dataclass(frozen=True)
class HeatMap:
    title: str
    unit: str
    values: np.ndarray
    """NaN leaves a cell empty."""
    rows: Sequence[str]
    columns: Sequence[str]
    axes: str
    """What the rows and the columns are."""
    digits: int = 2
    signed: bool = False
    limits: tuple[float, float] | None = None
    """The ends of the colour scale, to share between maps."""

    @property
    def ramp(self) -> tuple[str, ...]:
        return DIVERGING if self.signed else SEQUENTIAL

    @property
    def scale(self) -> tuple[float, float]:
        known = self.values[np.isfinite(self.values)]
        low, high = self.limits or ((float(known.min()), float(known.max())) if len(known) else (0.0, 0.0))
        return (-max(-low, high), max(-low, high)) if self.signed else (low, high)

    @property
    def clipped(self) -> tuple[bool, bool]:
        """Whether a cell's figure lies below the scale, and whether one lies above it."""
        values, (low, high) = self.values.round(self.digits), np.round(self.scale, self.digits)
        return bool((values < low).any()), bool((values > high).any())

    def label(self, value: float) -> str:
        return (
            f"{round(value, self.digits) + 0.0:{'+' if self.signed else ''},.{self.digits}f}"
            if np.isfinite(value)
            else "."
        )

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        colours, (low, high) = Abilities.of(console, options).colours, self.scale
        labels = [[self.label(value) for value in row] for row in self.values]
        gutter = max(map(len, self.rows)) + 1
        needed = max(len(text) for text in (*self.columns, *(text for row in labels for text in row))) + 1
        width = max(
            min((options.max_width - gutter) // len(self.columns), max(needed + 1, 13 if options.height else 0)), 2
        )
        tall = min(max((options.height - 3) // len(self.rows), 1), 3) if options.height else 1

        def cell(text: str, value: float) -> Text:
            position = float(np.clip((value - low) / (high - low), 0, 1)) if high > low else 0.5
            style = "dim" if not np.isfinite(value) else filled(shade(self.ramp, position, colours)) if colours else ""
            return Text((text if len(text) <= width else "").center(width), style)

        yield title_line(self.title, self.unit)
        yield Text(" " * gutter + "".join(_fitted(name, width) for name in self.columns), "dim", no_wrap=True)
        for name, texts, values in zip(self.rows, labels, self.values, strict=True):
            for line in range(tall):
                shown = line == (tall - 1) // 2
                cells = (cell(text * shown, value) for text, value in zip(texts, values, strict=True))
                yield Text.assemble((f"{name * shown:>{gutter - 1}} ", "dim"), *cells, no_wrap=True)
        key = [(" ", filled(shade(self.ramp, step / 7, colours))) for step in range(8)] if colours else ["to"]
        below, above = self.clipped
        start = f"{self.label(low)} or less" if below else self.label(low)
        end = f"{self.label(high)} or more" if above else self.label(high)
        yield OneLine(Text.assemble(f"{start} ", *key, f" {end}", (f"  {self.axes}", "dim")))


def _fitted(name: str, width: int) -> str:
    """A range that has no room keeps its lower end."""
    if len(name) >= width and "-" in name[1:]:
        name = name[: name.index("-", 1) + 1]
    return name.center(width) if len(name) <= width and name.isalpha() else name[: width - 1].center(width)
