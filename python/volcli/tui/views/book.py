"""View 9: a file of positions, marked to the store's quotes."""

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import polars as pl
from rich.console import Group, RenderableType
from rich.padding import Padding
from textual.binding import BindingType

from volcli.api.risk import Risk, risk
from volcli.charts.palette import AMBER
from volcli.core.checks import to_date, user_path
from volcli.core.errors import UsageError
from volcli.core.memo import Memo
from volcli.store.catalogue import Catalogue
from volcli.tui.arrivals import Version
from volcli.tui.controls import DayControls
from volcli.tui.dialogs import Form
from volcli.tui.keys import DAY_KEYS, key
from volcli.tui.layout import BLANK, TALL, WIDE, Part, one_line, side_by_side, stacked, wrapped
from volcli.tui.table import Listing
from volcli.tui.views.chain import QuoteView
from volcli.tui.views.underlying import UnderlyingView
from volcli.views.parts import Rows, heading, line, page
from volcli.views.risk import group_rows, left_out, position_rows, profit_charts, risk_title, shock_tables, total_lines

if TYPE_CHECKING:
    from volcli.tui.app import Dashboard

_SECONDS_BETWEEN_LOOKS = 1
_TABLES_WIDTH = 74
_EXAMPLE = """\
symbol,expiry,strike,right,quantity
SPY,2024-03-15,450,put,-10
SPY,2024-03-15,430,put,10"""


@dataclass(frozen=True)
class _Book:
    """What the user has opened."""

    path: Path
    symbol: str | None = None
    since: dt.date | None = None

    def saved_at(self) -> int | None:
        with suppress(OSError):
            return self.path.stat().st_mtime_ns
        return None


class BookView(DayControls):
    """The result of `risk`, which is worked out again when the file is saved or quotes arrive."""

    TITLE = "Book"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("o", "ask_for_file", "Open", "Open a file of positions, or show the profit since a day"),
        key("enter", "open", "Quote", "Open the position's quote"),
        key("v", "toggle_sums", "Sums", "List the positions, or their sums by expiry or underlying"),
        *DAY_KEYS,
    ]
    shows_sums = False
    _saved_at: int | None = None
    _rows: Sequence[dict[str, object]] = ()

    def __init__(self, dashboard: "Dashboard") -> None:
        super().__init__(dashboard)
        self._book = _Book(user_path(dashboard.book), self.session.symbol) if dashboard.book else None
        self._results = Memo[Risk]()

    def on_mount(self) -> None:
        self.set_interval(_SECONDS_BETWEEN_LOOKS, self._look_at_the_file)

    def _look_at_the_file(self) -> None:
        if self.is_active and self.is_settled and self._book and self._book.saved_at() != self._saved_at:
            self.redraw()

    def source(self) -> Catalogue:
        return self.session.catalogue(self.work_watch)

    def draw(self, width: int, height: int) -> Sequence[Part]:
        if (book := self._book) is None:
            return [_welcome()]
        self._saved_at = book.saved_at()
        catalogue = self.source()
        moment, data = self.session.moment(catalogue), catalogue.name
        result = self._results.get(
            (Version.of(data), moment, book, self._saved_at),
            lambda: risk(book.path, moment, since=book.since, data=data, symbol=book.symbol, watch=self.work_watch),
        )
        sums = group_rows(result, height // 4)
        listing = self._listing(sums if self.shows_sums else position_rows(result), width)
        about = f", {book.path.name}, only {book.symbol}" if book.symbol else f", {book.path.name}"
        title = one_line(risk_title(result) + line(about, "dim"))
        above, shocks = [title, wrapped(Group(*total_lines(result)), width)], Group(*shock_tables(result))
        notes = self.noted([*left_out(result), *result.notes], width, height)
        if width < WIDE or height <= TALL:
            return [*above, listing, wrapped(shocks, width), notes]
        tables = shocks if self.shows_sums else page(shocks, sums)
        below = side_by_side(tables, stacked(*profit_charts(result)), ratios=(_TABLES_WIDTH, width - _TABLES_WIDTH))
        return [*above, BLANK, (listing, min(listing.height, height // 2)), BLANK, below, notes]

    def _listing(self, rows: Rows, width: int) -> Listing:
        """The rows. A position that is left out of the sums stands out."""
        frame = rows.frame
        self._rows = frame.to_dicts()
        is_left_out = frame["problem"].is_not_null() if "problem" in frame else pl.repeat(False, len(frame), eager=True)
        styles = [AMBER if flag else "" for flag in is_left_out]
        return Listing.of(frame, rows.columns, width, range(len(frame)), styles)

    def action_toggle_sums(self) -> None:
        self.shows_sums, self.table.chosen = not self.shows_sums, None
        self.redraw()

    async def action_open(self) -> None:
        if self._book is None:
            await self.action_ask_for_file()
        elif isinstance(place := self.table.pointed, int) and place < len(self._rows):
            match self._rows[place]:
                case {"price": None, "problem": problem}:
                    self.dashboard.say(f"It has no price: {str(problem).rstrip('.')}.")
                case {"symbol": str() | None as symbol, "expiry": dt.date() as expiry, "strike": float(strike), **row}:
                    root = str(row["root"]) if row["root"] else None
                    await self.dashboard.open(QuoteView(self.dashboard, symbol, expiry, root, strike))
                case {"symbol": str() | None as symbol}:
                    await self.dashboard.open(UnderlyingView(self.dashboard, symbol))

    async def action_ask_for_file(self) -> None:
        def accept(values: dict[str, str]) -> None:
            if not (path := user_path(values["file"])).is_file():
                raise UsageError(f"There is no file {values['file']!r}.", "Give the path of a file of positions.")
            self._book = _Book(path, values["symbol"] or None, to_date(values["since"]) if values["since"] else None)

        book = self._book
        fields = {
            "file": (str(book.path) if book else "", "as for `volcli risk`"),
            "since": (str(book.since or "") if book else "", "a day to count the profit from"),
            "symbol": ((book.symbol or "") if book else "", "one underlying, or empty for all"),
        }
        await self.dashboard.open(Form("Open a book", fields, accept))


def _welcome() -> RenderableType:
    words = "Press o to open a file of positions, or start with `volcli tui --book FILE`. It may look like this:"
    return Padding(page(heading("No book is open"), line(words), line(_EXAMPLE, "dim")), (1, 2))
