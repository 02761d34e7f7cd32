"""Driving the dashboard through Textual's pilot. It waits for the dashboard's workers, and never for a time."""

import asyncio
import inspect
from pathlib import Path

from textual import events
from textual.keys import key_to_character

from volcli.tui.app import Dashboard

_PATIENCE = 120


class Watched(Dashboard):
    """The dashboard, which also tells a test when it has painted."""

    CSS_PATH = Path(inspect.getfile(Dashboard)).with_name("style.tcss")

    def __init__(self, **options):
        super().__init__(**options)
        self.painted = asyncio.Event()

    def post_display_hook(self):
        self.painted.set()


class Driver:
    def __init__(self, pilot):
        self.pilot, self.dashboard = pilot, pilot.app

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.dashboard.screen._compositor.render_strips())

    def burst(self, keys):
        """Keys that arrive together, as over a slow connection."""
        for key in keys.split():
            self.dashboard.post_message(events.Key(key, key_to_character(key)))

    async def settled(self):
        """Waits until every key so far has been answered on the screen."""
        while True:
            self.dashboard.call_later((taken := asyncio.Event()).set)
            await taken.wait()
            screen = self.dashboard.screen
            await self.pilot._wait_for_screen()
            screen._on_timer_update()
            if self.dashboard.view.is_settled or screen is not self.dashboard.view:
                return self.text
            await asyncio.gather(*(worker.wait() for worker in self.dashboard.workers if worker.group == "draw"))

    async def until(self, test, wanted="what was expected"):
        """The screen's text, once it passes the test."""
        try:
            async with asyncio.timeout(_PATIENCE):
                while True:
                    self.dashboard.painted.clear()
                    text = await self.settled()
                    assert "Something went wrong" not in text, text
                    if test(text):
                        return text
                    await self.dashboard.painted.wait()
        except TimeoutError:
            raise AssertionError(f"no {wanted} in\n{self.text}") from None

    async def shows(self, *words, after=""):
        """Presses the keys one by one, and waits until the screen has all the words."""
        for key in after.split():
            self.burst(key)
            await self.settled()
        return await self.until(lambda text: all(word in text for word in words), words)

    async def types(self, text):
        self.dashboard.post_message(events.Paste(text))
        await self.settled()

    async def clicks(self, words):
        """Clicks on the first place where the screen has the words."""
        y, row = next((y, row) for y, row in enumerate(self.text.splitlines()) if words in row)
        await self.pilot.click(offset=(row.index(words), y))


def drive(script, size=(80, 24), **options):
    async def run():
        async with Watched(**options).run_test(size=size, notifications=True) as pilot:
            await (driver := Driver(pilot)).settled()
            await script(driver)

    asyncio.run(run())
