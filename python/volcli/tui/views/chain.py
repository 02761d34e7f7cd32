"""One expiry's chain, and one strike of it, which Enter opens from an underlying's page."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import polars as pl
from rich.console import RenderableType
from textual.binding import BindingType

from volcli.api.chain import Chain, chain
from volcli.core.checks import DateLike
from volcli.core.memo import Memo
from volcli.core.units import DAYS_PER_YEAR
from volcli.store.datasets import Dataset
from volcli.tui.controls import InnerPage, SmileControls
from volcli.tui.keys import BACK_KEY, DAY_KEYS, EXPIRY_KEYS, SMILE_KEYS, key
from volcli.tui.layout import TALL, Part, one_line, side_by_side, stacked
from volcli.tui.session import version
from volcli.tui.table import Listing
from volcli.views.chain import by_strike, central_row, chain_columns, chain_terms, chain_title
from volcli.views.parts import line, page
from volcli.views.quote import neighbour_rows, quote_table, quote_title, strike_charts

if TYPE_CHECKING:
    from volcli.tui.app import Dashboard

_QUOTE_WIDTH = 42
_ABOVE_NEIGHBOURS = 24
"""The lines of a quote's page that its neighbours cannot have."""


def listed_expiries(dataset: Dataset, moment: DateLike) -> pl.DataFrame:
    """The `expiry`, `root` and `days` of each chain that a snapshot has, nearest first."""
    listed = dataset.catalogue.expiries(dataset.find(moment)).filter(pl.col("tau") > 0).sort("tau", "root")
    return listed.select("expiry", pl.col("root").cast(pl.String), days=DAYS_PER_YEAR * pl.col("tau"))


def expiry_terms(symbol: str | None, expiry: dt.date, root: str | None) -> dict[str, str]:
    """The terms of a trade in one expiry. Its root is named only if it is not the underlying's own."""
    return {"symbol": symbol or "", "expiry": str(expiry), "root": root if root and root != symbol else ""}


class _ExpiryPage(InnerPage, SmileControls):
    """A page on one expiry of an underlying. Where that is not listed on the chosen day, the nearest is shown."""

    def __init__(self, dashboard: "Dashboard", symbol: str | None, expiry: dt.date, root: str | None) -> None:
        super().__init__(dashboard, symbol)
        self.expiry, self.root = expiry, root
        self.chains = Memo[Chain]()
        self._listed: Sequence[tuple[dt.date, str | None]] = ()
        """The day's expiries, each with its root."""

    def chain(self) -> Chain:
        """The chosen expiry on the chosen day. Only a worker may ask."""
        dataset = self.dataset()
        moment = self.session.moment(dataset)
        self._listed = listed_expiries(dataset, moment).select("expiry", "root").rows()
        expiry, root = self._listed[self._place()]
        return self.chains.get(
            (version(dataset), moment, expiry, root),
            lambda: chain(
                moment, expiry=expiry, root=root, data=dataset.name, symbol=self.symbol, watch=self.work_watch
            ),
        )

    def _place(self) -> int:
        """The place of the listed expiry that is nearest to the chosen one, with its root if possible."""
        wanted, root = self.expiry, self.root or self.symbol
        return min(
            range(len(self._listed)), key=lambda at: (abs(self._listed[at][0] - wanted), self._listed[at][1] != root)
        )

    def charts(self, result: Chain, strike: float) -> Sequence[RenderableType]:
        return strike_charts(result, strike, self.window) or [line("\nNo quote of this expiry was fitted.", "dim")]

    def trade_terms(self) -> dict[str, str]:
        return expiry_terms(self.symbol, *(self._listed[self._place()] if self._listed else (self.expiry, self.root)))

    def action_expiry(self, by: int) -> None:
        if self._listed:
            self.expiry, self.root = self._listed[min(max(self._place() + by, 0), len(self._listed) - 1)]
            self.redraw()


class ChainView(_ExpiryPage):
    """Every strike, with calls on the left and puts on the right, and the smile where there is room or on request."""

    TITLE = "Chain"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "open", "Quote", "Open the strike's call and put"),
        BACK_KEY,
        *EXPIRY_KEYS,
        key("v", "toggle_smile", "Smile", "Show or hide the smile"),
        *DAY_KEYS,
        *SMILE_KEYS,
    ]
    is_toggled = _has_smile = False
    _drawn: tuple[Chain, int, Listing] | None = None
    """The last listing with its chain and its width, which a move of the cursor need not set again."""

    def draw(self, width: int, height: int) -> Sequence[Part]:
        result = self.chain()
        if self._drawn is None or self._drawn[0] is not result or self._drawn[1] != width:
            self._drawn = result, width, _listing(result, width)
        listing = self._drawn[2]
        self._has_smile = (height > TALL) != self.is_toggled
        parts: list[Part] = [one_line(chain_title(result)), one_line(line(chain_terms(result))), listing]
        if self._has_smile:
            strike = listing.rows[listing.position(self.table.chosen)].key
            assert isinstance(strike, float)
            parts.append((side_by_side(*self.charts(result, strike)), max(2 * height // 5, 12)))
        words = f"Calls on the left, puts on the right. Fair values from {result.model}, between bid and ask."
        parts.append(self.noted(result.notes, width, height))
        return [*parts, one_line(line(words, "dim"))] if height > TALL else parts

    def cursor_moved(self) -> None:
        if self._has_smile:
            self.redraw()

    def action_toggle_smile(self) -> None:
        self.is_toggled = not self.is_toggled
        self.redraw()

    async def action_open(self) -> None:
        if isinstance(strike := self.table.pointed, float):
            quote = QuoteView(self.dashboard, self.symbol, self.expiry, self.root, strike)
            quote.chains, quote.window = self.chains, self.window
            await self.dashboard.open(quote)


def _listing(result: Chain, width: int) -> Listing:
    """The strikes, starting on the one nearest the forward, which is bold."""
    strikes = by_strike(result)
    central, styles = central_row(strikes, result.forward)
    return replace(
        Listing.of(strikes, chain_columns(result), width, strikes["strike"].to_list(), styles), start=central
    )


class QuoteView(_ExpiryPage):
    """The call and the put of one strike in full, and their place on the smile."""

    TITLE = "Quote"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK_KEY,
        key("up,k", "strike(-1)", "Strike", "Previous or next strike", "up down"),
        key("down,j", "strike(1)"),
        key("v", "next_chart", help="Show the smile, or the quotes' distances from it"),
        *EXPIRY_KEYS,
        *DAY_KEYS,
        *SMILE_KEYS,
    ]
    chart = 0
    _strikes: Sequence[float] = ()

    def __init__(
        self, dashboard: "Dashboard", symbol: str | None, expiry: dt.date, root: str | None, strike: float
    ) -> None:
        super().__init__(dashboard, symbol, expiry, root)
        self.strike = strike

    def draw(self, width: int, height: int) -> Sequence[Part]:
        result = self.chain()
        self._strikes = result.table["strike"].unique().sort().to_list()
        strike = self._nearest()
        warnings = [] if strike == self.strike else [f"Strike {self.strike:g} is not quoted here: this is the nearest."]
        if self.expiry != result.expiry:
            warnings.append(f"Expiry {self.expiry} is not quoted on this day: this is the nearest.")
        charts = self.charts(result, strike)
        shown = stacked(*charts) if height > TALL else charts[self.chart % len(charts)]
        table: RenderableType = quote_table(result, strike)
        if height > TALL:
            table = page(table, neighbour_rows(result, strike, height - _ABOVE_NEIGHBOURS))
        body = side_by_side(table, shown, ratios=(_QUOTE_WIDTH, max(width - _QUOTE_WIDTH, 1)))
        return [
            one_line(quote_title(result, strike)),
            one_line(line(chain_terms(result))),
            body,
            self.noted([*warnings, *result.notes], width, height),
        ]

    def _nearest(self) -> float:
        return min(self._strikes, key=lambda strike: abs(strike - self.strike))

    def action_next_chart(self) -> None:
        self.chart += 1
        self.redraw()

    def action_strike(self, by: int) -> None:
        if strikes := self._strikes:
            self.strike = strikes[min(max(strikes.index(self._nearest()) + by, 0), len(strikes) - 1)]
            self.redraw()
