"""The last few results of slow work, so that stepping back is instant."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Memo(Generic[T]):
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
