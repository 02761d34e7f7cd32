"""A line of text that is being edited."""

from dataclasses import dataclass

from rich.text import Text


@dataclass
class Field:
    text: str
    cursor: int = 0
    is_selected: bool = False
    """Whether typing replaces all of it."""

    def select(self) -> None:
        self.cursor, self.is_selected = len(self.text), True

    def insert(self, text: str) -> None:
        self._replace(self.cursor, self.cursor, text)

    def press(self, key: str) -> None:
        at, end = self.cursor, len(self.text)
        word = self.text[:at].rstrip().rfind(" ") + 1
        moves = {"left": max(at - 1, 0), "right": min(at + 1, end), "home": 0, "ctrl+a": 0, "end": end, "ctrl+e": end}
        cuts = {
            "backspace": (max(at - 1, 0), at),
            "delete": (at, at + 1),
            "ctrl+w": (word, at),
            "ctrl+u": (0, at),
            "ctrl+k": (at, end),
        }
        if key in moves:
            self.cursor, self.is_selected = moves[key], False
        elif key in cuts:
            self._replace(*cuts[key], "")

    def draw(self, width: int, has_cursor: bool) -> Text:
        first = max(self.cursor + 1 - width, 0) * has_cursor
        drawn = Text(self.text[first : first + width].ljust(width), "underline", no_wrap=True, overflow="crop")
        if has_cursor:
            drawn.stylize("reverse", 0 if self.is_selected else self.cursor - first, self.cursor - first + 1)
        return drawn

    def _replace(self, start: int, end: int, text: str) -> None:
        start, end = (0, len(self.text)) if self.is_selected else (start, end)
        self.text = self.text[:start] + text + self.text[end:]
        self.cursor, self.is_selected = start + len(text), False
