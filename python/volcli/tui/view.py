"""What every view is: a screen with some state that keys change, and a picture of it that a worker draws."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from rich.padding import Padding
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import HorizontalGroup, Vertical
from textual.screen import Screen
from textual.widgets import DataTable

from volcli.charts.palette import AMBER, wants_ascii
from volcli.charts.titles import shortened
from volcli.core.notes import counted
from volcli.tui.background import attempt
from volcli.tui.bars import KeyBar, StatusBar, TabBar
from volcli.tui.layout import Part, wrapped
from volcli.tui.picture import Drawing, Painter, Picture
from volcli.tui.table import Table
from volcli.views.parts import line, notes
from volcli.views.text import for_the_terminal

if TYPE_CHECKING:
    from volcli.tui.app import Dashboard

_TICK_SECONDS = 0.1
_BARS = 3
"""The lines of the tabs, the status and the footer."""
_SHARE_FOR_NOTES = 8


class View(Screen[None]):
    """One of the dashboard's screens: pictures above, beside and below a table, any of which may be absent."""

    AUTO_FOCUS = ""
    FOLLOWS_RUNS: ClassVar[bool] = False
    """Whether it is drawn again when the store's runs or jobs change. All views follow the data."""

    def __init__(self, dashboard: "Dashboard") -> None:
        super().__init__()
        self.dashboard, self.session = dashboard, dashboard.session
        self.work_watch = dashboard.background.watch
        """The watch on its workers. Textual has taken the name `watch`."""
        self.table, self.status = Table(self.cursor_moved), StatusBar()
        self.notes: Sequence[str] = ()
        """The notes on the result that is shown."""
        self._above, self._beside, self._below = Picture(), Picture(), Picture()
        self._is_drawing = self._is_stale = False
        self._is_wanted = True
        self._subject = ""

    def draw(self, width: int, height: int) -> Sequence[Part]:
        """Its parts, from the top down. This runs in a worker, and may be slow."""
        raise NotImplementedError

    def advance(self) -> bool:
        """Moves an animation on by a frame, and says whether it did."""
        return False

    def cursor_moved(self) -> None:
        """Answers the user's move to another row of the table."""

    def trade_terms(self) -> dict[str, str]:
        """What a form for a trade starts with, for the underlying or the contract that the view is on."""
        return {"symbol": self.session.symbol or ""}

    def noted(self, words: Sequence[str], width: int, height: int) -> Part:
        """A result's notes: all of them if they take little of the room, and else the start of the first."""
        self.notes = words
        if (whole := wrapped(notes(words), width))[1] <= max(height // _SHARE_FOR_NOTES, 1):
            return whole
        more = Text(f" i shows {counted(len(words), 'note')}.", "bold")
        return shortened(line(for_the_terminal(words[0]), AMBER), width - len(more)) + more, 1

    @property
    def is_settled(self) -> bool:
        """Whether the picture answers every key so far."""
        return not (self._is_wanted or self._is_drawing)

    def compose(self) -> ComposeResult:
        yield TabBar(self.dashboard.titles, self.dashboard.current_mode)
        yield Vertical(self._above, HorizontalGroup(self.table, self._beside), self._below, id="page")
        yield self.status
        yield KeyBar(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self.set_interval(_TICK_SECONDS, self._tick)

    def on_screen_resume(self) -> None:
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    async def on_data_table_row_selected(self, _: DataTable.RowSelected) -> None:
        """A click on the row under the cursor does what Enter does."""
        self.app.simulate_key("enter")

    def store_changed(self, *, only_runs: bool) -> None:
        self._is_stale |= self.FOLLOWS_RUNS or not only_runs

    def redraw(self) -> None:
        """Has a worker draw the view. Requests that are made meanwhile are answered together when it is done."""
        self._is_wanted = self._is_drawing or not (self.is_mounted and self.is_active)
        if not (self.is_mounted and self.is_active):
            return
        self.dashboard.show_status()
        encoding = "ascii" if wants_ascii() else (getattr(sys.__stdout__, "encoding", None) or "utf-8").lower()
        width, height = self.app.size
        painter = Painter(width, max(height - _BARS, 1), self.app.console.color_system or "standard", encoding)
        if self._subject != (subject := self.session.subject):
            # The last picture stands in while the next is drawn, but never for another underlying's.
            self._subject = subject
            self._show(painter.drawing([(Padding(line("Working ...", "dim"), (1, 2)), 3)]))
        if not self._is_wanted:
            self._is_drawing, self._is_stale = True, False
            self.dashboard.background.run(
                lambda: self._drawing(painter), lambda drawn: self._hang(drawn, subject), "draw"
            )

    def _tick(self) -> None:
        is_free = self.is_active and self.is_settled and self.dashboard.wire.is_free
        if is_free and (self.advance() or self._is_stale):
            self.redraw()

    def _drawing(self, painter: Painter) -> Drawing:
        drawn = attempt(lambda: painter.drawing(self.draw(painter.width, painter.height)))
        if drawn.result is None:
            self.notes = ()
        return drawn.result or painter.drawing([Padding(line(drawn.problem, AMBER), (1, 2))])

    def _hang(self, drawing: Drawing, subject: str) -> None:
        self._is_drawing = False
        if self.is_attached and subject == self._subject:
            self._show(drawing)
        if self.is_attached and self._is_wanted:
            self.redraw()

    def _show(self, drawing: Drawing) -> None:
        self._above.show(drawing.above)
        self._beside.show(drawing.beside)
        self._below.show(drawing.below)
        self.table.show(drawing.listing)
        self.table.styles.height = drawing.table_height
        self.table.display = drawing.listing is not None
        if drawing.listing and self.focused is None:
            self.set_focus(self.table, scroll_visible=False)
