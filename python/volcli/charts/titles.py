"""The line above a chart."""

from rich.text import Text


def title_line(title: str, unit: str) -> Text:
    return Text.assemble((title, "bold"), (f"  {unit}", "dim"), no_wrap=True, overflow="crop")
