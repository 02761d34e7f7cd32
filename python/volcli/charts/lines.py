"""Lines and points on two axes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from volcli.charts.axes import Axis
from volcli.charts.canvas import Canvas
from volcli.charts.palette import MARKERS, SERIES, Abilities
from volcli.charts.titles import title_line

_WIDEST = 140
_DIM = Style(dim=True)


@dataclass(frozen=True)
class Series:
    label: str
    x: npt.ArrayLike
    y: npt.ArrayLike
    kind: str = "line"
    """Or `dots`, or `marks` for a few points that must stand out."""
    colour: str | None = None


@dataclass(frozen=True)
class LineChart:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    log_y: bool = False
    height: int = 14
    """The height in lines, with the title, the axis and the legend. A height that the layout sets wins."""
    y_range: tuple[float, float] | None = None

    def colour(self, index: int) -> str:
        return self.series[index].colour or SERIES[index % len(SERIES)]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        abilities = Abilities.of(console, options)
        width = min(options.max_width, _WIDEST) if options.height is None else options.max_width
        letters = self._letters(abilities)
        legend = self._legend(letters).wrap(console, width)[:3]
        rows = max((options.height or self.height) - 3 - len(legend), 3)
        xs, ys = ([np.asarray(getattr(series, name)) for series in self.series] or [np.empty(0)] for name in "xy")
        x_axis = Axis.around(np.concatenate(xs).astype(np.float64), "date" if xs[0].dtype.kind == "M" else "linear")
        y_axis = Axis.around(
            np.array(self.y_range or np.concatenate(ys), np.float64), "log" if self.log_y else "linear", 0.03
        )
        y_labels = {
            min(int((1 - place) * rows), rows - 1): label
            for place, label in y_axis.ticks((rows + 1) // 2 if rows < 14 else rows // 3)
        }
        gutter = max(map(len, y_labels.values()), default=0)
        canvas = Canvas(max(width - gutter - 1, 4), rows, abilities)
        for index, series in enumerate(self.series):
            x, y = x_axis.place(xs[index].astype(np.float64)), y_axis.place(ys[index].astype(np.float64))
            style = Style(color=self.colour(index), bold=series.kind == "marks")
            canvas.points(*(canvas.trace(x, y) if series.kind == "line" else (x, y)), style, letters[index])

        side, tick, corner, floor = "|++-" if abilities.glyphs == "ascii" else "\u2502\u2524\u2514\u2500"
        yield title_line(self.title, f"{self.y_label}, log scale" if self.log_y else self.y_label)
        for position, row in enumerate(canvas.rows()):
            yield Segment(f"{y_labels.get(position, ''):>{gutter}}{tick if position in y_labels else side}", _DIM)
            yield from (*row, Segment.line())
        caption = f" {self.x_label} "
        yield Text(" " * gutter + corner + f"{caption:{floor}>{canvas.width}}", "dim", no_wrap=True, overflow="crop")
        yield Text(" " * (gutter + 1) + _x_labels(x_axis, canvas.width), "dim", no_wrap=True)
        yield from legend

    def _letters(self, abilities: Abilities) -> list[str | None]:
        """What each series is drawn with, or None for dots. Without colour, only letters tell them apart."""
        colours = [self.colour(index) for index in range(len(self.series))]
        # A letter goes with a colour, so that a series has the same one in every chart.
        own = [colour for colour, series in zip(colours, self.series, strict=True) if series.kind != "marks"]
        by_colour = len(set(own)) == len(own) and set(colours) <= set(SERIES)

        def letter(index: int) -> str | None:
            if self.series[index].kind == "marks":
                return "X"
            place = SERIES.index(colours[index]) if by_colour else index
            is_needed = abilities.glyphs == "ascii" or (place and not abilities.colours and len(self.series) > 1)
            return MARKERS[place % len(MARKERS)] if is_needed else None

        return [letter(index) for index in range(len(self.series))]

    def _legend(self, letters: list[str | None]) -> Text:
        entries = (
            Text.assemble(
                (letters[index] or ("\u2501" if series.kind == "line" else "\u2022"), self.colour(index)),
                f" {series.label}",
            )
            for index, series in enumerate(self.series)
            if series.label
        )
        return Text("  ").join(entries)


def _x_labels(axis: Axis, width: int) -> str:
    line = ""
    for place, label in axis.ticks(width // (12 if axis.kind == "date" else 8)):
        start = int(np.clip(place * width - len(label) / 2 + 0.5, 0, width - len(label)))
        if not line or start > len(line):
            line = line.ljust(start) + label
    return line
