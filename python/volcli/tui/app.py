"""The dashboard: a row of tabs, one view at a time, a status line and a footer."""

import os
import sys
from collections.abc import Callable, Sequence

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.containers import Horizontal
from textual.widgets import Static

from volcli.api.data import dataset_name
from volcli.api.runs import start_job
from volcli.charts.palette import wants_ascii
from volcli.charts.titles import shortened
from volcli.store import catalogue as store
from volcli.tui.background import Background, attempt
from volcli.tui.bars import KeyHints, Status, tabs
from volcli.tui.dialogs import Dialog, Form, Help
from volcli.tui.keys import key, press
from volcli.tui.launching import launch_form
from volcli.tui.session import Session
from volcli.tui.stage import Stage
from volcli.tui.view import View
from volcli.tui.views.correlation import CorrelationView
from volcli.tui.views.errors import ErrorsView
from volcli.tui.views.models import ModelsView
from volcli.tui.views.runs import RunsView
from volcli.tui.views.screen import ScreenView
from volcli.tui.views.surface import SurfaceView
from volcli.tui.views.training import TrainingView

VIEWS: tuple[type[View], ...] = (
    RunsView,
    TrainingView,
    SurfaceView,
    ErrorsView,
    ScreenView,
    CorrelationView,
    ModelsView,
)
_KEYS = [
    key("1", "show(1)", help="Switch view", shown="1 to 7"),
    *(key(str(number), f"show({number})") for number in range(2, len(VIEWS) + 1)),
    key("n", "new", "New", "Start a run or a sweep"),
    key("d", "next_dataset", help="Use the next data set"),
    key("t", "toggle_dark", help="Light or dark"),
    key("question_mark", "help", "Help", shown="?"),
    key("q", "leave", "Quit", "Quit, as does Ctrl-C. Jobs go on"),
]
_POLL_SECONDS = 0.5
_DATA_WIDTH = 23


class Dashboard(App[None]):
    ENABLE_COMMAND_PALETTE = False
    CSS_PATH = "style.tcss"

    def __init__(
        self, data: str | None = None, view: int = 1, job: str | None = None, symbol: str | None = None
    ) -> None:
        # Left to itself, Textual answers NO_COLOR with greys on its own background.
        super().__init__(ansi_color="NO_COLOR" in os.environ)
        self.animation_level = "none"
        self.session = Session(dataset_name(data), job, symbol)
        encoding = "ascii" if wants_ascii() else (getattr(sys.__stdout__, "encoding", None) or "utf-8").lower()
        self._tabs, self._data = Static(id="tabs"), Static(id="data", markup=False)
        self._status, self._hints = Status(), KeyHints()
        self._dialog: Dialog | None = None
        self._background = Background(self, self._status.report)
        self.work_watch = self._background.watch
        self._views = [kind(self) for kind in VIEWS]
        self.stage = Stage(self._views[view - 1], self._background, encoding)

    def compose(self) -> ComposeResult:
        yield from (self._tabs, self.stage, Horizontal(self._status, self._data, id="bar"), self._hints)

    def on_mount(self) -> None:
        self.action_show(self._views.index(self.stage.view) + 1)
        self._show_data()
        self._poll_later()

    def on_unmount(self) -> None:
        self.work_watch.cancel.set()

    async def on_event(self, event: events.Event) -> None:
        """Each key takes effect before the next is looked at, so that a burst reaches what its first keys opened."""
        if isinstance(event, events.Key):
            self._press(event)
        elif isinstance(event, events.Paste) and self._dialog:
            self._dialog.insert(event.text)
            self._open(self._dialog)
        else:
            await super().on_event(event)

    def _press(self, event: events.Key) -> None:
        if event.key in ("ctrl+c", "ctrl+q") or (event.key == "q" and isinstance(self._dialog, Help)):
            self.action_leave()
        elif dialog := self._dialog:
            dialog.press(event.key)
            if event.is_printable:
                dialog.insert(event.character or "")
            self._open(dialog)
        elif press(self.stage.view, self.stage.view.KEYS, event.key):
            self.stage.redraw()
        else:
            press(self, _KEYS, event.key)

    def _open(self, dialog: Dialog) -> None:
        self._dialog = dialog if dialog.is_open else None
        self.stage.cover(dialog.draw() if dialog.is_open else None)
        if not dialog.is_open:
            self.stage.redraw()

    def say(self, message: str) -> None:
        self._status.say(message)

    def ask(self, form: Form) -> None:
        self._open(form)

    def in_background(self, job: Callable[[], str]) -> None:
        """Runs a job off the UI thread, and shows what it returns, or why it failed."""

        def work() -> str:
            outcome = attempt(job, str)
            self.session.poll()
            return outcome

        def show(outcome: str) -> None:
            if outcome:
                self.say(outcome)
            self.stage.redraw()

        self._background.to_ui(self._background.run, work, show)

    def start(self, arguments: Sequence[str]) -> None:
        def start() -> str:
            underlying = ["--symbol", self.session.symbol] if self.session.symbol else []
            job = start_job([*arguments, "--data", self.session.data, *underlying])
            self.session.job, self.session.selected = job.job, None
            return f"Started {job.job}. It goes on if you quit."

        self.in_background(start)

    def _poll_later(self, has_changed: bool = False) -> None:
        if has_changed:
            self.stage.runs_changed()
        self.set_timer(_POLL_SECONDS, lambda: self._background.run(self.session.poll, self._poll_later))

    def _show_data(self) -> None:
        self._data.update(shortened(Text(f"data: {self.session.data}"), _DATA_WIDTH))

    def action_show(self, number: int) -> None:
        self.stage.show(view := self._views[number - 1])
        self._tabs.update(tabs([kind.TITLE for kind in VIEWS], number), layout=False)
        self._hints.show([*view.KEYS, *_KEYS])
        self.say("")

    def action_leave(self) -> None:
        self.exit()

    def action_help(self) -> None:
        self._open(Help({self.stage.view.TITLE: self.stage.view.KEYS, "All views": _KEYS}))

    def action_new(self) -> None:
        self.ask(launch_form(self.start))

    def action_next_dataset(self) -> None:
        def switch() -> str:
            names, session = sorted({store.DEMO, *store.names()}), self.session
            if names == [session.data]:
                return "There is no other data set. Add one with `volcli data import PATH`."
            session.data = next((name for name in names if name > session.data), names[0])
            session.symbol, session.selected, session.marked = None, None, []
            self._background.to_ui(self._show_data)
            return f"Using data set {session.data}."

        self.in_background(switch)
