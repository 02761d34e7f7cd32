"""The lines above and below the view."""

from collections.abc import Iterable, Sequence

from textual.binding import Binding
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from volcli.charts.palette import BLUE
from volcli.views.text import clean


def tabs(titles: Sequence[str], shown: int) -> Content:
    return Content.assemble(
        *((f" {number} {title} ", f"bold reverse {BLUE}" * (number == shown)) for number, title in enumerate(titles, 1))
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
    _message, _is_progress = "", False

    def say(self, message: str) -> None:
        self._is_progress = False
        if message != self._message:
            self._message = message
            self.update(Content(clean(message)), layout=len(message) > self.size.width or self.size.height > 1)

    def report(self, progress: str | None) -> None:
        """None takes the progress away, and leaves a message that came after it."""
        if progress or self._is_progress:
            self.say(progress or "")
            self._is_progress = bool(progress)
