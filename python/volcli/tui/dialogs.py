"""Forms, questions and help, in front of the view."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import ClassVar

from rich.console import Group, RenderableType
from rich.table import Column as TableColumn
from rich.table import Table
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalGroup, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button, Input, Label, Static

from volcli.core.errors import VolcliError
from volcli.tui.keys import key
from volcli.views.parts import heading, line, page
from volcli.views.text import clean, for_the_terminal

_KEY_WIDTH = 12


class Dialog(ModalScreen[None]):
    """A titled box, which Esc closes."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("escape", "close"),
        key("tab", "app.focus_next"),
        key("shift+tab", "app.focus_previous"),
    ]

    def __init__(self, title: str) -> None:
        super().__init__()
        self._heading = title

    def framed(self, box: Widget, keys: str) -> Widget:
        """The box, with the title and a word about the keys on its border."""
        box.border_title, box.border_subtitle = Content(clean(self._heading)), keys
        return box.add_class("box")

    def action_close(self) -> None:
        self.dismiss()


class Field(Input):
    """An input whose editing keys keep their place among the letters of a burst, and whose cursor does not blink."""

    BINDINGS: ClassVar[list[BindingType]] = [
        replace(binding, priority=True) for binding in Binding.make_bindings(Input.BINDINGS)
    ]

    def on_mount(self) -> None:
        self.cursor_blink = False


class Form(Dialog):
    """Some fields. Enter passes their values to `accept`, whose error, if it raises one, is shown in place."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "accept"),
        key("down", "app.focus_next"),
        key("up", "app.focus_previous"),
    ]

    def __init__(
        self,
        title: str,
        fields: Mapping[str, tuple[str, str]],
        accept: Callable[[dict[str, str]], None],
        note: str = "",
    ) -> None:
        """Each field has its first value and a hint."""
        super().__init__(title)
        self._fields, self._accept = fields, accept
        self._note = Label(Content(clean(note)), classes="note")
        self._note.display = bool(note)

    def compose(self) -> ComposeResult:
        with self.framed(VerticalGroup(), "Enter accepts, Esc goes back"):
            for name, (value, hint) in self._fields.items():
                with HorizontalGroup():
                    yield Label(name, classes="name")
                    yield Field(value, id=name, compact=True)
                    yield Label(Content(hint), classes="hint")
            yield self._note

    def action_accept(self) -> None:
        try:
            self._accept({name: self.get_widget_by_id(name, Field).value.strip() for name in self._fields})
        except VolcliError as error:
            self._note.update(Content(for_the_terminal(str(error))))
            self._note.add_class("error").display = True
        else:
            self.dismiss()


class Confirmation(Dialog):
    """A question before something that cannot be undone. No single key agrees, as it may be meant for the view."""

    AUTO_FOCUS = "#no"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("y,left", "point('yes')"),
        key("n,right", "point('no')"),
        key("enter", "answer"),
    ]

    def __init__(self, question: str, note: str, act: Callable[[], None]) -> None:
        super().__init__(question)
        self._note, self._act = note, act

    def compose(self) -> ComposeResult:
        with self.framed(VerticalGroup(), "y then Enter agrees, Esc goes back"):
            yield Label(Content(clean(self._note)))
            with HorizontalGroup(classes="buttons"):
                yield Button("Yes", id="yes", compact=True)
                yield Button("No", id="no", compact=True)

    def action_point(self, button: str) -> None:
        self.set_focus(self.get_widget_by_id(button))

    def action_answer(self) -> None:
        self._close(self.focused)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self._close(event.button)

    def _close(self, button: Widget | None) -> None:
        self.dismiss()
        if button and button.id == "yes":
            self._act()


class Reader(Dialog):
    """A text that may be too long for the screen, and scrolls."""

    BINDINGS: ClassVar[list[BindingType]] = [key("question_mark,i", "close"), key("q", "app.quit")]

    def __init__(self, title: str, text: RenderableType) -> None:
        super().__init__(title)
        self._text = text

    def compose(self) -> ComposeResult:
        with self.framed(VerticalScroll(), "Arrows scroll, Esc closes"):
            yield Static(self._text)


def help_on(sections: Mapping[str, Iterable[Binding]]) -> Reader:
    """The help, which is made from the bindings themselves, so that it cannot go out of date."""
    blocks = []
    for title, bindings in sections.items():
        described = {binding.action: binding for binding in reversed(list(bindings)) if binding.tooltip}
        grid = Table.grid(TableColumn(style="bold", width=_KEY_WIDTH), TableColumn())
        for binding in reversed(described.values()):
            grid.add_row(line(binding.key_display or binding.key), line(binding.tooltip))
        blocks.append(Group(heading(title, "keys"), grid))
    return Reader("Help", page(*blocks))
