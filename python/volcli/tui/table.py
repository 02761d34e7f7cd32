"""A frame in Textual's table.

That table measures every cell that is added, and lays out and styles each one that it shows. For a whole market that
takes seconds, and a page is some 700 cells to draw. So a worker sets each row as one line, as the commands do, and the
table holds one cell for each, which stays in place when the rows are sorted, filtered or replaced.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import polars as pl
from rich.console import Console, ConsoleOptions, RenderableType
from rich.measure import Measurement
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import BindingType
from textual.coordinate import Coordinate
from textual.geometry import Size
from textual.message import Message
from textual.widgets import DataTable

from volcli.charts.palette import wants_ascii
from volcli.tui.keys import key
from volcli.views.parts import Column, fitting

_MARGINS = 3
"""The columns that a table needs beside its cells: a space at each end, and the scroll bar."""
_WORTH_CLOSING_UP = 1
"""The rank among spare columns up to which the others close up to make room."""


@dataclass(frozen=True)
class Row:
    """One line of a table."""

    key: Hashable
    """What it stands for. The cursor stays with it when the rows change."""
    text: str
    style: str = ""


@dataclass(frozen=True)
class Listing:
    """The rows of a table, with the place of each column in them."""

    spans: dict[Column, slice]
    titles: str
    rows: Sequence[Row]
    start: int = 0
    """The row that the cursor is on until the user moves it."""
    order: tuple[str, bool] | None = None
    """The column that the rows are sorted by, and whether they ascend."""
    beside: RenderableType | None = field(default=None, compare=False)
    """A picture for the room on the right."""

    @classmethod
    def of(
        cls,
        frame: pl.DataFrame,
        columns: Sequence[Column],
        width: int,
        keys: Sequence[Hashable],
        styles: Sequence[str] = (),
    ) -> "Listing":
        """The frame's rows, in as many of the columns as the width has room for. No figure is ever cut short."""
        room = width - _MARGINS
        needed = [column for column in columns if column.spare <= _WORTH_CLOSING_UP]
        cells = fitting(frame, columns, room, 2)
        if any(column not in cells and frame[column.name].count() for column in needed):
            cells = fitting(frame, needed, room, 1)
        sizes = {column: max(map(len, [column.label, *texts])) for column, texts in cells.items()}
        excess = sum(sizes.values()) + 2 * (len(sizes) - 1) - room
        spans, template, end = dict[Column, slice](), "", 0
        for place, (column, size) in enumerate(sizes.items()):
            gap = 1 if place <= max(excess, 0) else 2
            if spans and end + gap + size >= width - 1:
                break
            spans[column], end = slice(end + gap, end + gap + size), end + gap + size
            template += f"{' ' * gap}{{:{'>' if column.is_figure(frame) else '<'}{size}}}"
        template += " "
        lines = (template.format(*texts).replace("\n", " ") for texts in zip(*cells.values(), strict=True))
        rows = [Row(*parts) for parts in zip(keys, lines, styles or [""] * len(frame), strict=True)]
        return cls(spans, template.format(*(column.label for column in spans)), rows)

    @property
    def width(self) -> int:
        return len(self.titles)

    @property
    def height(self) -> int:
        return len(self.rows) + 1

    @cached_property
    def positions(self) -> dict[Hashable, int]:
        """The place of each key's row."""
        return {row.key: position for position, row in enumerate(self.rows)}

    def position(self, chosen: Hashable) -> int:
        """The place of a key's row, or failing that of the one to start on."""
        return self.start if chosen is None else self.positions.get(chosen, self.start)

    def only(self, keys: Sequence[Hashable]) -> "Listing":
        """The rows of some keys, in their order."""
        return replace(self, rows=[self.rows[self.positions[chosen]] for chosen in keys])

    def header(self) -> Text:
        """The titles. Each knows its column, for a click, and that of the order has an arrow."""
        text = Text(self.titles, end="")
        for column, span in self.spans.items():
            text.apply_meta({"title_of": column.name}, span.start - 1, span.stop + 1)
            if self.order and self.order[0] == column.name:
                down, up = ("v", "^") if wants_ascii() else ("\u2193", "\u2191")
                arrow = up if self.order[1] else down
                text.plain = text.plain[: span.stop] + arrow + text.plain[span.stop + 1 :]
                text.stylize("reverse", span.start - 1, span.stop + 1)
        return text

    def segments(self, position: int) -> Iterator[Segment]:
        """One row, in its colours."""
        row, done = self.rows[position], 0
        style = Style.parse(row.style)
        for column, span in self.spans.items():
            if column.tint and (tint := column.tint(row.text[span].strip())):
                yield Segment(row.text[done : span.start], style)
                yield Segment(row.text[span], style + Style.parse(tint))
                done = span.stop
        yield Segment(row.text[done:], style)


_EMPTY = Listing({}, "", [])


@dataclass(frozen=True)
class _Cell:
    """The cell at one place of a table, which shows whichever row is there now."""

    table: "Table"
    position: int

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        if self.position < len(self.table.listing.rows):
            yield from self.table.listing.segments(self.position)

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(1, 1)


class Table(DataTable[_Cell]):
    """A listing with a cursor. `moved` is called as soon as the user moves that, before any later key."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("up,k", "cursor_up", help="Move the cursor, as do k, j and the mouse", shown="up down"),
        key("down,j", "cursor_down"),
        key("pageup", "page_up", help="Move by a page", shown="PgUp PgDn"),
        key("pagedown", "page_down"),
        key("home", "scroll_top", help="Go to the first or the last row", shown="Home End"),
        key("end", "scroll_bottom"),
    ]

    @dataclass
    class TitleClicked(Message):
        """A click on the title of a column."""

        column: str

    def __init__(self, moved: Callable[[], None]) -> None:
        self.listing, self._moved, self._is_filling = _EMPTY, moved, True
        self.chosen: Hashable = None
        """The key of the row that the user last moved to."""
        super().__init__(cursor_type="row", cell_padding=0)

    @property
    def row_count(self) -> int:
        """The rows that are in use, which are all that Textual shows or moves through."""
        return min(len(self.rows), len(self.listing.rows))

    @property
    def pointed(self) -> Hashable:
        """The key of the row under the cursor."""
        return self.listing.rows[self.cursor_row].key if self.listing.rows else None

    def show(self, listing: Listing | None) -> None:
        """Replaces the rows. Nothing is sent if they are the same."""
        before, self.listing, self._is_filling = self.listing, listing or _EMPTY, True
        if before != self.listing:
            self._refill()
        if (position := self.listing.position(self.chosen)) != self.cursor_row:
            self.move_cursor(row=position)
        if self.listing.start and self.chosen is None and before != self.listing:
            self.call_after_refresh(self._centre)
        self._is_filling = False

    def _refill(self) -> None:
        """Adds the cells that the listing needs. None is ever removed, as adding thousands again would be slow."""
        if not self.columns:
            self.add_column("", width=0)
        [column] = self.ordered_columns
        column.label, column.width = self.listing.header(), self.listing.width
        self.add_rows([_Cell(self, position)] for position in range(len(self.rows), len(self.listing.rows)))
        self.virtual_size = Size(self.listing.width, self.listing.height)
        if self.rows:
            # Replacing any one cell makes the table draw all of them again.
            self.update_cell(next(iter(self.rows)), column.key, _Cell(self, 0))
        else:
            self.clear()

    def _centre(self) -> None:
        self.scroll_to(y=self.cursor_row - (self.size.height - 1) // 2, animate=False, immediate=True)

    def on_resize(self) -> None:
        if not 0 <= self.cursor_row - self.scroll_y < self.size.height - 1:
            self.call_after_refresh(self._centre)

    def watch_cursor_coordinate(self, old_coordinate: Coordinate, new_coordinate: Coordinate) -> None:
        super().watch_cursor_coordinate(old_coordinate, new_coordinate)
        if not self._is_filling and self.row_count:
            self.chosen = self.pointed
            self._moved()

    def on_click(self, event: events.Click) -> None:
        if column := event.style.meta.get("title_of"):
            self.post_message(self.TitleClicked(column))
