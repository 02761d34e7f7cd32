"""View 5: the day's cheap and rich options."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from rich.console import RenderableType
from rich.padding import Padding
from textual.binding import Binding

from volcli.api.screen import Screen, screen
from volcli.charts.palette import BLUE, ORANGE
from volcli.core.checks import user_path
from volcli.core.errors import UsageError
from volcli.core.memo import Memo
from volcli.core.notes import counted
from volcli.store.export import check_path, write_table
from volcli.tui.controls import CURSOR_KEYS, DAY_KEYS, DayControls
from volcli.tui.dialogs import Form
from volcli.tui.keys import key
from volcli.tui.layout import WIDE, Part, fixed_height, one_line, side_by_side, stacked, wrapped
from volcli.tui.listing import listing
from volcli.tui.session import version
from volcli.tui.view import Host
from volcli.views.parts import line
from volcli.views.screen import (
    chain_charts,
    nothing_line,
    pick_charts,
    pick_columns,
    pick_reason,
    pick_rows,
    screen_header,
)

_MOST_PICKS = 200


class ScreenView(DayControls):
    TITLE = "Screen"
    KEYS: ClassVar[Sequence[Binding]] = [
        *CURSOR_KEYS,
        *DAY_KEYS,
        key("enter", "open(True)", "Draw", "Draw the pick on its smile", "enter"),
        key("escape", "open(False)", help="Back to the tables"),
        key("e", "export", "Export", "Write the picks to a file"),
    ]
    cursor, is_open = 0, False
    _result: Screen | None = None

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._screens = Memo[Screen]()

    def draw(self, width: int, height: int) -> RenderableType:
        dataset = self.dataset()
        date = self.session.date(dataset)
        result = self._screens.get(
            (version(dataset), date),
            lambda: screen(date, top=_MOST_PICKS, data=dataset.name, symbol=dataset.symbol, watch=self.watch),
        )
        self._result = result = replace(result, picks=result.picks.sort("side", maintain_order=True))
        header = wrapped(screen_header(result), width)
        if result.picks.is_empty():
            return stacked(
                header, wrapped(Padding(nothing_line(result), (1, 0)), width), side_by_side(*chain_charts(result))
            )
        cursor = min(self.cursor, len(result.picks) - 1)
        detail = stacked(wrapped(pick_reason(result, cursor), width), side_by_side(*pick_charts(result, cursor)))
        if self.is_open:
            return detail
        room = (height - header[1]) // (2 if width >= WIDE else 1)
        rows, cheap = pick_rows(result.picks), int((result.picks["side"] == "buy").sum())
        tables: list[Part] = []
        for title, part, offset, colour in (
            ("Cheap: buy at the ask", rows[:cheap], 0, BLUE),
            ("Rich: sell at the bid", rows[cheap:], cheap, ORANGE),
        ):
            size = max(min(len(part) + 1, room - 2 - min(len(rows) - len(part) + 1, room // 2 - 1)), 1)
            pointed = cursor - offset if 0 <= cursor - offset < len(part) else None
            table = (
                listing(part, pick_columns(result)[2:], width, pointed, height=size)
                if len(part)
                else line("  nothing today", "dim")
            )
            tables += [one_line(line(title, f"bold {colour}")), (table, size)]
        left = height - header[1] - fixed_height(tables)
        below = detail if left >= 20 else side_by_side(*pick_charts(result, cursor)) if left >= 10 else line("")
        return stacked(header, *tables, one_line(line("")), below)

    def action_move(self, by: int) -> None:
        last = len(self._result.picks) - 1 if self._result else 0
        self.cursor = max(min(min(self.cursor, last) + by, last), 0)

    def action_open(self, is_open: bool) -> None:
        self.is_open = is_open

    def action_export(self) -> None:
        def write(result: Screen, path: Path) -> str:
            write_table(result.picks, path, simulated=result.simulated)
            return f"Wrote {counted(len(result.picks), 'pick')} to {path.resolve()}."

        def accept(values: dict[str, str]) -> None:
            check_path(path := user_path(values["file"]))
            if path.exists():
                raise UsageError(f"{path} exists already.", "Choose another name.")
            self.host.in_background(lambda: write(shown, path))

        if result := self._result:
            shown: Screen = result
            self.host.ask(Form("Export the picks", {"file": (f"screen-{shown.date}.csv", ".csv or .parquet")}, accept))
