"""Forms and help, in front of the views."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar

from rich.console import Group
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from volcli.domain.errors import VolcliError
from volcli.views.parts import facts, heading, line


class Form(ModalScreen[None]):
    """Enter passes the values to `accept`, whose error, if it raises one, is shown in place."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        Binding("enter", "accept", priority=True),
        Binding("down,tab", "field(1)", priority=True),
        Binding("up,shift+tab", "field(-1)", priority=True),
    ]

    def __init__(
        self,
        title: str,
        fields: Mapping[str, tuple[str, str]],
        accept: Callable[[dict[str, str]], None],
        note: str = "",
    ) -> None:
        """Each field has its first value and a hint."""
        super().__init__()
        self._title, self._fields, self._accept, self._note = title, fields, accept, note
        self._position, self._ready = 0, asyncio.Event()

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog", can_focus=False):
            yield Static(heading(self._title))
            for name, (value, hint) in self._fields.items():
                with Horizontal(classes="field"):
                    yield Static(name, classes="label")
                    yield (box := Input(value, name=name, compact=True, select_on_focus=False))
                    yield Static(line(hint), classes="hint")
                box.cursor_blink = False
            yield Static(line(f"{self._note} Enter accepts, Esc goes back.".strip()), id="note")

    def on_mount(self) -> None:
        self.action_field(0)
        self._ready.set()

    async def typed(self, event: events.Key) -> bool:
        """Waits until the form is up, enters the key if it is a character, and says whether it was."""
        await self._ready.wait()
        self.set_focus(box := self.query(Input)[self._position])
        if event.is_printable:
            box.replace(event.character or "", *box.selection)
        return event.is_printable

    def action_field(self, by: int) -> None:
        self._position = (self._position + by) % len(self._fields)
        self.set_focus(box := self.query(Input)[self._position])
        box.select_all()

    def action_accept(self) -> None:
        try:
            self._accept({box.name or "": box.value.strip() for box in self.query(Input)})
        except VolcliError as error:
            self.query_one("#note", Static).update(line(str(error), "bold"))
        else:
            self.dismiss()


def confirmation(title: str, note: str, act: Callable[[], None]) -> Form:
    def accept(values: dict[str, str]) -> None:
        if values["sure"].lower() in ("y", "yes"):
            act()

    return Form(title, {"sure": ("", "yes or no")}, accept, note)


class Help(ModalScreen[None]):
    """Made from the bindings themselves, so that it cannot go out of date."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,question_mark", "dismiss"), Binding("q", "app.quit")]

    def __init__(self, sections: Mapping[str, Iterable[Binding]]) -> None:
        super().__init__()
        self._sections = sections

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog"):
            for title, bindings in self._sections.items():
                keys = {(key.key_display or key.key).ljust(10): key.tooltip for key in bindings if key.tooltip}
                yield Static(Group(heading(title, "keys"), facts(keys)))
            yield Static(line("Esc closes this help.", "dim"))
