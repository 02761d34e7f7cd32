"""The dashboard: nine views, each a mode with its own stack of screens, and the keys that all of them share."""

import asyncio
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual import events
from textual.app import App
from textual.binding import Binding, BindingType
from textual.driver import Driver
from textual.screen import Screen

from volcli.api.data import dataset_name
from volcli.api.runs import start_job
from volcli.charts.palette import wants_ascii
from volcli.store import catalogue as store
from volcli.tui.background import Background, attempt
from volcli.tui.controls import InnerPage
from volcli.tui.dialogs import Field, Form, Reader, help_on
from volcli.tui.keys import key
from volcli.tui.launching import launch_form
from volcli.tui.palette import Commands, Underlyings
from volcli.tui.session import Session
from volcli.tui.view import View
from volcli.tui.views.book import BookView
from volcli.tui.views.correlation import CorrelationView
from volcli.tui.views.errors import ErrorsView
from volcli.tui.views.market import MarketView
from volcli.tui.views.models import ModelsView
from volcli.tui.views.runs import RunsView
from volcli.tui.views.screen import ScreenView
from volcli.tui.views.surface import SurfaceView
from volcli.tui.views.trades import BacktestView, SpreadView
from volcli.tui.views.training import TrainingView
from volcli.tui.views.underlying import UnderlyingView
from volcli.tui.wire import Wire
from volcli.views.parts import line, notes, page
from volcli.views.text import clean

_VIEWS: dict[str, type[View]] = {
    "Runs": RunsView,
    "Training": TrainingView,
    "Surface": SurfaceView,
    "Errors": ErrorsView,
    "Screen": ScreenView,
    "Correlation": CorrelationView,
    "Models": ModelsView,
    "Market": MarketView,
    "Book": BookView,
}
_POLL_SECONDS = 0.5
_THREADS = 32
_SECONDS_TO_NOTICE, _LETTERS_A_SECOND = 3, 20


class Dashboard(App[None], inherit_bindings=False):
    """The application, for a data set and perhaps one of its underlyings.

    It opens on the `view` with that title, or else on the `book`, the watch list of several underlyings, or the runs.
    """

    CSS_PATH = "style.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (100, "wide")]  # noqa: RUF012
    COMMANDS = {Commands, Underlyings}  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        key("1", "show('Runs')", help="Switch view. 8 again goes back to the watch list", shown="1 to 9"),
        *(key(str(number), f"show({title!r})") for number, title in enumerate(_VIEWS, 1) if number > 1),
        key("u", "ask_for_symbol", help="Choose the underlying, or all"),
        key("d", "next_dataset", help="Use the next data set"),
        key("p", "spread", help="Price a spread"),
        key("B", "backtest", help="Backtest a rule on history"),
        key("n", "new", help="Start a run or a sweep"),
        key("i", "notes", help="Show the notes on this result"),
        key("t", "toggle_dark", help="Switch between light and dark"),
        key("ctrl+p,colon", "command_palette", "Find", "Find a view, an action or an underlying", ":"),
        key("question_mark", "help", "Help", shown="?"),
        key("q", "quit", "Quit", "Quit, as does Ctrl-C. Jobs go on"),
        key("ctrl+c,ctrl+q", "leave"),
    ]
    titles = tuple(_VIEWS)

    def __init__(
        self,
        data: str | None = None,
        view: str | None = None,
        job: str | None = None,
        symbol: str | None = None,
        book: str | None = None,
    ) -> None:
        self.session, self.book = Session(dataset_name(data), symbol, job), book
        self.wire = Wire()
        self.DEFAULT_MODE = view or self._first_view()  # type: ignore[misc]
        # Left to itself, Textual answers NO_COLOR with greys on its own background.
        super().__init__(ansi_color="NO_COLOR" in os.environ)
        # The charts' colours are chosen for white, and Textual's light grey would dull them.
        self.register_theme(replace(self.available_themes["textual-light"], background="#ffffff", surface="#f0f0f0"))
        self.animation_level = "none"
        self.set_class(wants_ascii(), "ascii", update=False)
        self.background = Background(self, self._show_progress)
        self._progress = ""
        self._awaits_import = data is None and self.session.data == store.DEMO
        """Whether the demo is shown only for want of other data."""
        for title, kind in _VIEWS.items():
            self.add_mode(title, partial(kind, self))

    def get_driver_class(self) -> type[Driver]:
        """The platform's driver, with its output sent through the wire."""
        wire = self.wire

        class Frugal(super().get_driver_class()):  # type: ignore[misc]
            def write(self, data: str) -> None:
                super().write(wire.send(data))

        return Frugal

    def _first_view(self) -> str:
        if self.book:
            return "Book"
        return "Market" if self.session.has_several() else "Runs"

    @property
    def view(self) -> View:
        """The view in front, or the one behind a dialog."""
        return next(screen for screen in reversed(self.screen_stack) if isinstance(screen, View))

    def on_load(self) -> None:
        # The loop's own pool has a few threads, which long jobs could take from drawing and from following the store.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))

    def on_mount(self) -> None:
        self._poll()

    def on_unmount(self) -> None:
        self.background.watch.cancel.set()

    async def on_event(self, event: events.Event) -> None:
        """Lets a field take in each letter before the next key is looked at, which may be Enter in the same burst."""
        is_typed = isinstance(event, events.Key | events.Paste) and not event.is_forwarded
        await super().on_event(event)
        if is_typed and isinstance(field := self.focused, Field) and field.call_later((taken := asyncio.Event()).set):
            await taken.wait()

    def delay_update(self, delay: float = 0.005) -> None:
        """Holds repaints back while the view is switched. Textual's own 50 ms would be felt at every such key."""
        super().delay_update(delay)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Keeps the views' keys from acting behind a dialog."""
        if action in ("leave", "focus_next", "focus_previous"):
            return True
        return isinstance(self.screen, View) or (action == "quit" and isinstance(self.screen, Reader))

    async def open(self, screen: Screen[None]) -> None:
        """Puts a dialog or a page in front, and returns once that takes keys."""
        await self.push_screen(screen)

    def say(self, message: str) -> None:
        """Shows a message for as long as it takes to read, since it may not stay true."""
        self.clear_notifications()
        self.notify(clean(message), timeout=_SECONDS_TO_NOTICE + len(message) / _LETTERS_A_SECOND, markup=False)

    def in_background(self, job: Callable[[], str]) -> None:
        """Runs a job off the UI thread, says what it returns or why it failed, and draws the view again."""

        def work() -> str:
            outcome = attempt(job)
            self.session.poll()
            return outcome.result or outcome.problem

        def show(words: str) -> None:
            if words:
                self.say(words)
            self.view.redraw()

        self.background.to_ui(self.background.run, work, show)

    def start(self, arguments: Sequence[str]) -> None:
        """Starts a command on the chosen data, as a job that outlives the dashboard."""

        def start() -> str:
            underlying = ["--symbol", self.session.symbol] if self.session.symbol else []
            job = start_job([*arguments, "--data", self.session.data, *underlying])
            self.session.job, self.session.selected = job.job, None
            return f"Started {job.job}. It goes on if you quit."

        self.in_background(start)

    def show_status(self) -> None:
        stored = self.session.stored_data
        news = stored.news if stored and stored.holdings.version.dataset == self.session.data else ""
        self.view.status.show(self._progress or news, f"data: {self.session.subject}")

    def _show_progress(self, progress: str) -> None:
        self._progress = progress
        self.show_status()

    def _poll(self) -> None:
        self.background.run(self.session.poll, self._follow)

    def _follow(self, changes: tuple[bool, bool]) -> None:
        runs_differ, data_differs = changes
        if self._awaits_import and (stored := self.session.stored_data) and stored.imports:
            self.use_dataset(next(iter(stored.imports)))
        elif runs_differ or data_differs:
            self.view.store_changed(only_runs=not data_differs)
            self.show_status()
        self.set_timer(_POLL_SECONDS, self._poll)

    def use_dataset(self, name: str) -> None:
        self._awaits_import = False
        self.session.use(name)
        self.say(f"Using data set {name}.")
        self.view.redraw()

    async def show_underlying(self, symbol: str) -> None:
        """Opens an underlying's page, over the watch list."""
        await self.switch_mode("Market")
        await self._close_pages()
        await self.open(UnderlyingView(self, symbol))

    async def _close_pages(self) -> None:
        while isinstance(inner := self.screen, InnerPage):
            inner.action_back()

    async def action_show(self, title: str) -> None:
        if title == self.current_mode:
            await self._close_pages()
            self.view.redraw()
        else:
            await self.switch_mode(title)

    def action_leave(self) -> None:
        self.exit()

    async def action_help(self) -> None:
        view = self.view
        own = [*view.BINDINGS, *(view.table.BINDINGS if view.table.display else ())]
        sections = {view.TITLE or "": own, "All views": self.BINDINGS}
        await self.open(help_on({title: Binding.make_bindings(keys) for title, keys in sections.items()}))

    async def action_notes(self) -> None:
        blocks = [notes([note], "") for note in self.view.notes]
        await self.open(Reader("Notes", page(*blocks) if blocks else line("There are no notes on this result.")))

    async def action_new(self) -> None:
        await self.open(launch_form(self.start))

    async def action_spread(self) -> None:
        await self.open(SpreadView.form(self))

    async def action_backtest(self) -> None:
        await self.open(BacktestView.form(self))

    async def action_ask_for_symbol(self) -> None:
        def find(typed: str) -> str:
            self.background.to_ui(self._choose, self.session.find(typed, self.background.watch))
            return ""

        fields = {"symbol": (self.session.symbol or "", "empty for all")}
        await self.open(Form("Underlying", fields, lambda values: self.in_background(lambda: find(values["symbol"]))))

    async def _choose(self, symbol: str | None) -> None:
        await self._close_pages()
        if symbol and self.current_mode == "Market":
            await self.open(UnderlyingView(self, symbol))
        else:
            self.session.symbol = symbol

    def action_next_dataset(self) -> None:
        names, current = sorted({store.DEMO, *store.names()}), self.session.data
        if names == [current]:
            self.say("There is no other data set. Add one with `volcli data import PATH`.")
        else:
            self.use_dataset(next((name for name in names if name > current), names[0]))
