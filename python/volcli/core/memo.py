"""The last few results of slow work, so that stepping back is instant."""

import datetime as dt
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")


class Memo(Generic[T]):
    """The results of the last few keys that were asked for."""

    def __init__(self, size: int = 12) -> None:
        self._size = size
        self._kept: dict[Hashable, T] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        kept = self._kept
        if key in kept:
            return kept[key]
        value = make()
        self._kept = dict([*self._kept.items(), (key, value)][-self._size :])
        return value


class Spans(Generic[T]):
    """Results for spans of days, any of which serves a span that it covers. Threads wait for each other's work."""

    _MOST = 6
    _MARGIN = dt.timedelta(days=7)
    """What every span runs on by, as the next question is as a rule about the next day."""
    _LEAST_LENGTH = dt.timedelta(days=100)
    """What a span is lengthened to if it overlaps an earlier one, since days are then being gone through."""

    def __init__(self) -> None:
        self._kept: dict[tuple[dt.date, dt.date], Future[T]] = {}
        self._lock = threading.Lock()

    def covering(self, first: dt.date, last: dt.date, make: Callable[[dt.date, dt.date], T]) -> T:
        """The result for a span that covers this one, which is made if there is none."""
        with self._lock:
            span = next((span for span in self._kept if span[0] <= first and last <= span[1]), None)
            is_new = span is None
            if span is None:
                follows = any(first <= end and start <= last for start, end in self._kept)
                span = first, max(last + self._MARGIN, first + self._LEAST_LENGTH if follows else last)
            result = self._kept.pop(span, None) or Future()
            self._kept = dict([*self._kept.items(), (span, result)][-self._MOST :])
        if is_new:
            try:
                result.set_result(make(*span))
            except BaseException as error:
                with self._lock:
                    self._kept.pop(span, None)
                result.set_exception(error)
        return result.result()
