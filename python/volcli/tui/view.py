"""What every view is: some state that keys change, and a picture of it that a worker draws."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Protocol

from rich.console import RenderableType
from textual.binding import Binding

from volcli.core.watch import Watch
from volcli.tui.dialogs import Form
from volcli.tui.session import Session


class Host(Protocol):
    """What a view may ask of the dashboard. A worker may call only `in_background`."""

    session: Session
    work_watch: Watch
    """The watch on what its workers do. Textual has taken the name `watch`."""

    def say(self, message: str) -> None: ...

    def ask(self, form: Form) -> None: ...

    def in_background(self, job: Callable[[], str]) -> None: ...

    def start(self, arguments: Sequence[str]) -> None: ...

    def action_show(self, number: int) -> None: ...


class View:
    """One of the dashboard's pages. It is no widget, as Textual would lay out the whole screen again to show it."""

    TITLE: ClassVar[str]
    KEYS: ClassVar[Sequence[Binding]]
    FOLLOWS_RUNS: ClassVar[bool] = False
    """Whether it is drawn again when the store's runs or jobs change."""

    def __init__(self, host: Host) -> None:
        self.host, self.session, self.watch = host, host.session, host.work_watch

    def draw(self, width: int, height: int) -> RenderableType:
        """Runs in a worker, and may be slow."""
        raise NotImplementedError

    def advance(self) -> bool:
        """Moves an animation on by a frame, and says whether it did."""
        return False
