"""What several views do with the keys that they share: move through days, smiles and frames, and stop training."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from volcli.api import runs as api
from volcli.core.checks import to_date
from volcli.market.snapshot import Snapshot
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset
from volcli.store.jobs import JobStatus
from volcli.tui.dialogs import Confirmation, Form
from volcli.tui.following import RunRow
from volcli.tui.view import View
from volcli.tui.when import When
from volcli.views.smiles import TRADED, taus_to_draw

if TYPE_CHECKING:
    from volcli.tui.app import Dashboard

_FRAMES_IN_A_REPLAY = 40
_ZOOM_STEP, _MOST_ZOOM = 2**0.5, 8


class StopControls(View):
    """A view from which training can be stopped."""

    async def ask_to_stop(self, row: RunRow | None, jobs: Sequence[JobStatus]) -> None:
        note = "Its unfinished runs are removed."
        if row and row["status"] == "running":
            name = row["run"]
            what = f"the whole sweep that trains {name}" if row["purpose"] == "sweep" else f"run {name}"
        elif running := [job for job in jobs if job.status == "running"]:
            name = what = running[-1].job
            note = f"volcli {' '.join(running[-1].arguments)}\n{note}"
        else:
            self.dashboard.say("This run is not training, and no job is running." if row else "No job is running.")
            return

        def stop() -> str:
            api.stop(name)
            return f"Asked {what} to stop."

        await self.dashboard.open(Confirmation(f"Stop {what}?", note, lambda: self.dashboard.in_background(stop)))


class DayControls(View):
    """A view of the day that all views share."""

    def dataset(self) -> Dataset:
        """The underlying that it shows. Only a worker may ask."""
        return self.session.dataset(self.work_watch)

    def source(self) -> Dataset | Catalogue:
        """What it steps through the days of: one underlying, or a whole data set. Only a worker may ask."""
        return self.dataset()

    def action_go(self, days: int, months: int) -> None:
        self.session.move(days, months)
        self.redraw()

    async def action_ask_for_date(self) -> None:
        def explain(when: When) -> str:
            found = when.among(self.session.quoted_dates(self.source()))
            return "" if found == when.start else f"There are no quotes on {when.start}. Went to {found}."

        def accept(values: dict[str, str]) -> None:
            self.session.when = when = When(to_date(values["date"])) if values["date"] else When()
            if values["date"]:
                self.dashboard.in_background(lambda: explain(when))

        await self.dashboard.open(Form("Go to a date", {"date": ("", "2021-06-30; empty for the latest")}, accept))


class SmileControls(DayControls):
    """A view that draws smiles."""

    window = TRADED
    _steps = 0
    """The expiry that is shown, in steps from the one that the commands draw first."""

    def tau(self, day: Snapshot) -> float:
        """The time to the chosen expiry."""
        taus: list[float] = day.quotes["tau"].unique(maintain_order=True).to_list()
        return taus[(taus.index(taus_to_draw(day, None, 1)[0]) + self._steps) % len(taus)]

    def action_expiry(self, by: int) -> None:
        self._steps += by
        self.redraw()

    def action_zoom(self, by: int) -> None:
        zoom = min(max(self.window.zoom * _ZOOM_STEP**by, 1 / _MOST_ZOOM), _MOST_ZOOM)
        self.window = replace(self.window, zoom=zoom)
        self.redraw()

    def action_by_delta(self) -> None:
        self.window = replace(self.window, by="delta" if self.window.by == "strike" else "strike")
        self.redraw()


class PlayControls(View):
    """A view that replays frames."""

    SKIPS_FRAMES: ClassVar[bool] = True
    frame: int | None = None
    """The frame that is shown, or None for the last one, which keeps up with a run that is still training."""
    playing = False
    _frames = 1

    def position(self, frames: Sequence[object]) -> int:
        """The place of the frame to show among these."""
        self._frames = len(frames)
        return len(frames) - 1 if self.frame is None else min(self.frame, len(frames) - 1)

    def action_play(self) -> None:
        self.playing = not self.playing
        if self.playing and self.frame is None:
            self.frame = 0
        self.redraw()

    def action_step(self, by: int) -> None:
        self.playing = False
        self._move_frame(by)
        self.redraw()

    def advance(self) -> bool:
        if not self.playing:
            return False
        # The first epochs are where a network changes most, so only later ones are skipped.
        skipped = min((self.frame or 0) // 8, self._frames // _FRAMES_IN_A_REPLAY * 2) if self.SKIPS_FRAMES else 0
        self._move_frame(1 + skipped)
        self.playing = self.frame is not None
        return True

    def _move_frame(self, by: int) -> None:
        frame = max((self._frames - 1 if self.frame is None else self.frame) + by, 0)
        self.frame = frame if frame < self._frames - 1 else None


class InnerPage(View):
    """A page that Enter opened over another, and that Esc closes. Its underlying is the chosen one meanwhile."""

    def __init__(self, dashboard: "Dashboard", symbol: str | None) -> None:
        super().__init__(dashboard)
        self.symbol = symbol
        self._data, self._symbol_before = self.session.data, self.session.symbol

    def redraw(self) -> None:
        if not (self.is_attached and self.is_active):
            return
        if self.session.data == self._data:
            self.session.symbol = self.symbol
            super().redraw()
        else:
            self.dismiss()

    def action_back(self) -> None:
        if self.session.data == self._data:
            self.session.symbol = self._symbol_before
        self.dismiss()
