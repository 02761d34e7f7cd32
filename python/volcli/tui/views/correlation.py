"""View 6: the correlation map, month by month."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from rich.console import RenderableType
from rich.padding import Padding
from textual.binding import Binding

from volcli.api.correlate import Correlations, TooFewDays, correlate
from volcli.api.timing import CAVEAT, Timing, timing
from volcli.core.errors import DataError
from volcli.core.memo import Memo
from volcli.tui.controls import DATE_KEY, PLAY_KEYS, DayControls, PlayControls
from volcli.tui.layout import WIDE, one_line, side_by_side, stacked
from volcli.tui.session import Version, version
from volcli.tui.view import Host
from volcli.tui.when import When
from volcli.views.correlate import correlation_map, tightness_chart
from volcli.views.parts import heading, line
from volcli.views.text import for_the_terminal
from volcli.views.timing import timing_chart


class CorrelationView(DayControls, PlayControls):
    TITLE = "Correlation"
    KEYS: ClassVar[Sequence[Binding]] = [*PLAY_KEYS, DATE_KEY]
    SKIPS_FRAMES = False
    _followed: When | None = None

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._maps = Memo[Correlations](2)
        self._timings: dict[Version, Timing | str] = {}

    def draw(self, width: int, height: int) -> RenderableType:
        dataset = self.dataset()
        kept_as = version(dataset)
        result = self._maps.get(kept_as, lambda: self._correlate(dataset.name))
        if (when := self.session.when) is not self._followed:
            date, self._followed = when.among(dataset.dates()), when
            self.frame = max(sum(month.date <= date for month in result.months) - 1, 0)
            self.frame = None if self.frame == len(result.months) - 1 else self.frame
        month = result.months[self.position(result.months)]
        if kept_as not in self._timings:
            # It trains a model for each year, and the map need not wait for that.
            self._timings[kept_as] = "Training a model for each year, for the timing illustration."
            self.host.in_background(lambda: self._time(kept_as))
        timed = self._timings[kept_as]
        beside = Padding(line(timed, "dim"), (1, 2)) if isinstance(timed, str) else timing_chart(timed, month.date)
        title = one_line(
            heading(
                "Correlation",
                "timing is an illustration, not a track record",
                simulated=dataset.simulated,
            )
        )
        shown, tight = replace(correlation_map(result, month), columns=result.features), tightness_chart(result, month)
        if width >= WIDE:
            return stacked(
                title,
                side_by_side(shown, stacked(beside, (line(CAVEAT, "dim"), 3)), ratios=(3, 2)),
                (tight, height // 3),
            )
        return stacked(title, (shown, 11), side_by_side(tight, beside))

    def _correlate(self, data: str) -> Correlations:
        try:
            return correlate(data=data, symbol=self.session.symbol, watch=self.watch)
        except TooFewDays as error:
            step = "Press d for another data set, or use `volcli correlate` with a shorter --window."
            raise DataError(error.cause, step) from error

    def _time(self, kept_as: Version) -> str:
        try:
            self._timings[kept_as] = timing(data=kept_as[0], symbol=kept_as[1], threads=1, watch=self.watch)
        except DataError as error:
            self._timings[kept_as] = for_the_terminal(f"No timing illustration. {error}")
        return ""
