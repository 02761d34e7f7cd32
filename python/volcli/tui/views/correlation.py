"""View 6: the correlation map, month by month."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from rich.padding import Padding
from textual.binding import BindingType

from volcli.api.correlate import Correlations, TooFewDays, correlate
from volcli.api.timing import CAVEAT, Timing, timing
from volcli.core.errors import DataError
from volcli.core.memo import Memo
from volcli.store.datasets import Dataset
from volcli.tui.background import Outcome, attempt
from volcli.tui.controls import DayControls, PlayControls
from volcli.tui.keys import DATE_KEY, PLAY_KEYS
from volcli.tui.layout import WIDE, Part, one_line, side_by_side
from volcli.tui.session import version
from volcli.tui.when import When
from volcli.views.correlate import correlation_map, tightness_chart
from volcli.views.parts import heading, line
from volcli.views.timing import timing_chart

if TYPE_CHECKING:
    from volcli.tui.app import Dashboard


class CorrelationView(DayControls, PlayControls):
    """The correlations of an underlying's features, beside the timing illustration."""

    TITLE = "Correlation"
    BINDINGS: ClassVar[list[BindingType]] = [*PLAY_KEYS, DATE_KEY]
    SKIPS_FRAMES = False
    _followed: When | None = None

    def __init__(self, dashboard: "Dashboard") -> None:
        super().__init__(dashboard)
        self._maps = Memo[Correlations](2)
        self._timings: dict[object, Outcome[Timing]] = {}

    def draw(self, width: int, height: int) -> Sequence[Part]:
        dataset = self.dataset()
        kept_as = version(dataset)
        result = self._maps.get(kept_as, lambda: self._correlate(dataset))
        if (when := self.session.when) is not self._followed:
            date, self._followed = when.among(dataset.dates()), when
            self.frame = max(sum(month.date <= date for month in result.months) - 1, 0)
            self.frame = None if self.frame == len(result.months) - 1 else self.frame
        month = result.months[self.position(result.months)]
        if kept_as not in self._timings:
            # It trains a model for each year, and the map need not wait for that.
            self._timings[kept_as] = Outcome(problem="Training a model for each year, for the timing illustration.")
            self.dashboard.in_background(lambda: self._time(dataset, kept_as))
        timed = self._timings[kept_as]
        beside = timing_chart(timed.result, month.date) if timed.result else Padding(line(timed.problem, "dim"), (1, 2))
        title = one_line(
            heading(
                f"Correlation of {dataset.symbol or dataset.name}",
                "timing is an illustration, not a track record",
                simulated=dataset.simulated,
            )
        )
        shown, tight = correlation_map(result, month), tightness_chart(result, month)
        if width >= WIDE:
            return [
                title,
                side_by_side(shown, beside, ratios=(3, 2)),
                (tight, height // 3),
                one_line(line(CAVEAT, "dim")),
            ]
        return [title, (shown, 11), side_by_side(tight, beside)]

    def _correlate(self, dataset: Dataset) -> Correlations:
        try:
            return correlate(data=dataset.name, symbol=dataset.symbol, watch=self.work_watch)
        except TooFewDays as error:
            step = "Press d for another data set, or use `volcli correlate` with a shorter --window."
            raise DataError(error.cause, step) from error

    def _time(self, dataset: Dataset, kept_as: object) -> str:
        timed = attempt(lambda: timing(data=dataset.name, symbol=dataset.symbol, threads=1, watch=self.work_watch))
        self._timings[kept_as] = timed if timed.result else Outcome(problem=f"No timing illustration. {timed.problem}")
        return ""
