"""A view's parts as lines that a worker has drawn, and the widget that shows such lines."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from volcli.tui.layout import Part, lines_of, with_heights
from volcli.tui.table import Listing

_SCROLL_BAR = 1


@dataclass
class Drawing:
    """What a view shows: lines above a table, beside it and below it. Without a table, all are `above`."""

    above: list[Strip] = field(default_factory=list)
    listing: Listing | None = None
    table_height: int = 0
    beside: list[Strip] = field(default_factory=list)
    below: list[Strip] = field(default_factory=list)


@dataclass(frozen=True)
class Painter:
    """What a worker needs to know of the terminal, as one that outlasts the dashboard can no longer ask."""

    width: int
    height: int
    colours: Any
    encoding: str

    def drawing(self, parts: Sequence[Part]) -> Drawing:
        """The parts, from the top down. At most one is a listing."""
        drawing = Drawing()
        for part, height in with_heights(parts, self.height):
            if not isinstance(part, Listing):
                (drawing.below if drawing.listing else drawing.above).extend(self._strips(part, self.width, height))
                continue
            drawing.listing, drawing.table_height = part, height
            if part.beside and (room := self.width - part.width - _SCROLL_BAR) > 0:
                drawing.beside = self._strips(Padding(part.beside, (0, 0, 0, 2)), room, height)
        return drawing

    def _strips(self, picture: RenderableType, width: int, height: int) -> list[Strip]:
        console = Console(
            file=io.StringIO(), width=width, height=height, color_system=self.colours, force_terminal=True
        )
        options = console.options.update(width=width, height=height)
        options.encoding = self.encoding
        return [Strip(Segment.simplify(segments), width) for segments in lines_of(picture, console, options)]


class Picture(Widget):
    """Finished lines. Unlike Textual's `Static`, it draws nothing on the UI thread, and sends only what changes."""

    ALLOW_SELECT = False
    _strips: Sequence[Strip] = ()
    _style = Style()

    def show(self, strips: Sequence[Strip]) -> None:
        """Replaces the lines."""
        before, self._strips = self._strips, strips
        width = strips[0].cell_length if strips else 0
        self.styles.width, self.styles.height = width, len(strips)
        changed = [y for y, strip in enumerate(strips) if y >= len(before) or strip != before[y]]
        if changed:
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def render_lines(self, crop: Region) -> list[Strip]:
        self._style = self.rich_style  # It is worked out from every ancestor, which would be slow for each line.
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        strip = self._strips[y] if y < len(self._strips) else Strip.blank(0)
        return strip.adjust_cell_length(self.size.width).apply_style(self._style)
