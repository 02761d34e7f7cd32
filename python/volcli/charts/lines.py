"""Lines and points on two axes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import numpy.typing as npt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from volcli.charts.axes import Axis, Kind
from volcli.charts.canvas import Canvas
from volcli.charts.palette import DIM, GREY, MARKERS, SERIES, Abilities
from volcli.charts.titles import title_line

_WIDEST = 160
_MARKS = "XO"
_FRAME, _ASCII_FRAME = tuple("\u2502\u2524\u2514\u2500\u252c\u2502"), tuple("|++-+:")
"""The side, its tick, the corner, the floor, its tick, and a guide."""


@dataclass(frozen=True)
class Series:
    """Points that are drawn alike. One without a label stays out of the legend."""

    label: str
    x: npt.ArrayLike
    y: npt.ArrayLike
    kind: str = "line"
    """`line`, `dots`, or `marks` for a few points that must stand out."""
    colour: str | None = None

    def numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """The x and y as floats, with dates in days since 1970."""
        x = np.asarray(self.x)
        days = (x - np.datetime64("1970-01-01")) / np.timedelta64(1, "D") if x.dtype.kind == "M" else x
        return days.astype(np.float64), np.asarray(self.y).astype(np.float64)


@dataclass(frozen=True)
class LineChart:
    """Series over one pair of axes."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    log_y: bool = False
    height: int = 14
    """The height in lines, with the title, the axis and the legend. A height that the layout sets wins."""
    y_range: tuple[float, float] | None = None
    x_axis: Axis | None = None
    """The part of x to show, and its scale. By default it is all of it."""
    guides: Mapping[str, float] = field(default_factory=dict)
    """Upright lines: the x of each, by its label."""
    gutter: int = 0
    """The least width of the y labels, so that charts one above the other line up."""

    def colour(self, index: int) -> str:
        """The colour of one of the series."""
        return self.series[index].colour or SERIES[index % len(SERIES)]

    def axes(self) -> tuple[Axis, Axis]:
        """The x axis, and the y axis that holds what lies along it."""
        x, y = np.concatenate([np.empty((2, 0)), *(series.numbers() for series in self.series)], axis=1)
        x_axis = self.x_axis or Axis.around(x, self._x_kind())
        shown = np.array(self.y_range, np.float64) if self.y_range else y[(x >= x_axis.low) & (x <= x_axis.high)]
        return x_axis, Axis.around(shown, "log" if self.log_y else "linear", 0.02)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        abilities = Abilities.of(console, options)
        width = min(options.max_width, _WIDEST) if options.height is None else options.max_width
        letters = self._letters(abilities)
        title = title_line(self.title, f"{self.y_label}, log scale" if self.log_y else self.y_label, width)
        legend = self._legend(letters, width)
        if len(legend) == 1 and title.text.cell_len + 2 + legend[0].cell_len <= width:
            title.text.append("  ").append(legend.pop())
        rows = max((options.height or self.height) - 3 - len(legend), 3)
        x_axis, y_axis = self.axes()
        y_axis = y_axis.in_rows(rows)
        y_labels = {
            min(int((1 - y_axis.place(value)) * rows), rows - 1): label for value, label in y_axis.ticks(rows).items()
        }
        gutter = max([self.gutter, *map(len, y_labels.values())])
        is_ascii = abilities.glyphs == "ascii"
        side, side_tick, corner, floor, floor_tick, guide = _ASCII_FRAME if is_ascii else _FRAME

        canvas = Canvas(max(width - gutter - 1, 4), rows, abilities)
        self._draw_series(canvas, x_axis, y_axis, letters)
        for label, value in self.guides.items():
            _draw_guide(canvas, float(x_axis.place(value)), label, guide)
        x_labels, columns = _x_labels(x_axis, canvas.width)
        rule = "".join(floor_tick if column in columns else floor for column in range(canvas.width))
        caption = f" {self.x_label}" if self.x_label else ""

        yield title
        for position, row in enumerate(canvas.rows()):
            yield Segment(f"{y_labels.get(position, ''):>{gutter}}{side_tick if position in y_labels else side}", DIM)
            yield from (*row, Segment.line())
        rule = rule[: max(canvas.width - len(caption), 0)] + caption
        yield Text(" " * gutter + corner + rule, "dim", no_wrap=True, overflow="crop")
        yield Text(" " * (gutter + 1) + x_labels, "dim", no_wrap=True, overflow="crop")
        yield from legend

    def _draw_series(self, canvas: Canvas, x_axis: Axis, y_axis: Axis, letters: list[str | None]) -> None:
        lines = []
        for index, series in sorted(enumerate(self.series), key=_layer):
            x, y = series.numbers()
            x, y = x_axis.place(x), y_axis.place(y)
            pen = Style(color=self.colour(index), bold=series.kind == "marks"), letters[index]
            if series.kind == "line":
                x, y = canvas.trace(x, y)
                lines.append((x, y, pen))
            is_dense = ((x >= 0) & (x <= 1)).sum() > canvas.width / 2
            (canvas.spots if series.kind == "dots" and not is_dense else canvas.points)(x, y, *pen)
            # Dots in most columns would hide a line that runs through them, so it takes back every other one.
            if series.kind == "dots" and is_dense:
                for across, up, line_pen in lines:
                    is_even = np.floor(across * canvas.width) % 2 == 0
                    canvas.points(across[is_even], up[is_even], *line_pen)

    def _x_kind(self) -> Kind:
        kinds = {np.asarray(series.x).dtype.kind for series in self.series}
        if "M" in kinds:
            return "date"
        return "whole" if kinds and kinds <= set("iu") else "linear"

    def _letters(self, abilities: Abilities) -> list[str | None]:
        """What each series is drawn with, or None for dots. Without colour, only letters tell them apart."""
        colours = [self.colour(index) for index in range(len(self.series))]
        # A letter goes with a colour, so that a series has the same one in every chart.
        by_colour = set(colours) <= set(SERIES)
        order = SERIES if by_colour else list(dict.fromkeys(colours))

        def letter(index: int) -> str | None:
            if self.series[index].kind == "marks":
                return _MARKS[sum(series.kind == "marks" for series in self.series[:index]) % len(_MARKS)]
            place = order.index(colours[index]) if len(self.series) <= len(SERIES) else index
            is_needed = abilities.glyphs == "ascii" or (place and not abilities.colours and len(self.series) > 1)
            return MARKERS[place % len(MARKERS)] if is_needed else None

        return [letter(index) for index in range(len(self.series))]

    def _legend(self, letters: list[str | None], width: int) -> list[Text]:
        """Up to three lines, which break only between entries."""
        lines: list[Text] = []
        for index, series in enumerate(self.series):
            if series.label:
                sign = letters[index] or ("\u2501" if series.kind == "line" else "\u2022")
                entry = Text.assemble((sign, self.colour(index)), f" {series.label}", no_wrap=True, overflow="crop")
                if lines and lines[-1].cell_len + 2 + entry.cell_len <= width:
                    lines[-1].append("  ").append(entry)
                else:
                    lines.append(entry)
        return lines[:3]


def _layer(numbered: tuple[int, Series]) -> tuple[int, int]:
    """A series' place in the order of drawing. A cell has one colour, so what matters most is drawn last."""
    index, series = numbered
    if series.kind == "dots":
        return 2, index
    if series.kind == "marks":
        return 3, -index
    return (0 if series.colour == GREY else 1), -index


def _draw_guide(canvas: Canvas, x: float, label: str, letter: str) -> None:
    """Draws an upright line behind the series, with its label at the top, on the side that has more room."""
    if not 0 <= x <= 1:
        return
    middles = (np.arange(canvas.height) + 0.5) / canvas.height
    canvas.underlay(np.full(canvas.height, x), middles, DIM, letter)
    column = min(int(x * canvas.width), canvas.width - 1)
    starts = [start for start in (column + 1, column - len(label)) if 0 <= start <= canvas.width - len(label)]
    for y in middles[::-1]:
        for start in starts:
            if canvas.is_empty(np.arange(start + 0.5, start + len(label)) / canvas.width, np.full(len(label), y)).all():
                canvas.write(start / canvas.width, y, label, DIM, 0)
                return


def _x_labels(axis: Axis, width: int) -> tuple[str, set[int]]:
    """The line of labels, and the columns that they stand for."""
    ticks = axis.ticks(width // 6)
    while len(ticks) > 2 and len(ticks) * (max(map(len, ticks.values())) + 3) > width:
        ticks = axis.ticks(len(ticks) - 1)
    line, columns = "", set()
    for place, label in zip(axis.place(list(ticks)).tolist(), ticks.values(), strict=True):
        column = min(int(place * width), width - 1)
        start = max(min(column - len(label) // 2, width - len(label)), 0)
        if not line or start > len(line):
            line = line.ljust(start) + label
            columns.add(column)
    return line, columns
