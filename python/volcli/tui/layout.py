"""Sharing a view's room out among its parts. Rich's own layout would cut every line up again at each level."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment, SegmentLines
from rich.text import Text

from volcli.charts.titles import OneLine
from volcli.tui.table import Listing

Part = RenderableType | Listing | tuple[RenderableType | Listing, int]
"""A piece of a view, with its fixed height if it has one. The others share what is left."""
Lines = list[list[Segment]]

WIDE = 130
"""The width from which a view has room for more than one picture."""
TALL = 30
"""The height beyond which it has room for more than it must show."""
BLANK = (Text(), 1)
_GAP = Segment("  ")


class _Layout:
    """Pictures that fill a given room together."""

    def lines(self, console: Console, options: ConsoleOptions) -> Lines:
        raise NotImplementedError

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield SegmentLines(self.lines(console, options), new_lines=True)


@dataclass(frozen=True)
class _Stacked(_Layout):
    parts: Sequence[RenderableType]

    def lines(self, console: Console, options: ConsoleOptions) -> Lines:
        heights = _shares(options.height or 1, [1] * len(self.parts))
        return [
            line
            for part, height in zip(self.parts, heights, strict=True)
            for line in lines_of(part, console, options.update_height(height))
        ][: options.height]


@dataclass(frozen=True)
class _SideBySide(_Layout):
    parts: Sequence[RenderableType]
    ratios: Sequence[int]

    def lines(self, console: Console, options: ConsoleOptions) -> Lines:
        widths = _shares(options.max_width - _GAP.cell_length * (len(self.parts) - 1), self.ratios)
        columns = [
            lines_of(part, console, options.update_width(width)) for part, width in zip(self.parts, widths, strict=True)
        ]
        return [[segment for line in row for segment in (_GAP, *line)][1:] for row in zip(*columns, strict=True)]


def _shares(total: int, ratios: Sequence[int]) -> list[int]:
    edges = (total * reached // max(sum(ratios), 1) for reached in accumulate(ratios, initial=0))
    return [max(end - start, 1) for start, end in pairwise(edges)]


def lines_of(picture: RenderableType, console: Console, options: ConsoleOptions) -> Lines:
    """The lines of a picture, which fill the room that `options` gives, exactly."""
    return picture.lines(console, options) if isinstance(picture, _Layout) else console.render_lines(picture, options)


def stacked(*parts: RenderableType) -> RenderableType:
    """Pictures of one height, one above the other."""
    return _Stacked(parts)


def side_by_side(*parts: RenderableType, ratios: Sequence[int] = ()) -> RenderableType:
    """Pictures in a row, of one width unless `ratios` says otherwise."""
    return _SideBySide(parts, ratios or [1] * len(parts))


def room_left(parts: Sequence[Part], height: int) -> int:
    """The lines that the parts of a fixed height leave."""
    return height - sum(part[1] for part in parts if isinstance(part, tuple))


def with_heights(parts: Sequence[Part], height: int) -> list[tuple[RenderableType | Listing, int]]:
    """The parts that get any lines, each with their number."""
    shares = iter(_shares(room_left(parts, height), [1 for part in parts if not isinstance(part, tuple)]))
    sized = [part if isinstance(part, tuple) else (part, next(shares)) for part in parts]
    return [(part, size) for part, size in sized if size > 0]


def one_line(text: Text) -> tuple[RenderableType, int]:
    """A part of one line, which is cut short if need be."""
    return OneLine(text), 1


def wrapped(text: RenderableType, width: int) -> tuple[RenderableType, int]:
    """A part with as many lines as its text needs."""
    return text, len(Console(width=width).render_lines(text))
