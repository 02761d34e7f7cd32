"""Forms and help, in front of the view. They are not Textual's screens, which take over 100 ms to open."""

from collections.abc import Callable, Iterable, Mapping

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.text import Text
from textual.binding import Binding

from volcli.charts.palette import BLUE, ORANGE
from volcli.charts.titles import OneLine
from volcli.core.errors import UsageError, VolcliError
from volcli.tui.field import Field
from volcli.views.parts import heading, line
from volcli.views.text import for_the_terminal

_LABEL_WIDTH, _FIELD_WIDTH = 10, 26


class Dialog:
    is_open = True

    def draw(self) -> RenderableType:
        raise NotImplementedError

    def press(self, key: str) -> None:
        raise NotImplementedError

    def insert(self, text: str) -> None:
        """What was typed or pasted."""


class Form(Dialog):
    """Enter passes the values to `accept`, whose error, if it raises one, is shown in place."""

    def __init__(
        self,
        title: str,
        fields: Mapping[str, tuple[str, str]],
        accept: Callable[[dict[str, str]], None],
        note: str = "",
    ) -> None:
        """Each field has its first value and a hint."""
        self._title, self._accept, self._note = title, accept, line(note)
        self._fields = {name: Field(value) for name, (value, _) in fields.items()}
        self._hints = {name: hint for name, (_, hint) in fields.items()}
        self._enter(0)

    def draw(self) -> RenderableType:
        rows = (
            Text.assemble(
                name.ljust(_LABEL_WIDTH),
                field.draw(_FIELD_WIDTH, field is self._field),
                (f" {self._hints[name]}", "dim"),
            )
            for name, field in self._fields.items()
        )
        note = [Text(), self._note] if self._note else []
        return _box([heading(self._title), *map(OneLine, rows), *note], "Enter accepts, Esc goes back")

    def press(self, key: str) -> None:
        if key == "escape":
            self.is_open = False
        elif key == "enter":
            self._submit()
        elif key in ("down", "tab", "up", "shift+tab"):
            self._enter(self._position + (1 if key in ("down", "tab") else -1))
        else:
            self._field.press(key)

    def insert(self, text: str) -> None:
        self._field.insert("".join(filter(str.isprintable, text)))

    def _enter(self, position: int) -> None:
        self._position = position % len(self._fields)
        self._field = list(self._fields.values())[self._position]
        self._field.select()

    def _submit(self) -> None:
        try:
            self._accept({name: field.text.strip() for name, field in self._fields.items()})
        except VolcliError as error:
            self._note = line(for_the_terminal(str(error)), f"bold {ORANGE}")
        else:
            self.is_open = False


def confirmation(title: str, note: str, act: Callable[[], None]) -> Form:
    def accept(values: dict[str, str]) -> None:
        if (answer := values["answer"].lower()) in ("y", "yes"):
            act()
        elif answer not in ("n", "no"):
            raise UsageError("It needs an answer.", "Type yes or no, then Enter.")

    return Form(title, {"answer": ("", "yes or no")}, accept, note)


class Help(Dialog):
    """Made from the bindings themselves, so that it cannot go out of date."""

    def __init__(self, sections: Mapping[str, Iterable[Binding]]) -> None:
        self._first = 0
        self._lines: list[Text] = []
        for title, keys in sections.items():
            self._lines.append(heading(title, "keys"))
            self._lines += (
                Text.assemble((f"{key.key_display or key.key:12}", "dim"), key.tooltip) for key in keys if key.tooltip
            )

    def draw(self) -> RenderableType:
        return _box(self._lines[self._first :], "Esc closes this help")

    def press(self, key: str) -> None:
        self.is_open = key not in ("escape", "question_mark")
        self._first = min(max(self._first + (key == "down") - (key == "up"), 0), len(self._lines) - 1)


def _box(lines: Iterable[RenderableType], keys: str) -> Panel:
    return Panel(Group(*lines), subtitle=Text(keys), subtitle_align="right", border_style=BLUE)
