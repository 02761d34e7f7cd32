"""The widget that shows one view at a time. It has them drawn, and sends the lines that change."""

import io
import time
from collections.abc import Sequence
from typing import Any

from rich.console import Console, ConsoleOptions, RenderableType
from rich.padding import Padding
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from volcli.charts.palette import ORANGE
from volcli.tui.background import Background, attempt
from volcli.tui.layout import lines_of
from volcli.tui.view import View
from volcli.views.parts import line

_BYTES_A_SECOND = 36_000
"""What animation may send, so that a slow connection keeps up."""
_BYTES_FOR_A_STYLE = 42
_TICK_SECONDS = 0.1
_DIALOG_WIDTH = 74
_BLANK = Strip.blank(0)
_WORKING = (_BLANK, Strip([Segment("  Working ...", Style(dim=True))]))


class Stage(Widget):
    def __init__(self, view: View, background: Background, encoding: str) -> None:
        super().__init__()
        self.view, self._background, self._encoding = view, background, encoding
        self._pictures: dict[View, Sequence[Strip]] = {}
        self._drawing: set[View] = set()
        self._is_wanted = self._is_stale = False
        self._rested_at = 0.0
        self._colours: Any = "standard"
        self._dialog: RenderableType | None = None
        self._dialog_lines: dict[int, Strip] = {}

    @property
    def is_settled(self) -> bool:
        return not (self._is_wanted or self.view in self._drawing)

    def show(self, view: View) -> None:
        """Its last picture stands in until the new one is drawn."""
        self.view = view
        self.refresh()
        self.redraw()

    def redraw(self) -> None:
        """Requests made while a worker draws are answered together when it is done."""
        view, (width, height) = self.view, self.size
        self._is_wanted = view in self._drawing or not self.size.area
        if not self._is_wanted:
            self._is_stale = False
            self._drawing.add(view)
            self._background.run(lambda: self._draw(view, width, height), lambda drawn: self._hang(view, *drawn))

    def cover(self, dialog: RenderableType | None) -> None:
        """A dialog is small, and is drawn at once: the view behind it may be busy for seconds."""
        self._dialog, before, (width, height) = dialog, self._dialog_lines, self.size
        lines = []
        if dialog and self.size.area:
            console, options = self._console_for(min(width, _DIALOG_WIDTH), None)
            lines = console.render_lines(dialog, options)[:height]
        self._dialog_lines = {y: Strip(segments) for y, segments in enumerate(lines, (height - len(lines)) // 2)}
        self._refresh_lines([y for y in range(height) if before.get(y, _BLANK) != self._dialog_lines.get(y, _BLANK)])

    def runs_changed(self) -> None:
        self._is_stale |= self.view.FOLLOWS_RUNS

    def on_mount(self) -> None:
        # Noted here, as a worker that draws while the dashboard closes can no longer reach the app.
        self._colours = self.app.console.color_system or "standard"
        self.set_interval(_TICK_SECONDS, self._tick)

    def on_resize(self) -> None:
        self.cover(self._dialog)
        self.redraw()

    def render_lines(self, crop: Region) -> list[Strip]:
        """Textual's own would work out a box's borders and style again for each line."""
        picture, width = self._pictures.get(self.view, _WORKING), self.size.width
        style, filters, (_, background) = self.rich_style, self.get_line_filters(), self.background_colors
        strips = []
        for y in crop.line_range:
            strip = (picture[y] if y < len(picture) else _BLANK).adjust_cell_length(width)
            if cover := self._dialog_lines.get(y):
                left = max((width - cover.cell_length) // 2, 0)
                strip = Strip.join([strip.crop(0, left), cover, strip.crop(left + cover.cell_length)])
            strip = strip.apply_style(style)
            for line_filter in filters:
                strip = strip.apply_filter(line_filter, background)
            strips.append(strip.crop(*crop.column_span))
        return strips

    def _tick(self) -> None:
        if self.is_settled and time.monotonic() >= self._rested_at and (self.view.advance() or self._is_stale):
            self.redraw()

    def _draw(self, view: View, width: int, height: int) -> tuple[list[Strip], list[int]]:
        """The picture, drawn in a worker, and which of its lines are new. The others keep what Textual made of them."""
        console, options = self._console_for(width, height)

        def strips_of(picture: RenderableType) -> list[Strip]:
            return [Strip(Segment.simplify(segments), width) for segments in lines_of(picture, console, options)]

        strips = attempt(
            lambda: strips_of(view.draw(width, height)),
            lambda failure: strips_of(Padding(line(failure, ORANGE), (1, 2))),
        )
        same = {y: old for y, old in enumerate(self._pictures.get(view, ())[:height]) if old == strips[y]}
        return [same.get(y, strip) for y, strip in enumerate(strips)], [y for y in range(height) if y not in same]

    def _hang(self, view: View, strips: list[Strip], changed: list[int]) -> None:
        self._pictures[view] = strips
        self._drawing.remove(view)
        if view is not self.view:
            return
        size = sum(len(strips[y].text.encode()) + _BYTES_FOR_A_STYLE * len(strips[y]) for y in changed)
        self._rested_at = time.monotonic() + size / _BYTES_A_SECOND
        self._refresh_lines(changed)
        if self._is_wanted:
            self.redraw()

    def _refresh_lines(self, lines: Sequence[int]) -> None:
        if lines:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in lines))

    def _console_for(self, width: int, height: int | None) -> tuple[Console, ConsoleOptions]:
        console = Console(
            file=io.StringIO(), width=width, height=height, color_system=self._colours, force_terminal=True
        )
        options = console.options.update(width=width, height=height)
        options.encoding = self._encoding
        return console, options
