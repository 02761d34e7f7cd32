"""What every view is: some state that keys change, and a picture of it that a worker draws."""

import io
import time
from collections.abc import Callable
from typing import Any, ClassVar

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from volcli.charts.palette import ORANGE
from volcli.domain.errors import Cancelled, VolcliError
from volcli.domain.watch import Progress, Watch
from volcli.tui.session import Session
from volcli.views.parts import line, page
from volcli.views.progress import progress_line

_BYTES_A_SECOND = 36_000
"""What animation may send, so that a slow connection keeps up."""
_BYTES_FOR_A_STYLE = 42
_TICK_SECONDS = 0.1
_POLL_SECONDS = 0.5


class View(Widget, can_focus=True):
    TITLE: ClassVar[str]
    FOLLOWS_RUNS: ClassVar[bool] = False
    """Whether it is drawn again now and then, as runs go on without it."""

    def __init__(self, session: Session, say: Callable[[str], None]) -> None:
        super().__init__(id=self.TITLE.lower())
        self.session, self._say = session, say
        self.watch_job = Watch(self._on_progress)
        self._strips = [Strip.blank(0), Strip([Segment("  Working ...", Style(dim=True))])]
        self.store_may_have_changed = True
        """False while only keys have come since a view last read it, so that they need not wait for the disk."""
        self._wanted = self._drawing = self._is_busy = False
        self._rested_at = self._drawn_at = self._reported_at = 0.0

    def draw(self, width: int, height: int) -> RenderableType:
        """Runs in a worker, and may be slow."""
        raise NotImplementedError

    def advance(self) -> bool:
        """Moves an animation on by a frame, and says whether it did."""
        return False

    def redraw(self) -> None:
        """Requests made while a worker draws are answered together when it is done."""
        self._wanted = True
        if self.display and self.size.area and not self._drawing:
            self._wanted, self._drawing = False, True
            width, height = self.size
            self.run_worker(lambda: self._work(width, height), thread=True)

    def reread(self) -> None:
        self.store_may_have_changed = True
        self.redraw()

    def in_background(self, job: Callable[[], str]) -> None:
        """Runs a job off the UI thread, and shows what it returns, or why it failed."""

        def work() -> None:
            try:
                outcome = job()
            except Cancelled:
                return
            except Exception as error:
                outcome = _explained(error)
            self.to_ui(self._say, outcome)
            self.to_ui(self.reread)

        self.run_worker(work, thread=True)

    def on_mount(self) -> None:
        self.set_interval(_TICK_SECONDS, self._tick)

    def on_resize(self) -> None:
        self.redraw()

    def on_show(self) -> None:
        self.reread()

    def on_unmount(self) -> None:
        self.watch_job.cancel.set()

    def render_line(self, y: int) -> Strip:
        strip = self._strips[y] if y < len(self._strips) else Strip.blank(0)
        return strip.adjust_cell_length(self.size.width).apply_style(self.rich_style)

    def _tick(self) -> None:
        now = time.monotonic()
        if (
            self.display
            and not self._drawing
            and now >= self._rested_at
            and (self.advance() or (self.FOLLOWS_RUNS and now > self._drawn_at + _POLL_SECONDS))
        ):
            self.reread()

    def _work(self, width: int, height: int) -> None:
        colours: Any = self.app.console.color_system or "standard"
        console = Console(file=io.StringIO(), width=width, height=height, color_system=colours, force_terminal=True)
        options = console.options.update_dimensions(width, height)
        options.encoding = getattr(self.app, "terminal_encoding", "utf-8")
        try:
            lines = console.render_lines(self.draw(width, height), options)
        except Cancelled:
            return
        except Exception as error:  # Whatever went wrong, the dashboard stays up.
            lines = console.render_lines(Padding(page(line(_explained(error), ORANGE)), (1, 2)), options)
        strips = [Strip(segments, width).simplify() for segments in lines]
        changed = {y: strip for y, strip in enumerate(strips) if y >= len(self._strips) or strip != self._strips[y]}
        size = sum(len(strip.text.encode()) + _BYTES_FOR_A_STYLE * len(strip) for strip in changed.values())
        self.to_ui(self._show, strips, list(changed), size)

    def _show(self, strips: list[Strip], changed: list[int], size: int) -> None:
        self._strips, self._drawing, self._drawn_at = strips, False, time.monotonic()
        self._rested_at = self._drawn_at + size / _BYTES_A_SECOND
        if changed:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed))
        if self._is_busy:
            self._is_busy = False
            self._say("")
        if self._wanted:
            self.redraw()

    def _on_progress(self, progress: Progress) -> None:
        if time.monotonic() > self._reported_at + 0.2:
            self._is_busy, self._reported_at = self._drawing, time.monotonic()
            self.to_ui(self._say, progress_line(progress) + " ...")

    def to_ui(self, action: Callable[..., None], *arguments: object) -> None:
        if not self.watch_job.cancel.is_set():
            self.app.call_later(action, *arguments)


def _explained(error: Exception) -> str:
    return str(error) if isinstance(error, VolcliError) else f"Something went wrong: {type(error).__name__}: {error}"
