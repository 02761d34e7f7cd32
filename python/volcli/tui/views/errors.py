"""View 4: errors by region, epoch by epoch."""

import bisect
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import polars as pl
from textual.binding import BindingType

from volcli.charts.heatmap import HeatMap
from volcli.core.memo import Memo
from volcli.training.replay import Replay
from volcli.training.vol_errors import REGION_MEASURES
from volcli.tui.controls import PlayControls
from volcli.tui.keys import PLAY_KEYS, key
from volcli.tui.labels import run_labels, runs_heading
from volcli.tui.layout import WIDE, Part, one_line, side_by_side
from volcli.tui.session import version
from volcli.views.runs import loss_chart, region_map

_MOST_RUNS = 2


class ErrorsView(PlayControls):
    """The validation errors of one or two runs, by term and moneyness."""

    TITLE = "Errors"
    FOLLOWS_RUNS = True
    BINDINGS: ClassVar[list[BindingType]] = [
        key("m", "measure", "Measure", "Show RMSE, bias, counts or share of error"),
        *PLAY_KEYS,
    ]
    measure = 0

    @cached_property
    def _regions(self) -> Memo[pl.DataFrame]:
        return Memo(400)

    def draw(self, width: int, height: int) -> Sequence[Part]:
        names = self.session.require_runs()
        replays = [self.session.replay(name) for name in names[:_MOST_RUNS]]
        frames = [replay.epochs() for replay in replays]
        longest = max(frames, key=len)
        epoch = longest[self.position(longest)]
        maps = self._maps(replays, frames, epoch, self.measure)
        if len(replays) == 1 and width >= WIDE:
            maps += self._maps(replays, frames, epoch, self.measure + 1)
        title = runs_heading("Validation errors", [replay.run for replay in replays], len(names), _MOST_RUNS)
        curves = [
            loss_chart(replay.run.epochs(), pooled=replay.record.is_ensemble, baseline=replay.run.baseline())
            for replay in replays
        ]
        if width >= WIDE:
            return [one_line(title), (side_by_side(*maps), min(16, height // 2)), side_by_side(*curves)]
        return [one_line(title), (maps[0], 8), curves[0]] if len(maps) == 1 else [one_line(title), *maps]

    def _maps(self, replays: list[Replay], frames: list[list[int]], epoch: int, turn: int) -> list[HeatMap]:
        """Each run's map. The last epochs set one scale, so that colours can be compared and seen to improve."""
        measure = REGION_MEASURES[turn % len(REGION_MEASURES)]
        labels = run_labels([replay.run for replay in replays], "split")
        finals = [
            value
            for replay, epochs in zip(replays, frames, strict=True)
            for value in self._at(replay, len(epochs) - 1)[measure].drop_nulls()
        ]
        limits, maps = (min(finals, default=0.0), max(finals, default=0.0)), []
        for replay, epochs, label in zip(replays, frames, labels, strict=True):
            position = max(bisect.bisect_right(epochs, epoch) - 1, 0)
            status = "" if replay.run.is_finished else f" ({self.session.runs().status(replay.run)})"
            title = f"{label}{status}, {replay.record.split} split, epoch {epochs[position]}"
            drawn = region_map(self._at(replay, position), measure, title, limits)
            maps.append(replace(drawn, axes="days by strike / spot"))
        return maps

    def _at(self, replay: Replay, position: int) -> pl.DataFrame:
        return self._regions.get((replay.run.name, version(replay.dataset), position), lambda: replay.regions(position))

    def action_measure(self) -> None:
        self.measure += 1
        self.redraw()
