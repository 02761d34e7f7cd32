"""Sharing a view's room out among its parts. Rich's own layout would cut every line up again at each level."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment, SegmentLines
from rich.text import Text

from volcli.charts.titles import OneLine

Part = RenderableType | tuple[RenderableType, int]
"""A piece of a layout, with its fixed height if it has one. The others share what is left."""
Lines = list[list[Segment]]

WIDE = 130
_GAP = Segment("  ")


class _Layout:
    def lines(self, console: Console, options: ConsoleOptions) -> Lines:
        raise NotImplementedError

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield SegmentLines(self.lines(console, options), new_lines=True)


@dataclass(frozen=True)
class _Stacked(_Layout):
    parts: Sequence[Part]

    def lines(self, console: Console, options: ConsoleOptions) -> Lines:
        height = options.height or 1
        shares = iter(_shares(height - fixed_height(self.parts), [1 for p in self.parts if not isinstance(p, tuple)]))
        lines: Lines = []
        for part in self.parts:
            picture, size = part if isinstance(part, tuple) else (part, next(shares))
            lines += lines_of(picture, console, options.update_height(max(size, 1)))
        return Segment.set_shape(lines, options.max_width, height) if len(lines) < height else lines[:height]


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


def stacked(*parts: Part) -> RenderableType:
    return _Stacked(parts)


def side_by_side(*parts: RenderableType, ratios: Sequence[int] = ()) -> RenderableType:
    return _SideBySide(parts, ratios or [1] * len(parts))


def fixed_height(parts: Sequence[Part]) -> int:
    return sum(max(part[1], 1) for part in parts if isinstance(part, tuple))


def one_line(text: Text) -> tuple[RenderableType, int]:
    return OneLine(text), 1


def wrapped(text: RenderableType, width: int) -> tuple[RenderableType, int]:
    return text, len(Console(width=width).render_lines(text))
