"""View 4: errors by region, epoch by epoch."""

import bisect
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import polars as pl
from rich.console import RenderableType
from textual.binding import Binding

from volcli.analysis.metrics import REGION_MEASURES
from volcli.api.replay import Replay
from volcli.charts.heatmap import HeatMap
from volcli.charts.lines import LineChart
from volcli.domain.memo import Memo
from volcli.tui.controls import PLAY_KEYS, PlayControls
from volcli.tui.keys import key
from volcli.tui.labels import run_labels
from volcli.tui.layout import WIDE, one_line, side_by_side, stacked
from volcli.tui.view import Host
from volcli.views.parts import heading
from volcli.views.runs import loss_chart, region_map


def _curve(replay: Replay) -> LineChart:
    chart = loss_chart({"": replay.run.epochs()})
    return replace(chart, y_label=chart.y_label + ", members pooled" * ((replay.record.spec.members or 1) > 1))


class ErrorsView(PlayControls):
    TITLE = "Errors"
    FOLLOWS_RUNS = True
    KEYS: ClassVar[Sequence[Binding]] = [
        key("m", "measure", "Measure", "RMSE, bias, counts or share of error"),
        *PLAY_KEYS,
    ]
    measure = 0

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._regions = Memo[pl.DataFrame](400)

    def draw(self, width: int, height: int) -> RenderableType:
        replays = [self.session.replay(name) for name in self.session.require_runs()[:2]]
        frames = [replay.epochs() for replay in replays]
        longest = max(frames, key=len)
        epoch = longest[self.position(longest)]
        maps = self._maps(replays, frames, epoch, self.measure)
        if len(replays) == 1 and width >= WIDE:
            maps += self._maps(replays, frames, epoch, self.measure + 1)
        title = heading(
            "Validation errors",
            f"{' and '.join(dict.fromkeys(replay.record.spec.split for replay in replays))} split"
            + "; mark two runs in view 1 to compare" * (len(replays) == 1),
            simulated=any(replay.record.simulated for replay in replays),
        )
        curves = [_curve(replay) for replay in replays]
        if width >= WIDE:
            return stacked(one_line(title), (side_by_side(*maps), min(16, height // 2)), side_by_side(*curves))
        return stacked(one_line(title), (maps[0], 8), curves[0]) if len(maps) == 1 else stacked(one_line(title), *maps)

    def _maps(self, replays: list[Replay], frames: list[list[int]], epoch: int, turn: int) -> list[HeatMap]:
        """The last epochs set one scale for all, so that colours can be compared and seen to improve."""
        measure, labels = REGION_MEASURES[turn % len(REGION_MEASURES)], run_labels([replay.run for replay in replays])
        finals = [
            value
            for replay, epochs in zip(replays, frames, strict=True)
            for value in self._at(replay, len(epochs) - 1)[measure].drop_nulls()
        ]
        limits, maps = (min(finals, default=0.0), max(finals, default=0.0)), []
        for replay, epochs, label in zip(replays, frames, labels, strict=True):
            position = max(bisect.bisect_right(epochs, epoch) - 1, 0)
            drawn = region_map(self._at(replay, position), measure, f"{label}, epoch {epochs[position]}", limits)
            maps.append(replace(drawn, axes="days by strike / spot"))
        return maps

    def _at(self, replay: Replay, position: int) -> pl.DataFrame:
        return self._regions.get((replay.run.name, position), lambda: replay.regions(position))

    def action_measure(self) -> None:
        self.measure += 1
