"""Work that is kept off the UI thread."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from textual.app import App

from volcli.core.errors import Cancelled, VolcliError
from volcli.core.watch import Progress, Watch
from volcli.views.progress import progress_line
from volcli.views.text import for_the_terminal

T = TypeVar("T")

_SECONDS_BETWEEN_REPORTS = 0.2


class Background:
    """The dashboard's thread workers. `report` gets the progress of whatever is given `watch`, and "" at its end."""

    def __init__(self, app: App[None], report: Callable[[str], None]) -> None:
        self._app, self._report = app, report
        self.watch = Watch(self._on_progress)
        self._reported_at = 0.0
        self._reporter: tuple[int, str] | None = None
        """The thread and the task of the progress that is shown."""

    def run(self, work: Callable[[], T], then: Callable[[T], object], group: str = "job") -> None:
        """Does the work in a thread, and passes its result to `then` on the UI thread."""

        def in_thread() -> None:
            with suppress(Cancelled):
                result = work()
                if (reporter := self._reporter) and reporter[0] == threading.get_ident():
                    self._reporter = None
                    self.to_ui(self._report, "")
                self.to_ui(then, result)

        self._app.run_worker(in_thread, group=group, thread=True)

    def to_ui(self, action: Callable[..., object], *arguments: object) -> None:
        """Has the UI thread call the action, unless the dashboard is closing."""
        if not self.watch.cancel.is_set():
            self._app.call_later(action, *arguments)

    def _on_progress(self, progress: Progress) -> None:
        now, reporter = time.monotonic(), (threading.get_ident(), progress.task)
        before = self._reporter
        # A thread's next task may report only once, so it cannot wait its turn.
        moves_on = before is None or (before[0] == reporter[0] and before != reporter)
        if moves_on or now > self._reported_at + _SECONDS_BETWEEN_REPORTS:
            self._reported_at, self._reporter = now, reporter
            self.to_ui(self._report, progress_line(progress) + " ...")


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """What some work came to: its result, or else the words on why there is none."""

    result: T | None = None
    problem: str = ""


def attempt(work: Callable[[], T]) -> Outcome[T]:
    """The outcome of some work. Whatever goes wrong, the dashboard stays up."""
    try:
        return Outcome(work())
    except Cancelled:
        raise
    except VolcliError as error:
        return Outcome(problem=for_the_terminal(str(error)))
    except Exception as error:
        return Outcome(problem=f"Something went wrong: {type(error).__name__}: {error}")
