"""The lines above and below the view."""

from collections.abc import Iterable, Sequence

from textual.binding import Binding
from textual.content import Content
from textual.widgets import Static

from volcli.charts.palette import BLUE
from volcli.views.text import clean


def tabs(titles: Sequence[str], shown: int) -> Content:
    return Content.assemble(
        *((f" {number} {title} ", f"bold reverse {BLUE}" * (number == shown)) for number, title in enumerate(titles, 1))
    )


def key_hints(bindings: Iterable[Binding]) -> Content:
    """Textual's footer has a widget for each key, and mounting those would hold up each switch of view."""
    return Content("  ").join(
        Content.assemble((binding.key_display or binding.key, "bold $footer-key-foreground"), f" {binding.description}")
        for binding in bindings
        if binding.show
    )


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
