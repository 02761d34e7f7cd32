"""A spread's price and a rule's backtest, which a form opens over any view."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from textual.binding import BindingType

from volcli.analysis.backtest.trades import Rules
from volcli.analysis.legs import lack_an_expiry, parse_legs
from volcli.api.backtest import Backtest, backtest
from volcli.api.price import Spread, price
from volcli.core import defaults
from volcli.core.errors import UsageError
from volcli.core.memo import Memo
from volcli.tui.arrivals import Version
from volcli.tui.controls import DayControls, InnerPage
from volcli.tui.dialogs import Form
from volcli.tui.keys import BACK_KEY, DAY_KEYS, TRADE_KEYS
from volcli.tui.layout import Part, one_line
from volcli.tui.session import version
from volcli.views.backtest import backtest_view
from volcli.views.parts import heading
from volcli.views.spread import spread_view

if TYPE_CHECKING:
    from volcli.tui.app import Dashboard

_LEGS = {"legs": ("-1 25dP, -1 25dC", "as: +1 400P, -1 25dP, -1 atmC")}


class _TradePage(InnerPage):
    """The result of a form. Another such form starts from its values, and its page takes this one's place."""

    QUESTION: ClassVar[str]
    FIELDS: ClassVar[Mapping[str, tuple[str, str]]]
    """The form's fields, each with its usual value and a hint."""

    def __init__(self, dashboard: "Dashboard", terms: dict[str, str]) -> None:
        super().__init__(dashboard, terms["symbol"].upper() or None)
        self.terms = terms

    @classmethod
    def form(cls, dashboard: "Dashboard") -> Form:
        """The form that opens this page, filled in from the view in front."""
        behind = dashboard.view
        known = cls.taken_over(behind.trade_terms())

        async def show(terms: dict[str, str]) -> None:
            if isinstance(behind, _TradePage):
                behind.action_back()
            await dashboard.open(cls(dashboard, terms))

        def accept(terms: dict[str, str]) -> None:
            parse_legs(terms["legs"])
            dashboard.call_later(show, known | terms)

        fields = {name: (known.get(name, usual), hint) for name, (usual, hint) in cls.FIELDS.items()}
        return Form(cls.QUESTION, fields, accept)

    @classmethod
    def taken_over(cls, terms: dict[str, str]) -> dict[str, str]:
        """The terms of another view that make sense for this one."""
        return terms

    def trade_terms(self) -> dict[str, str]:
        return self.terms

    def term(self, field: str) -> str | None:
        """The field that gives the legs an expiry, or None if they need none. The form fills it in unasked."""
        return self.terms[field] if self.terms[field] and lack_an_expiry(parse_legs(self.terms["legs"])) else None


class SpreadView(_TradePage, DayControls):
    """The result of `price` for some legs, on the day that all views share."""

    TITLE = "Spread"
    QUESTION = "Price a spread"
    FIELDS: ClassVar = _LEGS | {
        "expiry": ("30d", "a date, or a term"),
        "symbol": ("", "empty for the most quoted"),
        "root": ("", "as SPXW, if two share the expiry"),
    }
    BINDINGS: ClassVar[list[BindingType]] = [BACK_KEY, *TRADE_KEYS, *DAY_KEYS]

    def __init__(self, dashboard: "Dashboard", terms: dict[str, str]) -> None:
        super().__init__(dashboard, terms)
        self._results = Memo[Spread]()

    def draw(self, width: int, height: int) -> Sequence[Part]:
        dataset, terms = self.dataset(), self.terms
        moment = self.session.moment(dataset)

        def priced() -> Spread:
            spread = price(
                moment,
                legs=terms["legs"],
                expiry=self.term("expiry"),
                root=terms["root"] or None,
                data=dataset.name,
                symbol=dataset.symbol,
                watch=self.work_watch,
            )
            assert isinstance(spread, Spread)
            return spread

        result = self._results.get((version(dataset), moment), priced)
        return [spread_view(replace(result, notes=[])), self.noted(result.notes, width, height)]


class BacktestView(_TradePage):
    """The result of `backtest` for a rule, on all the days of one underlying or of all."""

    TITLE = "Backtest"
    QUESTION = "Backtest a rule"
    FIELDS: ClassVar = _LEGS | {
        "days": (str(defaults.BACKTEST_DAYS), "to expiry, at each entry"),
        "when": ("", "as: iv_rank > 50; empty for always"),
        "hedge": ("none", "none or daily"),
        "symbol": ("", "empty for all"),
    }
    BINDINGS: ClassVar[list[BindingType]] = [BACK_KEY, *TRADE_KEYS]

    def __init__(self, dashboard: "Dashboard", terms: dict[str, str]) -> None:
        super().__init__(dashboard, terms)
        self._results = Memo[Backtest](1)

    @classmethod
    def taken_over(cls, terms: dict[str, str]) -> dict[str, str]:
        """The terms, but for legs with fixed strikes, which make one trade and no rule."""
        is_rule = "legs" not in terms or not any(leg.strike for leg in parse_legs(terms["legs"]))
        return {name: value for name, value in terms.items() if is_rule or name != "legs"}

    def draw(self, width: int, height: int) -> Sequence[Part]:
        result, terms = self._results.get(Version.of(self.session.data), self._tested), self.terms
        rule, days = f"{self.symbol or ''} {terms['legs']}".lstrip(), self.term("days")
        about = [days and f"at {days} days", terms["when"] and f"when {terms['when']}"]
        title = heading(rule, ", ".join(filter(None, about)))
        return [
            one_line(title),
            backtest_view(replace(result, notes=[]), details=True),
            self.noted(result.notes, width, height),
        ]

    def _tested(self) -> Backtest:
        terms = self.terms
        if not terms["days"].isdecimal():
            raise UsageError(f"The days to expiry cannot be {terms['days']!r}.", "Press B, and give a whole number.")
        return backtest(
            Rules(hedge=terms["hedge"] or None),
            legs=terms["legs"],
            days=int(days) if (days := self.term("days")) else None,
            when=terms["when"] or None,
            data=self.session.data,
            symbol=self.symbol,
            watch=self.work_watch,
        )
