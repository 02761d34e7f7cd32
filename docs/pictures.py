"""Makes the README's pictures from the simulated demos, in a temporary store: `python docs/pictures.py`."""

import asyncio
import datetime as dt
import html
import os
import re
import tempfile
from pathlib import Path

import volcli
from volcli.tui.app import Dashboard
from volcli.tui.when import When

IMAGES = Path(__file__).parent / "images"
SIZE = (132, 44)
_RUN_OF_TEXT = re.compile(r'<text (class="[^"]*") x="([\d.]+)" y="([\d.]+)" textLength="([\d.]+)" [^>]*>([^<]+)</text>')
_ABOVE_THE_BASELINE, _LINE = 18.5, 24.4
_BRAILLE_DOTS = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3))
_BLOCKS = {"\u2580": (0, 0.5), "\u2584": (0.5, 0.5), "\u2588": (0, 1)}
"""The top and the height of each, as shares of a line."""


def _pinned(run: re.Match[str]) -> str:
    """A run of text with each word in its own place, and with dots and blocks as shapes.

    Viewers differ in their fonts and in what they make of spaces, and would tear a chart apart.
    """
    look, left, baseline, length, text = run[1], float(run[2]), float(run[3]), float(run[4]), html.unescape(run[5])
    cell, top = length / len(text), baseline - _ABOVE_THE_BASELINE
    words, shapes = [], []
    for part in re.finditer(r"[\u2580\u2584\u2588\u2800-\u28ff]|[^\s\u2580\u2584\u2588\u2800-\u28ff]+", text):
        x, word = left + cell * part.start(), part[0]
        if word in _BLOCKS:
            start, height = _BLOCKS[word]
            shapes.append(f"M{x:.1f} {top + start * _LINE:.1f}h{cell:.1f}v{height * _LINE + 0.3:.1f}h-{cell:.1f}z")
        elif "\u2800" <= word[0] <= "\u28ff":
            for across, down in (dot for bit, dot in enumerate(_BRAILLE_DOTS) if ord(word) >> bit & 1):
                shapes.append(f"M{x + 1 + across * cell / 2:.0f} {top + 1 + down * _LINE / 4:.0f}h4v4h-4z")
        else:
            place = f'x="{x:.1f}" y="{baseline}" textLength="{cell * len(word):.1f}"'
            words.append(f"<text {look} {place}>{html.escape(word)}</text>")
    return "".join([*words, f'<path {look} shape-rendering="crispEdges" d="{"".join(shapes)}"/>'] if shapes else words)


async def picture(data: str, view: str, when: When) -> str:
    """A view as SVG, once it is drawn."""
    dashboard = Dashboard(data, view)
    dashboard.session.when = when
    async with dashboard.run_test(size=SIZE) as pilot:
        while not dashboard.view.is_settled:
            await pilot.pause(0.1)
        await pilot.pause(0.5)
        return _RUN_OF_TEXT.sub(_pinned, dashboard.export_screenshot(title="volcli tui", simplify=True))


def main() -> None:
    os.environ.pop("NO_COLOR", None)
    os.environ.pop("VOLCLI_GLYPHS", None)
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as store:
        os.environ.update(VOLCLI_HOME=store, COLORTERM="truecolor", TERM="xterm-256color")
        volcli.train(volcli.TrainSpec(), data="demo")
        day = When(dt.date(2021, 6, 30))
        pictures = {
            "surface": ("demo", "Surface", day),
            "screen": ("demo", "Screen", day),
            "market": ("demo-stocks", "Market", When()),
        }
        for name, shown in pictures.items():
            (IMAGES / f"{name}.svg").write_text(asyncio.run(picture(*shown)), encoding="utf-8")


if __name__ == "__main__":
    main()
