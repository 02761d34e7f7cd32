"""View 8: the watch list."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import polars as pl
from rich.text import Text
from textual.binding import BindingType

from volcli.analysis.conditions import condition
from volcli.api.today import Today, today
from volcli.charts.palette import AMBER
from volcli.core.checks import DateLike
from volcli.core.errors import UsageError
from volcli.core.memo import Memo
from volcli.core.notes import counted
from volcli.store.catalogue import Catalogue
from volcli.tui.arrivals import Holdings, Version, vol_moves
from volcli.tui.controls import DayControls
from volcli.tui.dialogs import Form
from volcli.tui.keys import DAY_KEYS, key
from volcli.tui.layout import Part, one_line, room_left
from volcli.tui.table import Listing, Table
from volcli.tui.views.underlying import LEAST_PREVIEW, UnderlyingView, preview
from volcli.views.parts import cell, heading, line, moment
from volcli.views.watch_list import COLUMNS, UNITS, WATCHED, watched_rows

if TYPE_CHECKING:
    from volcli.tui.app import Dashboard

_SYMBOLS = re.compile(r"[^<>=()']*")
"""Text that could be a list of symbols, as it compares nothing."""
_MOST_QUOTED = ("quotes", False)
_MOVERS = 12


@dataclass(frozen=True)
class _WatchList:
    """One moment's figures with their lines, which sorting and filtering only choose from."""

    result: Today
    rows: pl.DataFrame
    """The figures as conditions name them, with each one's `key` in the listing."""
    listing: Listing
    news: Text | None


class MarketView(DayControls):
    """A row for each underlying. Where they leave room, the one under the cursor is drawn below."""

    TITLE = "Market"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "open", "Open", "Open the underlying's page"),
        key("s", "sort(1)", "Sort", "Sort by the next column, or click a title. S goes back"),
        key("S", "sort(-1)"),
        key("r", "reverse", "Reverse", "Reverse the order"),
        key("slash", "filter", "Filter", "Keep some symbols, or the rows that meet a condition", "/"),
        key("escape,backspace", "clear", help="Clear the filter, as does Backspace", shown="esc"),
        *DAY_KEYS,
    ]
    order = _MOST_QUOTED
    """The column to sort by, and whether it ascends."""
    symbols = when = ""
    _list: _WatchList | None = None
    _has_preview = False

    def __init__(self, dashboard: "Dashboard") -> None:
        super().__init__(dashboard)
        self._results, self._lists = Memo[Today](), Memo[_WatchList](4)
        self.table.chosen = self.session.symbol

    def source(self) -> Catalogue:
        return self.session.catalogue(self.work_watch)

    def draw(self, width: int, height: int) -> Sequence[Part]:
        catalogue, stored = self.source(), self.session.stored_data
        day, version = self.session.moment(catalogue), Version.of(catalogue.name)
        is_current = day == "latest" and stored is not None and stored.holdings.version == version
        holdings = stored.holdings if stored and is_current and len(stored.holdings.arrived) else None
        self._list = whole = self._lists.get(
            (version, day, width, holdings is None), lambda: self._listed(version, day, holdings, width)
        )
        result, (name, ascends) = whole.result, self.order
        rows = self._filtered(whole.rows).sort(name, descending=not ascends, nulls_last=True, maintain_order=True)
        listing = replace(whole.listing.only(rows["key"].to_list()), order=self.order)
        above = [one_line(self._heading(result, len(rows))), *([one_line(whole.news)] if whole.news else [])]
        below = [self.noted(result.notes, width, height), one_line(self._legend(whole))]
        if rows.is_empty():
            return [
                *above,
                (listing, 2),
                line(" No underlying passes the filter. / changes it, and Esc clears it."),
                *below,
            ]
        room = room_left([*above, *below], height) - listing.height - 1
        self._has_preview = room >= LEAST_PREVIEW
        if not self._has_preview:
            return [*above, listing, *below]
        symbol = rows["symbol"][listing.position(self.table.chosen)]
        pictures = preview(self._today(version, day, symbol), width, room)
        return [*above, (listing, listing.height + 1), *pictures, *below]

    def _today(self, version: Version, day: DateLike, symbol: str | None) -> Today:
        return self._results.get(
            (version, day, symbol),
            lambda: today(day, data=version.dataset, symbol=symbol, watch=self.work_watch),
        )

    def _listed(self, version: Version, day: DateLike, holdings: Holdings | None, width: int) -> _WatchList:
        result = self._today(version, day, None)
        keys, news = result.underlyings["symbol"].fill_null(""), None
        is_new = keys.is_in(holdings.arrived["symbol"].to_list() if holdings else [])
        rows = result.underlyings.with_columns(key=keys, new=is_new)
        name = pl.coalesce("symbol", pl.lit(result.dataset))
        shown = watched_rows(result).with_columns(symbol=pl.when(is_new).then(name + "*").otherwise(name))
        if holdings:
            news = _news(len(holdings.arrived), vol_moves(holdings, self.work_watch))
        listing = Listing.of(shown, COLUMNS, width, keys.to_list())
        return _WatchList(result, rows, listing, news)

    def _filtered(self, rows: pl.DataFrame) -> pl.DataFrame:
        if self.when:
            rows = rows.filter(condition(self.when, rows))
        if starts := re.findall(r"[^\s,]+", self.symbols.upper()):
            rows = rows.filter(pl.any_horizontal(pl.col("key").str.starts_with(start) for start in starts))
        return rows

    def _heading(self, result: Today, shown: int) -> Text:
        name, (column, ascends) = counted(result.symbols, "underlying"), self.order
        if filters := ", ".join(filter(None, (self.symbols, self.when))):
            name = f"{shown:,} of {name} with {filters}"
        order = f"by {column}, {'lowest' if ascends else 'highest'} first"
        when = moment(None, result.date, result.underlyings.select(pl.max("time")).item())
        return heading(f"{name} on {when}", order, simulated=result.simulated)

    def _legend(self, whole: _WatchList) -> Text:
        words = f"{UNITS} Changes are since the close before."
        if self.when and (untold := len(whole.rows.filter(condition(self.when, whole.rows).is_null()))):
            words = f"The condition cannot be told for {untold:,}, where a figure is unknown. {words}"
        return line(words, "dim")

    def cursor_moved(self) -> None:
        if self._has_preview:
            self.redraw()

    def trade_terms(self) -> dict[str, str]:
        return {"symbol": str(self.table.pointed or "")}

    async def action_open(self) -> None:
        if (symbol := self.table.pointed) is not None:
            await self.dashboard.open(UnderlyingView(self.dashboard, str(symbol) or None))

    def action_sort(self, by: int) -> None:
        if names := [column.name for column in self.table.listing.spans]:
            place = names.index(self.order[0]) + by if self.order[0] in names else min(by, 0)
            self._sort_by(names[place % len(names)])

    def on_table_title_clicked(self, event: Table.TitleClicked) -> None:
        if event.column == self.order[0]:
            self.action_reverse()
        else:
            self._sort_by(event.column)

    def action_reverse(self) -> None:
        self._reorder((self.order[0], not self.order[1]))

    def _sort_by(self, name: str) -> None:
        """Names, and the days until an event, start from the lowest. Other figures start from the highest."""
        self._reorder((name, name in ("symbol", "event_name", "event_days")))

    def _reorder(self, order: tuple[str, bool]) -> None:
        self.order, self.table.chosen = order, None
        self.table.scroll_home(animate=False, immediate=True)
        self.redraw()

    async def action_filter(self) -> None:
        def accept(values: dict[str, str]) -> None:
            symbols, when = values["symbols"], values["when"]
            rows = self._list.rows if self._list else pl.DataFrame()
            if _is_condition(symbols, rows):
                symbols, when = "", f"({symbols}) and ({when})" if when else symbols
            if when:
                condition(when, rows)
            self.symbols, self.when = symbols, when

        fields = {"symbols": (self.symbols, "their starts, as: AAPL MS"), "when": (self.when, "as: iv_rank > 80")}
        names = ", ".join(column.name for column in WATCHED)
        note = f"A condition names the columns of `volcli today`, whose vols are decimals. Among them: {names}."
        await self.dashboard.open(Form("Filter underlyings", fields, accept, note))

    def action_clear(self) -> None:
        self.symbols = self.when = ""
        self.redraw()


def _is_condition(text: str, rows: pl.DataFrame) -> bool:
    """Whether what was typed in place of symbols is meant as a condition, even a wrong one."""
    if not _SYMBOLS.fullmatch(text):
        return True
    try:
        condition(text, rows)
    except UsageError:
        return False
    return True


def _news(count: int, moves: pl.DataFrame) -> Text:
    """What the last import brought, with the largest moves first."""
    words = f"* {count:,} new."
    if len(moves):
        named = (f"{symbol} {cell(move, '+vol')}".lstrip() for symbol, move in moves.head(_MOVERS).rows())
        words += f" 30d vol since the snapshot before: {', '.join(named)}"
    return line(words, AMBER)
