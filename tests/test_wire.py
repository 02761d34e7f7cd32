"""What the dashboard sends: that a terminal ends up as if it had been sent everything, and that it is little."""

import random
import re

import pytest
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from volcli.tui.wire import Wire

STYLES = ["0", "1", "7;31", "44", "2;38;5;9;48;5;1", "38;2;1;2;3;48;2;0;38;5", "38;2;9;9;9;48;2;0;38;5", "92;104"]
CONSOLE = Console()


def show(cells, output):
    """Puts the output on a terminal's cells, with Rich reading the styles."""
    styled = Text.from_ansi(re.sub(r"\n?\x1b\[(\d+);(\d+)H", r"<\1;\2>", output))
    for piece in re.finditer(r"<(\d+);(\d+)>|.", styled.plain):
        if piece[1]:
            row, column = int(piece[1]), int(piece[2])
            continue
        style = styled.get_style_at_offset(CONSOLE, piece.start())
        ink, paper = (colour if colour and not colour.is_default else None for colour in (style.color, style.bgcolor))
        effects = style.bold, style.dim, style.reverse
        cells[row, column] = piece[0], effects, paper, ink if piece[0] != " " or any(effects) else None
        if cell_len(piece[0]) == 2:
            cells[row, column + 1] = None
        column += cell_len(piece[0])
    cells["cursor"] = row, column


@pytest.mark.parametrize("seed", range(5))
def test_a_terminal_shows_the_same_as_if_it_had_been_sent_everything(seed):
    chance, wire, whole, frugal = random.Random(seed), Wire(), {}, {}

    def run():
        letters = chance.choices("a \u2580\u65e5", [10, 20, 10, 1], k=chance.randint(1, 4))
        return f"\x1b[{chance.choice(STYLES)}m{''.join(letters)}\x1b[0m"

    for _ in range(150):
        output = "\n".join(f"\x1b[{row};{chance.randint(1, 3)}H{run()}{run()}" for row in chance.sample((2, 3, 4), 2))
        show(whole, output)
        show(frugal, wire.send(output))
        assert frugal == whole


def test_only_changes_are_sent_until_the_whole_screen_is_or_anything_else():
    wire, line = Wire(), "\x1b[2;1H\x1b[31mepoch {} of 20\x1b[0m"
    assert "epoch 1 of 20" in wire.send(line.format(1))
    assert wire.send("\x1b[?2026l") == "\x1b[?2026l"
    assert wire.send(line.format(2)).startswith("\x1b[2;7H\x1b[31m2\x1b[0m")
    assert "epoch 2 of 20" in wire.send("\x1b[1;1Htabs\n" + line.format(2))
    assert wire.send("\x1b[2J") == "\x1b[2J"
    assert "epoch 2 of 20" in wire.send(line.format(2))


def test_the_wire_rests_for_as_long_as_its_bytes_take(monkeypatch):
    clock = [100.0]
    monkeypatch.setattr("volcli.tui.wire.monotonic", lambda: clock[0])
    wire, sent = Wire(), 0
    while clock[0] < 110:
        if wire.is_free:
            sent += len(wire.send("x" * 9000))
        clock[0] += 0.1
    assert 30_000 < sent / 10 < 50_000
