"""The dashboard: a row of tabs, one view at a time, a status line and a footer."""

import sys
from collections.abc import Callable, Sequence
from typing import ClassVar

from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Static

from volcli.api.runs import start_job
from volcli.charts.palette import wants_ascii
from volcli.data import dataset as store
from volcli.tui.background import Background, attempt
from volcli.tui.bars import Status, key_hints, tabs
from volcli.tui.controls import key
from volcli.tui.dialogs import Form, Help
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
    key("q", "quit", "Quit", "Quit, as does Ctrl-C. Jobs go on"),
]
_POLL_SECONDS = 0.4


class Dashboard(App[None]):
    ENABLE_COMMAND_PALETTE = False
    CSS_PATH = "style.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [*_KEYS, Binding("ctrl+c", "quit", priority=True)]

    def __init__(self, data: str | None = None, view: int = 1, job: str | None = None) -> None:
        super().__init__()
        self.animation_level = "none"
        self.session = Session((data or store.last_imported()).lower(), job)
        self._encoding = "ascii" if wants_ascii() else (getattr(sys.__stdout__, "encoding", None) or "utf-8").lower()
        self._tabs, self._data, self._hints = (Static(id=name, markup=False) for name in ("tabs", "data", "hints"))
        self._status = Status()
        self._background = Background(self, self._status.report)
        self.watch_jobs = self._background.watch
        self._views = [kind(self) for kind in VIEWS]
        self.stage = Stage(self._views[view - 1], self._background, self._encoding)

    def compose(self) -> ComposeResult:
        yield from (self._tabs, self.stage, Horizontal(self._status, self._data, id="bar"))
        yield Horizontal(self._hints, Static(key_hints(_KEYS), id="always"), id="footer")

    def on_mount(self) -> None:
        self.set_class(not self._encoding.startswith("utf"), "ascii")
        self.action_show(self._views.index(self.stage.view) + 1)
        self._show_data()
        self._poll_later()

    def on_unmount(self) -> None:
        self.watch_jobs.cancel.set()

    async def on_event(self, event: events.Event) -> None:
        """Each key takes effect before the next is looked at.

        Textual would queue it for the widget that has the focus now, which in a burst of keys is the wrong one.
        """
        if not isinstance(event, events.Key) or event.is_forwarded or event.key == "ctrl+c":
            await super().on_event(event)
            return
        self.app_focus = True
        if isinstance(self.screen, Form) and await self.screen.typed(event):
            return
        if len(self.screen_stack) == 1 and self.stage.view.press(event.key):
            self.stage.redraw()
        elif active := self.active_bindings.get(event.key):
            await self.run_action(active.binding.action, active.node)

    def say(self, message: str) -> None:
        self._status.say(message)

    def ask(self, form: Form) -> None:
        self.push_screen(form, lambda _: self.stage.redraw())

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
            job = start_job([*arguments, "--data", self.session.data])
            self.session.job, self.session.selected = job.job, None
            return f"Started {job.job}. It goes on if you quit."

        self.in_background(start)

    def _poll_later(self, has_changed: bool = False) -> None:
        if has_changed:
            self.stage.runs_changed()
        self.set_timer(_POLL_SECONDS, lambda: self._background.run(self.session.poll, self._poll_later))

    def _show_data(self) -> None:
        self._data.update(f"data: {self.session.data}")

    def action_show(self, number: int) -> None:
        self.stage.show(view := self._views[number - 1])
        self._tabs.update(tabs([kind.TITLE for kind in VIEWS], number), layout=False)
        self._hints.update(key_hints(view.KEYS), layout=False)
        self.say("")

    def action_help(self) -> None:
        self.push_screen(Help({self.stage.view.TITLE: self.stage.view.KEYS, "All views": _KEYS}))

    def action_new(self) -> None:
        self.ask(launch_form(self.start))

    def action_next_dataset(self) -> None:
        def switch() -> str:
            names, session = sorted({store.DEMO, *store.names()}), self.session
            if names == [session.data]:
                return "There is no other data set. Add one with `volcli data import PATH`."
            session.data = next((name for name in names if name > session.data), names[0])
            session.selected, session.marked = None, []
            self._background.to_ui(self._show_data)
            return f"Using data set {session.data}."

        self.in_background(switch)
