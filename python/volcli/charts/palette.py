"""Colours that colour-blind readers can tell apart, on light and dark terminals, and what a terminal can draw."""

import os
from dataclasses import dataclass

from rich.color import Color
from rich.console import Console, ConsoleOptions
from rich.style import Style

SERIES = ("#2b8fd9", "#e08a00", "#00a878", "#cc6fa7", "#d55e00", "#56b4e9", "#a89f1f", "#8a8a8a")
"""The colours of Okabe and Ito, darkened where white would wash them out."""
BLUE, ORANGE, GREEN, PINK, *_, GREY = SERIES
AMBER, TEAL, RUST, STEEL = "#b56c00", "#008f66", "#d15400", "#1f82cc"
"""The colours of words and figures: notes and sales, gains, losses, and purchases. They need more contrast on white
than a line does."""
MARKERS = "*o+x#@%="
DIM = Style(dim=True)

SEQUENTIAL = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
"""Viridis."""
DIVERGING = ("#2166ac", "#7fb6d6", "#e8e8e8", "#f0a860", "#b35806")
RELIEF = ("#3d7be0", "#25b0cf", "#3cc489", "#c5cf3a", "#f5a623", "#ea5f3a")
"""Low to high, for a lit surface. They are about equally bright, as light and shade must show its slopes."""
_BASIC: dict[tuple[str, ...], tuple[str, ...]] = {
    SEQUENTIAL: ("blue", "blue", "cyan", "green", "yellow", "bright_yellow"),
    DIVERGING: ("blue", "cyan", "white", "yellow", "red"),
    RELIEF: ("blue", "cyan", "green", "yellow", "red"),
}
_DARKEST, _BRIGHTEST = 0.6, 1.15


@dataclass(frozen=True)
class Abilities:
    """What a terminal can draw."""

    glyphs: str
    """`braille`, `blocks` or `ascii`."""
    colours: int
    """0, 16, or 256 for that many or more."""

    @classmethod
    def of(cls, console: Console, options: ConsoleOptions) -> "Abilities":
        # The Linux console's font has blocks and no braille.
        wants_blocks = os.environ.get("TERM") == "linux" or os.environ.get("VOLCLI_GLYPHS") == "blocks"
        glyphs = "blocks" if wants_blocks else "braille"
        if options.ascii_only or wants_ascii():
            glyphs = "ascii"
        if console.no_color or console.color_system is None:
            return cls(glyphs, 0)
        return cls(glyphs, 16 if console.color_system in ("standard", "windows") else 256)


def wants_ascii() -> bool:
    """Whether the user has asked for ASCII alone."""
    return os.environ.get("VOLCLI_GLYPHS") == "ascii"


def shade(ramp: tuple[str, ...], position: float, colours: int) -> Color:
    """The colour at a position from 0 to 1. Rounding a ramp to 16 colours would scramble its order."""
    if colours == 16:
        return Color.parse(_BASIC[ramp][min(int(position * len(_BASIC[ramp])), len(_BASIC[ramp]) - 1)])
    place = position * (len(ramp) - 1)
    below = min(int(place), len(ramp) - 2)
    low, high = (Color.parse(stop).get_truecolor() for stop in ramp[below : below + 2])
    return Color.from_rgb(*(start + (end - start) * (place - below) for start, end in zip(low, high, strict=True)))


def lit(colour: Color, light: float) -> Color:
    """A colour in light from 0 to 1. One of the basic eight has only its bright twin."""
    if colour.number is not None:
        return Color.from_ansi(colour.number + 8) if light > 0.5 else colour
    strength = _DARKEST + light * (_BRIGHTEST - _DARKEST)
    return Color.from_rgb(*(min(strength * part, 255) for part in colour.get_truecolor()))


def filled(colour: Color) -> Style:
    """A background, with text that can be read on it."""
    red, green, blue = colour.get_truecolor()
    return Style(bgcolor=colour, color="#000000" if 0.3 * red + 0.59 * green + 0.11 * blue > 110 else "#ffffff")
