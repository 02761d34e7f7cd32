"""The line above a chart, and other text that gets only one line."""

from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text


def shortened(text: Text, width: int) -> Text:
    """The text, cut to a width with three full stops. Rich's own ellipsis is not ASCII."""
    if text.cell_len <= width:
        return text
    (start := text.copy()).truncate(max(width - 3, 0), overflow="crop")
    return start + "..."[:width]


@dataclass(frozen=True)
class OneLine:
    """Text that is cut short and never wrapped."""

    text: Text

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield shortened(self.text, options.max_width)


def title_line(title: str, unit: str, width: int) -> OneLine:
    """A chart's title and its unit, whose later clauses give way where there is no room."""
    while len(title) + 2 + len(unit) > width and ", " in unit:
        unit = unit.rpartition(", ")[0]
    return OneLine(Text.assemble((title, "bold"), (f"  {unit}", "dim")))
