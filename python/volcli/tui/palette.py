"""What the command palette finds: views, the actions of the one in front, data sets and underlyings."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, cast

from textual.binding import Binding
from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content
from textual.types import IgnoreReturnCallbackType

from volcli.store import catalogue as store
from volcli.views.text import clean

if TYPE_CHECKING:
    from volcli.tui.app import Dashboard

_MOST_UNDERLYINGS = 12


class Commands(Provider):
    """The views, the data sets, and whatever one key does."""

    def _commands(self) -> Iterator[tuple[str, IgnoreReturnCallbackType]]:
        dashboard = cast("Dashboard", self.app)
        for number, title in enumerate(dashboard.titles, 1):
            yield f"Show {title} ({number})", partial(dashboard.action_show, title)
        for node in (dashboard.view, dashboard):
            for binding in Binding.make_bindings(node.BINDINGS):
                shown = binding.key_display or binding.key
                # A pair of keys, such as those of the previous and the next day, is no single command.
                if binding.tooltip and " " not in shown and binding.action != "command_palette":
                    yield f"{binding.tooltip} ({shown})", partial(dashboard.run_action, binding.action, node)
        for name in sorted({*store.DEMOS, *store.names()}):
            yield f"Use data set {name}", partial(dashboard.use_dataset, name)

    async def discover(self) -> Hits:
        for words, command in self._commands():
            yield DiscoveryHit(Content(words), command, words)

    async def search(self, query: str) -> Hits:
        matcher = self.matcher(query)
        for words, command in self._commands():
            if score := matcher.match(words):
                yield Hit(score, Content(words), command, words)


class Underlyings(Provider):
    """The symbols that start with what is typed, the shortest first and ahead of any command."""

    async def search(self, query: str) -> Hits:
        dashboard = cast("Dashboard", self.app)
        if (stored := dashboard.session.stored_data) is None:
            return
        symbols = stored.holdings.newest["symbol"]
        found = sorted(symbols.filter(symbols.str.starts_with(query.strip().upper())), key=len)
        for symbol in found[:_MOST_UNDERLYINGS]:
            words = f"{clean(symbol)}: its page"
            yield Hit(1e6 - len(symbol), Content(words), partial(dashboard.show_underlying, symbol), words)
