"""Makes the README's pictures from the simulated demo, in a temporary store: `python docs/pictures.py`."""

import asyncio
import html
import os
import re
import tempfile
from pathlib import Path

import volcli
from volcli.tui.app import Dashboard
from volcli.tui.when import When

IMAGES = Path(__file__).parent / "images"
SIZE = (132, 38)
PICTURES = {"surface": (3, "epoch"), "screen": (5, "Cheap")}
"""Each one's view, and a word that shows once it is drawn."""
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


async def picture(view: int, word: str, when: When) -> str:
    dashboard = Dashboard("demo", view)
    dashboard.session.when = when
    async with dashboard.run_test(size=SIZE) as pilot:
        for _ in range(300):
            await pilot.pause(0.2)
            if word in (svg := dashboard.export_screenshot(title="volcli tui", simplify=True)):
                return _RUN_OF_TEXT.sub(_pinned, svg)
    raise SystemExit(f"View {view} never showed {word!r}.")


def main() -> None:
    os.environ.pop("NO_COLOR", None)
    os.environ.pop("VOLCLI_GLYPHS", None)
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as store:
        os.environ.update(VOLCLI_HOME=store, COLORTERM="truecolor", TERM="xterm-256color")
        volcli.train(volcli.TrainSpec(), data="demo")
        # The latest day that has both a cheap and a rich option.
        days = volcli.quotes("demo").table["date"].unique().sort(descending=True)[:20]
        day = max(days, key=lambda day: volcli.screen(day, data="demo").picks["side"].n_unique())
        for name, (view, word) in PICTURES.items():
            (IMAGES / f"{name}.svg").write_text(asyncio.run(picture(view, word, When(day))), encoding="utf-8")


if __name__ == "__main__":
    main()
