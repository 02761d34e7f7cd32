"""View 5: the day's cheap and rich strikes, expiries and surfaces."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import polars as pl
from rich.console import Group
from textual.binding import BindingType

from volcli.api.screen import Screen, propose, screen
from volcli.api.today import Today, today
from volcli.core.checks import user_path
from volcli.core.errors import UsageError
from volcli.core.memo import Memo
from volcli.core.notes import counted
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset
from volcli.store.export import check_path, write_table
from volcli.tui.arrivals import Version
from volcli.tui.background import attempt
from volcli.tui.controls import DayControls, InnerPage
from volcli.tui.dialogs import Form
from volcli.tui.keys import BACK_KEY, DAY_KEYS, TRADE_KEYS, key
from volcli.tui.layout import BLANK, TALL, Part, one_line, room_left, side_by_side, wrapped
from volcli.tui.table import Listing
from volcli.tui.views.chain import expiry_terms
from volcli.tui.views.underlying import UnderlyingView, preview
from volcli.views.parts import line
from volcli.views.screen import EARNS, evidence_lines, level_rows, level_title, nothing_line, pick_styles, screen_header
from volcli.views.screen_row import chain_charts, legs_of, pick_parts

if TYPE_CHECKING:
    from volcli.tui.app import Dashboard

_MOST_ROWS = 50
_LEVELS = ("strike", "expiry", "surface")
_LEGENDS = {
    "strike": "Gap and cost are in vol points.",
    "expiry": "Vols, gap and cost are in vol points. Enter proposes a calendar.",
    "surface": "In vol points. Means are of earlier closes. Enter opens the underlying.",
}
_EARNS = "Earns is the share of the gap to expect."
_ROOM_FOR_DETAIL = 28
"""The lines in which a row's reason and charts leave enough for the table."""


@dataclass(frozen=True)
class _Pick:
    """A row of one ranking. Another ranking's row of the same number is another contract."""

    result: Screen = field(compare=False)
    source: Hashable
    """The data and the moment that were screened."""
    level: str
    number: int
    symbol: str | None

    def detail(self, width: int, height: int) -> list[Part]:
        """Its reason and its spread, above its charts."""
        proposal = propose(self.result, self.number, self.level)
        reason, charts = pick_parts(self.result, self.number, self.level, proposal)
        return [wrapped(reason, width), *([BLANK] if height > TALL else []), side_by_side(*charts)]

    def trade_terms(self) -> dict[str, str]:
        """Its underlying, with the spread that trades it if there is one."""
        proposal = attempt(lambda: propose(self.result, self.number, self.level)).result
        if proposal is None:
            return {"symbol": self.symbol or ""}
        first = proposal.legs.row(0, named=True)
        return expiry_terms(self.symbol, first["expiry"], first["root"]) | {"legs": legs_of(proposal)}


class ScreenView(DayControls):
    """The ranking of `screen` with its evidence, for the chosen underlying or for all."""

    TITLE = "Screen"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "open", "Open", "Explain the row, with a spread that trades it"),
        key("v", "next_level", "Level", "Rank strikes, expiries or whole surfaces"),
        key("e", "export", "Export", "Write the rows to a file"),
        *DAY_KEYS,
    ]
    level = _LEVELS[0]
    _result: Screen | None = None
    _has_detail = False

    @cached_property
    def _screens(self) -> Memo[Screen]:
        return Memo(4)

    @cached_property
    def _figures(self) -> Memo[Today]:
        return Memo()

    def source(self) -> Dataset | Catalogue:
        return self.dataset() if self.session.symbol else self.session.catalogue(self.work_watch)

    def draw(self, width: int, height: int) -> Sequence[Part]:
        data, symbol, level = self.session.data, self.session.symbol, self.level
        moment = self.session.moment(self.source())
        result = self._screens.get(
            source := (Version.of(data), symbol, moment),
            lambda: screen(moment, top=_MOST_ROWS, data=data, symbol=symbol, watch=self.work_watch),
        )
        self._result = result
        rows, columns = level_rows(result, level)
        above = [wrapped(screen_header(replace(result, notes=[])), width), one_line(level_title(result, level))]
        below = [wrapped(Group(*evidence_lines(result, level)), width), self.noted(result.notes, width, height)]
        if rows.is_empty():
            charts = [side_by_side(*chain_charts(result))] if result.spot else [line("")]
            return [*above, wrapped(nothing_line(result, level), width), *charts, *below]
        rows = rows.sort("number")
        keys = [_Pick(result, source, level, *row) for row in rows.select("number", "symbol").rows()]
        listing = Listing.of(rows, columns, width, keys, pick_styles(rows))
        explains_earns = level == "strike" and EARNS in listing.spans
        below.append(one_line(line(f"{_LEGENDS[level]} {_EARNS}" if explains_earns else _LEGENDS[level], "dim")))
        room = room_left([*above, *below], height)
        self._has_detail = room >= _ROOM_FOR_DETAIL
        if not self._has_detail:
            return [*above, listing, *below]
        pick = keys[listing.position(self.table.chosen)]
        if level == "surface":
            lines = min(listing.height, room // 2)
            figures = self._figures.get(
                (source, pick.symbol), lambda: today(moment, data=data, symbol=pick.symbol, watch=self.work_watch)
            )
            detail = preview(figures, width, room - lines - 1)
        else:
            lines, detail = min(listing.height, room // 4 + 1), pick.detail(width, room)
        return [*above, (listing, lines), *below, BLANK, *detail]

    def trade_terms(self) -> dict[str, str]:
        pick = self.table.pointed
        return pick.trade_terms() if isinstance(pick, _Pick) else super().trade_terms()

    def cursor_moved(self) -> None:
        if self._has_detail:
            self.redraw()

    def action_next_level(self) -> None:
        self.level = _LEVELS[(_LEVELS.index(self.level) + 1) % len(_LEVELS)]
        self.redraw()

    async def action_open(self) -> None:
        if not isinstance(pick := self.table.pointed, _Pick):
            return
        if pick.level == "surface":
            await self.dashboard.open(UnderlyingView(self.dashboard, pick.symbol))
        else:
            await self.dashboard.open(PickView(self.dashboard, self))

    async def action_export(self) -> None:
        if (result := self._result) is None:
            return
        levels = {"strike": pl.concat([result.cheap, result.rich]), "expiry": result.expiries}
        rows, simulated = levels.get(self.level, result.surfaces), result.simulated

        def write(path: Path) -> str:
            write_table(rows, path, simulated=simulated)
            return f"Wrote {counted(len(rows), 'row')} to {path.resolve()}."

        def accept(values: dict[str, str]) -> None:
            check_path(path := user_path(values["file"]))
            if path.exists():
                raise UsageError(f"{path} exists already.", "Choose another name.")
            self.dashboard.in_background(lambda: write(path))

        fields = {"file": (f"screen-{result.date}.csv", ".csv or .parquet")}
        await self.dashboard.open(Form("Export the rows", fields, accept))


class PickView(InnerPage):
    """The row under the screen's cursor: its reason, the spread that trades it, and its charts."""

    TITLE = "Pick"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK_KEY,
        key("up,k", "move(-1)", "Row", "Previous or next row", "up down"),
        key("down,j", "move(1)"),
        key("e", "export", "Export", "Write the rows to a file"),
        *TRADE_KEYS,
    ]

    def __init__(self, dashboard: "Dashboard", ranking: ScreenView) -> None:
        super().__init__(dashboard, dashboard.session.symbol)
        self._ranking, self.notes = ranking, ranking.notes

    def draw(self, width: int, height: int) -> Sequence[Part]:
        pick = self._ranking.table.pointed
        return pick.detail(width, height) if isinstance(pick, _Pick) else [line("The ranking is empty now.")]

    def trade_terms(self) -> dict[str, str]:
        return self._ranking.trade_terms()

    def action_move(self, by: int) -> None:
        table = self._ranking.table
        table.move_cursor(row=table.cursor_row + by)
        self.redraw()

    async def action_export(self) -> None:
        await self._ranking.action_export()
