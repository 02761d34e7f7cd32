"""The dashboard: a row of tabs, one view at a time, a status line and a footer."""

import sys
from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import ContentSwitcher, Footer, Static

from volcli.api.runs import start_job
from volcli.charts.palette import BLUE, wants_ascii
from volcli.data import dataset as store
from volcli.tui.controls import key
from volcli.tui.dialogs import Form, Help
from volcli.tui.launching import launch_form
from volcli.tui.session import Session
from volcli.tui.view import View
from volcli.tui.views.correlation import CorrelationView
from volcli.tui.views.errors import ErrorsView
from volcli.tui.views.models import ModelsView
from volcli.tui.views.runs import RunsView
from volcli.tui.views.screen import ScreenView
from volcli.tui.views.surface import SurfaceView
from volcli.tui.views.training import TrainingView
from volcli.views.parts import line

VIEWS: tuple[type[View], ...] = (
    RunsView,
    TrainingView,
    SurfaceView,
    ErrorsView,
    ScreenView,
    CorrelationView,
    ModelsView,
)


class Dashboard(App[None]):
    ENABLE_COMMAND_PALETTE = False
    CSS_PATH = "style.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("1", "show(1)", help="Switch view", shown="1 to 7"),
        *(key(str(number), f"show({number})") for number in range(2, len(VIEWS) + 1)),
        key("n", "new", "New", "Start a run or a sweep"),
        key("d", "next_dataset", help="Use the next data set"),
        key("t", "toggle_dark", help="Light or dark"),
        key("question_mark", "help", "Help", shown="?"),
        key("q", "quit", "Quit", "Quit, as does Ctrl-C. Jobs go on"),
        Binding("ctrl+c", "quit", show=False, priority=True),
    ]

    def __init__(self, data: str | None = None, view: int = 1, job: str | None = None) -> None:
        super().__init__()
        self.session = Session((data or store.last_imported()).lower(), job)
        self.terminal_encoding = (
            "ascii" if wants_ascii() else (getattr(sys.__stdout__, "encoding", None) or "utf-8").lower()
        )
        self._views = [kind(self.session, self.say) for kind in VIEWS]
        self._number = view
        self.animation_level = "none"

    @property
    def shown_view(self) -> View:
        return self._views[self._number - 1]

    def compose(self) -> ComposeResult:
        self._tabs, self._status = Static(id="tabs"), Static(id="status")
        self._switcher = ContentSwitcher(*self._views, initial=self.shown_view.id)
        self._data = Static(id="data")
        yield from (self._tabs, self._switcher, Horizontal(self._status, self._data, id="bar"), Footer(compact=True))

    def on_mount(self) -> None:
        self.set_class(not self.terminal_encoding.startswith("utf"), "ascii")
        self.action_show(self._number)
        self._show_data()

    async def on_event(self, event: events.Event) -> None:
        """Each key takes effect before the next is looked at.

        Textual would queue it for the widget that has the focus now, which in a burst of keys is the wrong one.
        """
        if not isinstance(event, events.Key) or event.is_forwarded or event.key == "ctrl+c":
            await super().on_event(event)
            return
        self.app_focus = True
        if isinstance(self.screen, Form):
            if await self.screen.typed(event):
                return
        elif len(self.screen_stack) == 1:
            self.screen.set_focus(self.shown_view, scroll_visible=False)
        if active := self.active_bindings.get(event.key):
            await self.run_action(active.binding.action, active.node)

    def _show_data(self) -> None:
        self._data.update(line(f"data: {self.session.data}"))

    def say(self, message: str) -> None:
        if (text := line(message)) != self._status.content:
            self._status.update(text, layout=len(message) > self._status.size.width or self._status.size.height > 1)

    def action_show(self, number: int) -> None:
        self._number = number
        self._switcher.current = self.shown_view.id
        self.screen.set_focus(self.shown_view, scroll_visible=False)
        tabs = (
            Text(f" {index} {kind.TITLE} ", f"bold reverse {BLUE}" if index == number else "")
            for index, kind in enumerate(VIEWS, 1)
        )
        self._tabs.update(Text().join(tabs), layout=False)
        self.say("")

    def action_help(self) -> None:
        self.push_screen(Help({self.shown_view.TITLE: self.shown_view.BINDINGS, "All views": self.BINDINGS}))

    def action_new(self) -> None:
        self.push_screen(launch_form(self.action_start))

    def action_start(self, arguments: Sequence[str]) -> None:
        def start() -> str:
            job = start_job([*arguments, "--data", self.session.data])
            self.session.job, self.session.selected = job.job, None
            return f"Started {job.job}. It goes on if you quit."

        self.shown_view.in_background(start)

    def action_next_dataset(self) -> None:
        def switch() -> str:
            names, session = sorted({store.DEMO, *store.names()}), self.session
            if names == [session.data]:
                return "There is no other data set. Add one with `volcli data import PATH`."
            session.data = next((name for name in names if name > session.data), names[0])
            session.selected, session.marked = None, []
            self.shown_view.to_ui(self._show_data)
            return f"Using data set {session.data}."

        self.shown_view.in_background(switch)
