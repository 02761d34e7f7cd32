"""What the dashboard sends to the terminal, cut down to the cells that change.

Textual sends each changed line whole, with both colours spelt out for every run of cells. A frame of the surface is
then some 30 kB, of which a slow connection could carry only one or two a second.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from time import monotonic

from rich.cells import cell_len

_BYTES_A_SECOND = 42_000
"""What may be sent when no key asks for it."""
_MOST_CREDIT, _MOST_DEBT = 0.1, 1.0
"""The seconds of silence that count towards the next frame, and the longest rest after a burst of keys."""
_HOME, _RESET = "\x1b[1;1H", "\x1b[0m"
_PIECE = re.compile(r"\x1b\[(\d+);(\d+)H|\x1b\[([\d;]*)m|([^\x1b\n]+)")
_PAINTING = re.compile(r"\x1b\[\d+;\d+H(?:[^\x1b\n]++|\x1b\[[\d;]*m|\n?\x1b\[\d+;\d+H)*+")
"""Output that does nothing but place coloured text."""
_FRAME_MARK = re.compile(r"\x1b\[\?2026[hl]")
"""The marks around a frame. Any other output may change what the terminal shows."""
_CODE = re.compile(r"[34]8;5;\d+|[34]8;2;\d+;\d+;\d+|\d+")


@dataclass(frozen=True, eq=False)
class _Pen:
    """A style, as the codes that set its effects and its two colours."""

    effects: tuple[str, ...] = ()
    ink: str = "39"
    paper: str = "49"

    def after(self, other: "_Pen") -> str:
        """The sequence that changes another pen to this one."""
        codes = []
        if self.effects != other.effects:
            codes, other = ["0", *self.effects], _Pen()
        codes += [new for new, old in ((self.ink, other.ink), (self.paper, other.paper)) if new != old]
        return f"\x1b[{';'.join(codes)}m" if codes else ""


@lru_cache(maxsize=8192)
def _pen(codes: str) -> _Pen:
    """The pen that some codes set. Textual resets the style after each run, so they never add to an earlier one."""
    effects, colours = [], {}
    for code in _CODE.findall(codes):
        number = int(code.partition(";")[0])
        if number >= 30 and number // 10 != 5:
            colours["ink" if number // 10 in (3, 9) else "paper"] = code
        elif number:
            effects.append(code)
    return _Pen(tuple(effects), **colours)


class Wire:
    """The connection to a terminal: what that shows, and how much has been sent to it lately."""

    def __init__(self) -> None:
        self._rows: dict[int, list[tuple[str, _Pen] | None]] = {}
        """Each row's cells by column, with None for one that is not known."""
        self._rested_at = 0.0

    @property
    def is_free(self) -> bool:
        """Whether a slow connection has had the time to carry all that was sent."""
        return monotonic() >= self._rested_at

    def send(self, output: str) -> str:
        """What to write in place of Textual's output, to the same effect."""
        is_painting = _PAINTING.fullmatch(output)
        # A whole screen starts at the corner. It is sent in full, which mends a terminal that was resized or garbled.
        if output.startswith(_HOME) or not (is_painting or _FRAME_MARK.fullmatch(output)):
            self._rows.clear()
        if is_painting:
            output = self._changes(output)
        now, seconds = monotonic(), len(output.encode(errors="replace")) / _BYTES_A_SECOND
        self._rested_at = min(max(self._rested_at, now - _MOST_CREDIT) + seconds, now + _MOST_DEBT)
        return output

    def _changes(self, painting: str) -> str:
        sent, row, column = [], 0, 0
        pen = held = _pen("")
        cursor = None
        for down, across, codes, text in _PIECE.findall(painting):
            if down:
                row, column = int(down), int(across)
            elif not text:
                pen = _pen(codes)
            else:
                skipped, changed = self._paint(row, column, text, pen)
                if changed:
                    if cursor != (row, column + skipped):
                        sent.append(f"\x1b[{row};{column + skipped}H")
                    # Plain blanks look the same in any ink.
                    used = pen if changed.strip(" ") or pen.effects else _Pen((), held.ink, pen.paper)
                    sent += used.after(held), changed
                    held, cursor = used, (row, column + skipped + cell_len(changed))
                column += cell_len(text)
        return f"{''.join(sent)}{_RESET}\x1b[{row};{column}H"

    def _paint(self, row: int, column: int, text: str, pen: _Pen) -> tuple[int, str]:
        """Notes a run of text. Returns how many of its cells come before the first change, and the part to send."""
        cells = self._rows.setdefault(row, [])
        if cell_len(text) != len(text):
            # A wide character takes its neighbour's cell too, so nothing more is assumed of this row.
            cells.clear()
            return 0, text
        end = column + len(text)
        cells += [None] * (end - len(cells))
        before, cells[column:end] = cells[column:end], [(letter, pen) for letter in text]
        changes = [place for place, cell in enumerate(cells[column:end]) if cell != before[place]]
        return (changes[0], text[changes[0] : changes[-1] + 1]) if changes else (0, "")
