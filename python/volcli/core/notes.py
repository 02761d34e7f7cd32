"""Notes: what a result assumed, or what its reader should know."""

from collections.abc import Iterable, Sequence
from typing import Any, Self


class Note(str):
    """A sentence for the user, which is also data for a program.

    `kind` is the same for all notes that say one thing, whatever their numbers, and `facts` holds those numbers.
    `override` is the argument that changes what was assumed. The sentence does not name it: a front end does.
    """

    kind: str
    """A name shared by all notes that say one thing, whatever their numbers."""
    override: str | None
    """The argument that changes what was assumed. A front end names it, and the sentence does not."""
    facts: dict[str, Any]
    """The numbers and names in the sentence."""

    def __new__(cls, text: str, kind: str = "", override: str | None = None, **facts: object) -> Self:
        note = super().__new__(cls, text)
        note.kind, note.override, note.facts = kind or text, override, facts
        return note

    def as_record(self) -> dict[str, Any]:
        """The keyword arguments that make this note again."""
        return {"text": str(self), "kind": self.kind, "override": self.override, **self.facts}


def one_of_each_kind(notes: Iterable[Note]) -> list[Note]:
    """The first note of each kind, with a count of the different ones like it."""
    by_kind: dict[str, list[Note]] = {}
    for note in dict.fromkeys(notes):
        by_kind.setdefault(note.kind, []).append(note)
    return [
        Note(**first.as_record() | {"text": f"{first} This is one of {len(others) + 1:,} such cases."})
        if others
        else first
        for first, *others in by_kind.values()
    ]


def first_few(names: Sequence[str], most: int) -> str:
    """The first names, with a count of any others, as in `A, B and 3 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as `1 day` or `2,000 days`."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
