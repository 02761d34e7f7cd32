"""The lines above and below the view."""

from collections.abc import Iterable, Sequence

from textual.binding import Binding
from textual.content import Content
from textual.timer import Timer
from textual.widget import Widget
from textual.widgets import Static

from volcli.charts.palette import BLUE
from volcli.views.text import clean

_SECONDS_TO_NOTICE, _LETTERS_A_SECOND = 3, 20


def tabs(titles: Sequence[str], shown: int) -> Content:
    return Content.assemble(
        *(
            (f" {number} {title} ", f"bold reverse {BLUE}" if number == shown else "")
            for number, title in enumerate(titles, 1)
        )
    )


class KeyHints(Widget):
    """Textual's has a widget for each key, and mounting those would hold up each switch of view."""

    _keys: Sequence[Binding] = ()

    def show(self, keys: Iterable[Binding]) -> None:
        self._keys = [key for key in keys if key.show]
        self.refresh()

    def render(self) -> Content:
        """Hints that do not fit are left out whole, but never the last two, for help and to quit."""
        hints = [
            Content.assemble((key.key_display or key.key, "bold $footer-key-foreground"), f" {key.description}")
            for key in self._keys
        ]
        while len(hints) > 2 and sum(len(hint) + 2 for hint in hints) - 2 > self.size.width:
            del hints[-3]
        return Content("  ").join(hints)


class Status(Static):
    """A message for as long as it takes to read, since it may not stay true; or else the progress of any work."""

    _message = _progress = _shown = ""
    _expiry: Timer | None = None

    def say(self, message: str) -> None:
        if self._expiry:
            self._expiry.stop()
        seconds = _SECONDS_TO_NOTICE + len(message) / _LETTERS_A_SECOND
        self._expiry = self.set_timer(seconds, self._expire) if message else None
        self._show(message, self._progress)

    def report(self, progress: str | None) -> None:
        self._show(self._message, progress or "")

    def _expire(self) -> None:
        self._show("", self._progress)

    def _show(self, message: str, progress: str) -> None:
        self._message, self._progress = message, progress
        if (words := message or progress) != self._shown:
            self._shown = words
            self.update(Content(clean(words)), layout=len(words) > self.size.width or self.size.height > 1)
