"""Pages that are cut to the terminal: charts and tables take the lines that the words leave."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import SegmentLines
from rich.table import Table
from rich.text import Text

HALF = 38
"""The width of each of two things that stand side by side in 80 columns."""
_PROMPT_LINES = 1
_GUTTER = 2


@dataclass(frozen=True)
class Stretch:
    """A block that can be drawn in any number of lines within a range."""

    draw: Callable[[int], RenderableType]
    least: int
    most: int
    is_optional: bool = False
    """Whether it is drawn only in lines that no other block wants."""


GAP = Stretch(lambda _: Text(), 0, 1)
"""An empty line, if there is one to spare."""
SPARE_GAP = Stretch(lambda _: Text(), 1, 1, is_optional=True)
"""An empty line that never costs a table a row."""


class Screenful:
    """Blocks one below the other, within the terminal's height wherever their least sizes allow."""

    def __init__(self, *blocks: RenderableType | Stretch | None) -> None:
        self.blocks = [block for block in blocks if block is not None]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        spare, options = (options.height or console.height - _PROMPT_LINES), options.reset_height()
        fixed, sizes = {}, {}
        for place, block in enumerate(self.blocks):
            if isinstance(block, Stretch):
                sizes[place] = 0 if block.is_optional else min(block.least, block.most)
                spare -= sizes[place]
            else:
                fixed[place] = console.render_lines(block, options, pad=False)
                spare -= len(fixed[place])
        stretches = {place: block for place, block in enumerate(self.blocks) if isinstance(block, Stretch)}
        if spare < 0:
            # The page will scroll in any case, so it need not be cramped too.
            sizes |= {place: 1 for place, block in stretches.items() if block is GAP}
        needed = {place: block for place, block in stretches.items() if not block.is_optional}
        while spare > 0 and (growing := [place for place, block in needed.items() if sizes[place] < block.most]):
            for place in growing[:spare]:
                sizes[place] += 1
            spare -= len(growing)
        for place, block in stretches.items():
            if block.is_optional and spare >= block.least:
                sizes[place] = min(spare, block.most)
                spare -= sizes[place]
        for place in range(len(self.blocks)):
            if place in fixed:
                yield SegmentLines(fixed[place], new_lines=True)
            elif sizes[place]:
                yield stretches[place].draw(sizes[place])


@dataclass(frozen=True)
class Across:
    """As many of the items as there is room for, side by side. Charts share the width that tables do not need."""

    items: Sequence[RenderableType]
    least_widths: Sequence[int]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        count = len(self.items)
        while count > 1 and sum(self.least_widths[:count]) + _GUTTER * (count - 1) > options.max_width:
            count -= 1
        is_chart = [_is_chart(item) for item in self.items[:count]]
        grid = Table.grid(padding=(0, _GUTTER), expand=True)
        for place, width in enumerate(self.least_widths[:count]):
            if is_chart[place] or not any(is_chart):
                grid.add_column(ratio=width + (_GUTTER if place < count - 1 else 0))
            else:
                grid.add_column(width=width)
        grid.add_row(*self.items[:count])
        yield grid


def _is_chart(item: RenderableType) -> TypeGuard[Any]:
    """Whether it can be drawn at any `height`."""
    return hasattr(item, "height")


def if_room(block: Stretch) -> Stretch:
    """The block, which is left out of a page that has fewer than its least lines to spare."""
    return replace(block, is_optional=True)


def chart_row(
    items: Sequence[RenderableType], least: int = 8, most: int = 22, widths: Sequence[int] | None = None
) -> Stretch:
    """Charts side by side, at the height that is left for them."""

    def draw(lines: int) -> Across:
        sized = [replace(item, height=lines) if _is_chart(item) else item for item in items]
        return Across(sized, widths or [HALF] * len(items))

    return Stretch(draw, least, most)
