"""View 5: the day's cheap and rich options."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import polars as pl
from rich.console import Group, RenderableType
from rich.padding import Padding
from textual.binding import Binding

from volcli.api.screen import Screen, screen
from volcli.api.screen_trade import propose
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
from volcli.views.screen import evidence_lines, nothing_line, screen_header, strike_columns, strike_rows, strikes_key
from volcli.views.screen_row import chain_charts, pick_charts, pick_reason

_MOST_ROWS = 50


class ScreenView(DayControls):
    TITLE = "Screen"
    KEYS: ClassVar[Sequence[Binding]] = [
        *CURSOR_KEYS,
        *DAY_KEYS,
        key("enter", "open(True)", "Draw", "Draw the row on its smile, with a spread", "enter"),
        key("escape", "open(False)", help="Back to the tables"),
        key("e", "export", "Export", "Write the rows to a file"),
    ]
    cursor, is_open = 0, False
    _result: Screen | None = None

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._screens = Memo[Screen]()
        self._rows = pl.DataFrame()

    def draw(self, width: int, height: int) -> RenderableType:
        dataset = self.dataset()
        date = self.session.date(dataset)
        result = self._screens.get(
            (version(dataset), date),
            lambda: screen(date, top=_MOST_ROWS, data=dataset.name, symbol=dataset.symbol, watch=self.watch),
        )
        ranked, cheap = pl.concat([result.cheap, result.rich]), len(result.cheap)
        self._result, self._rows = result, ranked
        header = wrapped(screen_header(result), width)
        if ranked.is_empty():
            return stacked(
                header, wrapped(Padding(nothing_line(result), (1, 0)), width), side_by_side(*chain_charts(result))
            )
        cursor = min(self.cursor, len(ranked) - 1)
        pick = ranked.row(cursor, named=True)
        charts = side_by_side(*pick_charts(result, pick))
        detail = stacked(wrapped(pick_reason(result, pick, propose(result, pick["number"])), width), charts)
        if self.is_open:
            return detail
        evidence = wrapped(Group(*evidence_lines(result, "strike")), width)
        room = (height - header[1] - evidence[1]) // (2 if width >= WIDE else 1)
        rows, columns = strike_rows(ranked), [column for column in strike_columns(result) if column.name != "side"]
        tables: list[Part] = []
        for title, part, offset, colour in (
            (f"Cheap against their smile  {strikes_key(result)}", rows[:cheap], 0, BLUE),
            ("Rich against their smile", rows[cheap:], cheap, ORANGE),
        ):
            size = max(min(len(part) + 1, room - 2 - min(len(rows) - len(part) + 1, (room - 1) // 2)), 1)
            pointed = cursor - offset if 0 <= cursor - offset < len(part) else None
            table = listing(part, columns, width, pointed, height=size) if len(part) else line("  none", "dim")
            tables += [one_line(line(title, f"bold {colour}")), (table, size)]
        left = height - header[1] - evidence[1] - fixed_height(tables)
        return stacked(header, *tables, evidence, detail if left >= 22 else charts if left >= 10 else line(""))

    def action_move(self, by: int) -> None:
        last = len(self._rows) - 1
        self.cursor = max(min(min(self.cursor, last) + by, last), 0)

    def action_open(self, is_open: bool) -> None:
        self.is_open = is_open

    def action_export(self) -> None:
        rows = self._rows

        def write(result: Screen, path: Path) -> str:
            write_table(rows, path, simulated=result.simulated)
            return f"Wrote {counted(len(rows), 'row')} to {path.resolve()}."

        def accept(values: dict[str, str]) -> None:
            check_path(path := user_path(values["file"]))
            if path.exists():
                raise UsageError(f"{path} exists already.", "Choose another name.")
            self.host.in_background(lambda: write(shown, path))

        if result := self._result:
            shown: Screen = result
            self.host.ask(Form("Export the rows", {"file": (f"screen-{shown.date}.csv", ".csv or .parquet")}, accept))
