"""One underlying's page, which Enter opens from the watch list."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import polars as pl
from rich.console import RenderableType
from textual.binding import BindingType

from volcli.api.history import VolHistory, history
from volcli.api.today import Today, today
from volcli.core.memo import Memo
from volcli.tui.controls import DayControls, InnerPage
from volcli.tui.keys import BACK_KEY, DAY_KEYS, TRADE_KEYS, key
from volcli.tui.layout import BLANK, TALL, WIDE, Part, one_line, side_by_side, stacked
from volcli.tui.session import version
from volcli.tui.table import Listing
from volcli.tui.views.chain import ChainView, expiry_terms, listed_expiries
from volcli.views.history import history_chart
from volcli.views.parts import Column, line
from volcli.views.today import (
    EXPIRY_COLUMNS,
    FIGURE_LINES,
    event_line,
    expiry_rows,
    figure_tables,
    lacking_line,
    page_charts,
    page_title,
)

if TYPE_CHECKING:
    from volcli.tui.app import Dashboard

LEAST_PREVIEW = 10
"""The fewest lines in which a preview is worth drawing."""
_FIGURE_WIDTH = 42
_SAME_TERM = 0.01
"""The days within which a listed expiry is a fitted one. Two roots may expire hours apart."""
_HISTORY = dt.timedelta(days=730)


def preview(result: Today, width: int, height: int) -> list[Part]:
    """As much of an underlying's page as fits below the watch list."""
    title, charts = one_line(page_title(result)), side_by_side(*_drawable(page_charts(result)))
    if height < FIGURE_LINES + 14:
        return [title, charts]
    return [title, _figures(result, width), BLANK, charts]


def _drawable(charts: Sequence[RenderableType]) -> list[RenderableType]:
    """The charts, or the words on why there are none."""
    return list(charts) or [line("\nNo expiry has quotes near the money.", "dim")]


def _figures(result: Today, width: int) -> Part:
    """As many of the tables of figures as there is room for, and two at least."""
    tables = figure_tables(result)[: max(width // _FIGURE_WIDTH, 2)]
    shares = [min(_FIGURE_WIDTH, width // 2)] * (len(tables) - 1)
    return side_by_side(*tables, ratios=(*shares, width - sum(shares))), FIGURE_LINES


class UnderlyingView(InnerPage, DayControls):
    """The figures of `today`, above the expiries, the term structure, the vol cone and the vol's history."""

    TITLE = "Underlying"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "open", "Chain", "Open the expiry's chain"),
        BACK_KEY,
        key("v", "next_chart", "Chart", "Show the term structure, the vol cone or the history"),
        *TRADE_KEYS,
        *DAY_KEYS,
    ]
    chart = 0

    def __init__(self, dashboard: "Dashboard", symbol: str | None) -> None:
        super().__init__(dashboard, symbol)
        self._results, self._histories = Memo[Today](), Memo[VolHistory](1)

    def draw(self, width: int, height: int) -> Sequence[Part]:
        dataset, watch = self.dataset(), self.work_watch
        moment, data, symbol = self.session.moment(dataset), dataset.name, dataset.symbol
        result = self._results.get(
            (version(dataset), moment), lambda: today(moment, data=data, symbol=symbol, watch=watch)
        )
        past = self._histories.get(version(dataset), lambda: history(data=data, symbol=symbol, watch=watch)).table
        past = past.filter(pl.col("date").is_between(result.date - _HISTORY, result.date))
        charts = _drawable([*page_charts(result), *([history_chart(past)] if past["date"].n_unique() > 1 else [])])
        turn = self.chart % len(charts)
        first, *others = charts[turn:] + charts[:turn]
        beside = stacked(first, side_by_side(*others)) if others and width >= WIDE and height > TALL else first
        expiries = listed_expiries(dataset, moment).join_asof(
            expiry_rows(result).sort("days").drop("expiry"), on="days", strategy="nearest", tolerance=_SAME_TERM
        )
        columns = list(EXPIRY_COLUMNS)
        if expiries["root"].n_unique() > 1:
            columns.insert(1, Column("root"))
        listing = Listing.of(expiries, columns, width, expiries.select("expiry", "root").rows())
        listing = replace(listing, start=(expiries["days"] - 30).abs().arg_min() or 0, beside=beside)
        above = [one_line(page_title(result)), _figures(result, width)]
        below = [one_line(line(event_line(result))), self.noted(result.notes, width, height)]
        if height <= TALL:
            return [*above, listing, *below]
        return [*above, BLANK, listing, *below, one_line(line(lacking_line(result), "dim"))]

    def trade_terms(self) -> dict[str, str]:
        match self.table.pointed:
            case (dt.date() as expiry, str() | None as root):
                return expiry_terms(self.symbol, expiry, root)
        return super().trade_terms()

    def action_next_chart(self) -> None:
        self.chart += 1
        self.redraw()

    async def action_open(self) -> None:
        match self.table.pointed:
            case (dt.date() as expiry, str() | None as root):
                await self.dashboard.open(ChainView(self.dashboard, self.symbol, expiry, root))
