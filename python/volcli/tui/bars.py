"""The lines above and below a view."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import ActiveBinding
from textual.content import Content
from textual.screen import Screen
from textual.style import Style
from textual.widget import Widget
from textual.widgets import Footer

from volcli.charts.titles import shortened
from volcli.views.parts import line

_SHORT_TITLES = {"Correlation": "Corr."}


class TabBar(Widget):
    """The views with their keys, which can be clicked."""

    def __init__(self, titles: Sequence[str], shown: str) -> None:
        super().__init__()
        self._titles, self._shown = titles, shown
        self.auto_links = False

    def render(self) -> Content:
        labels = [f" {number} {title} " for number, title in enumerate(self._titles, 1)]
        gap = ""
        if sum(map(len, labels)) > self.size.width:
            labels = [f"{number} {_SHORT_TITLES.get(title, title)}" for number, title in enumerate(self._titles, 1)]
            gap = " "
        return Content(gap).join(self._tab(title, label) for title, label in zip(self._titles, labels, strict=True))

    def _tab(self, title: str, label: str) -> Content:
        """One label, whose key is coloured as those of the footer are."""
        if title == self._shown:
            tab = Content.styled(label, "bold reverse $text-primary")
        else:
            tab = Content(label).stylize("bold $footer-key-foreground", 0, 2)
        return tab.stylize(Style.from_meta({"@click": f"app.show({title!r})"}))


class StatusBar(Widget):
    """The progress of any work, or else what last changed in the store, beside the name of the data that is shown."""

    _texts = ("", "")

    def show(self, status: str, subject: str) -> None:
        if (status, subject) != self._texts:
            self._texts = status, subject
            self.refresh()

    def render(self) -> Text:
        status, subject = self._texts
        right = shortened(line(f" {subject}"), self.size.width // 3)
        left = shortened(line(status), room := self.size.width - right.cell_len)
        left.align("left", room)
        return left + right


class KeyBar(Footer):
    """Textual's footer, which is rebuilt only when its keys change, and not at each return to its view."""

    _shown: Sequence[ActiveBinding] = ()

    def _keys(self) -> list[ActiveBinding]:
        return [active for active in self.screen.active_bindings.values() if active.binding.show]

    def compose(self) -> ComposeResult:
        widgets = list(super().compose())
        self._shown = self._keys() if widgets else ()
        yield from widgets

    def bindings_changed(self, screen: Screen[object]) -> None:
        if screen.is_active and self._keys() != self._shown:
            super().bindings_changed(screen)
