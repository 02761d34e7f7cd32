"""Keys that several views share: through days, through the frames of an animation, and to stop training."""

from collections.abc import Sequence
from typing import ClassVar

from volcli.api import runs as api
from volcli.core.checks import to_date
from volcli.market.snapshot import Snapshot
from volcli.store.datasets import Dataset
from volcli.store.jobs import JobStatus
from volcli.tui.dialogs import Form, confirmation
from volcli.tui.keys import key
from volcli.tui.stored import Row
from volcli.tui.view import View
from volcli.tui.when import When
from volcli.views.smiles import taus_to_draw

_FRAMES_IN_A_REPLAY = 40


CURSOR_KEYS = [
    key("down,j", "move(1)", help="Move the cursor, as do k and j", shown="up down"),
    key("up,k", "move(-1)"),
    key("pagedown", "move(15)", help="Move by a page", shown="PgUp PgDn"),
    key("pageup", "move(-15)"),
    key("home", "move(-1000000)", help="Go to the first or the last", shown="Home End"),
    key("end", "move(1000000)"),
]
DATE_KEY = key("g", "ask_for_date", help="Go to a date")
DAY_KEYS = [
    key("right_square_bracket", "go(1, 0)", "Snapshot", "Previous or next day", "[ ]"),
    key("left_square_bracket", "go(-1, 0)"),
    key("right_curly_bracket", "go(0, 1)", help="Previous or next month-end", shown="{ }"),
    key("left_curly_bracket", "go(0, -1)"),
    DATE_KEY,
]
PLAY_KEYS = [
    key("space", "play", "Play", "Play or pause"),
    key("full_stop", "step(1)", "Step", "Step back or forward", ", ."),
    key("comma", "step(-1)"),
]
STOP_KEY = key("x", "stop", "Stop", "Stop the run or else the newest job, after asking")


class StopControls(View):
    def ask_to_stop(self, row: Row | None, jobs: Sequence[JobStatus]) -> None:
        note = "Its unfinished runs are removed."
        if row and row["status"] == "running":
            name = row["run"]
            what = f"the whole sweep that trains {name}" if row["purpose"] == "sweep" else f"run {name}"
        elif running := [job for job in jobs if job.status == "running"]:
            name = what = running[-1].job
            note = f"volcli {' '.join(running[-1].arguments)}\n{note}"
        else:
            self.host.say("This run is not training, and no job is running." if row else "No job is running.")
            return

        def stop() -> str:
            api.stop(name)
            return f"Asked {what} to stop."

        self.host.ask(confirmation(f"Stop {what}?", note, lambda: self.host.in_background(stop)))


class DayControls(View):
    def dataset(self) -> Dataset:
        """The one whose days it shows. Only a worker may ask."""
        return self.session.dataset(self.watch)

    def action_go(self, days: int, months: int) -> None:
        self.session.when = self.session.when.moved(days, months)

    def action_ask_for_date(self) -> None:
        def explain(when: When) -> str:
            found = when.among((dataset := self.dataset()).dates())
            return "" if found == when.start else f"{dataset.name} has no quotes on {when.start}. Went to {found}."

        def accept(values: dict[str, str]) -> None:
            self.session.when = when = When(to_date(values["date"])) if values["date"] else When()
            if values["date"]:
                self.host.in_background(lambda: explain(when))

        self.host.ask(Form("Go to a date", {"date": ("", "2021-06-30; empty for the latest")}, accept))


class ExpiryControls(DayControls):
    _expiry = 0
    """The expiry shown, in steps from the one that the commands draw first."""

    def tau(self, day: Snapshot) -> float:
        taus: list[float] = day.quotes["tau"].unique(maintain_order=True).to_list()
        return taus[(taus.index(taus_to_draw(day, None, 1)[0]) + self._expiry) % len(taus)]

    def action_expiry(self, by: int) -> None:
        self._expiry += by


class PlayControls(View):
    """`frame` is None for the last one, which keeps up with a run that is still training."""

    SKIPS_FRAMES: ClassVar[bool] = True
    frame: int | None = None
    playing = False
    _frames = 1

    def position(self, frames: Sequence[object]) -> int:
        self._frames = len(frames)
        return len(frames) - 1 if self.frame is None else min(self.frame, len(frames) - 1)

    def action_play(self) -> None:
        self.playing = not self.playing
        if self.playing and self.frame is None:
            self.frame = 0

    def action_step(self, by: int) -> None:
        self.playing = False
        self._move_frame(by)

    def advance(self) -> bool:
        if not self.playing:
            return False
        # The first epochs are where a network changes most, so only later ones are skipped.
        self._move_frame(1 + min((self.frame or 0) // 8, self._frames // _FRAMES_IN_A_REPLAY * 2) * self.SKIPS_FRAMES)
        self.playing = self.frame is not None
        return True

    def _move_frame(self, by: int) -> None:
        frame = max((self._frames - 1 if self.frame is None else self.frame) + by, 0)
        self.frame = frame if frame < self._frames - 1 else None
