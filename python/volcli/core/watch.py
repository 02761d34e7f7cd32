"""How a caller follows and stops a long job."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from volcli.core.errors import Cancelled


@dataclass(frozen=True)
class Progress:
    """A report of `done` of `total` steps of `task`, with whatever the task has to show so far."""

    task: str
    """What is being done, in words."""
    done: float = 0
    """The steps done so far."""
    total: float | None = None
    """The steps in all, where that is known."""
    detail: object = None
    """Whatever the task has to show so far."""


@dataclass(frozen=True)
class Watch:
    """A caller's hold on any long call. Setting `cancel`, from any thread, makes the call raise `Cancelled`."""

    on_progress: Callable[[Progress], object] | None = None
    """A function that is called with each `Progress`."""
    cancel: threading.Event = field(default_factory=threading.Event)
    """The event that stops the call."""

    def check(self) -> None:
        if self.cancel.is_set():
            raise Cancelled

    def report(self, task: str, done: float = 0, total: float | None = None, detail: object = None) -> None:
        self.check()
        if self.on_progress:
            self.on_progress(Progress(task, done, total, detail))

    def quietly(self) -> "Watch":
        """A watch for a step inside a larger job: it can be cancelled, and reports nothing."""
        return Watch(cancel=self.cancel)


UNWATCHED = Watch()
