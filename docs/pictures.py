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
SIZE = (132, 41)
_RUN_OF_TEXT = re.compile(
    r'<text (class="[^"]*") x="([\d.]+)" (y="[\d.]+") textLength="([\d.]+)" ([^>]*)>([^<]*)</text>'
)


def _pinned(run: re.Match[str]) -> str:
    """Each stretch of braille gets its own place: it often comes from another font than the spaces around it."""
    look, left, top, length, clip, text = run.groups()
    if not re.search("[\u2800-\u28ff]", text := html.unescape(text)):
        return run[0]
    cell = float(length) / len(text)
    return "".join(
        f'<text {look} x="{float(left) + cell * part.start():.1f}" {top} textLength="{cell * len(part[0]):.1f}" {clip}>'
        f"{html.escape(part[0])}</text>"
        for part in re.finditer(r"\S+", text)
    )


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
