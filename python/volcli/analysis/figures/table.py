"""Reading the table of figures, which is first brought up to date."""

import datetime as dt
from collections.abc import Collection, Sequence
from contextlib import suppress

import polars as pl

from volcli.analysis.figures.columns import RESTS_ON_EVENTS
from volcli.core.checks import as_names
from volcli.core.errors import StoreError
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.store.catalogue import Catalogue, is_of
from volcli.store.events import events_for
from volcli.store.figures import read_figures, stamp_of, write_figures

_EVERY_DAY = (dt.date.min, dt.date.max)
_LOOKING_BACK = dt.timedelta(days=380)
"""How far before its own day a figure reads."""


class Figures:
    """The figures of one version of a data set, for all its underlyings or for some, by their stored `symbol`.

    If only those `within` a range of days will be asked for, the rest of a long history is not fitted yet.
    Nor are events implied yet if it is not `with_events`, and then the columns that rest on them are refused.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        symbol: str | Collection[str] | None,
        threads: int,
        watch: Watch = UNWATCHED,
        within: tuple[dt.date, dt.date] | None = None,
        *,
        with_events: bool = True,
    ) -> None:
        self._span = _EVERY_DAY if within is None else _span_to_fit(catalogue, *within)
        self.catalogue, self._symbol, self._threads, self._watch = catalogue, symbol, threads, watch
        self._is_ours = is_of(symbol)
        self._calendar = events_for(catalogue)
        self._with_events, complete = with_events, stamp_of(catalogue, self._calendar)
        self._stamp = complete if with_events else f"{complete} without events"
        self._is_current = pl.col("stamp").is_in([complete, self._stamp])
        self._computed: pl.DataFrame | None = None
        held = read_figures(catalogue, self._is_ours & self._is_current, ["symbol"])
        if held is None or held["symbol"].n_unique() < (
            len(catalogue.underlyings) if symbol is None else len(as_names(symbol))
        ):
            self._computed = self._updated()

    def rows(self, wanted: pl.Expr, columns: Sequence[str]) -> pl.DataFrame:
        """Some columns, with the snapshots' key among them, of the rows that meet a condition, in order of that key."""
        if not self._with_events and any(map(RESTS_ON_EVENTS.match, columns)):
            raise ValueError("these figures were opened without events")
        if self._computed is None:
            stored = read_figures(self.catalogue, wanted & self._is_ours, [*columns, "stamp"])
            # Another process may have stored the figures of another version since.
            if stored is not None and stored.select(self._is_current.all()).item():
                return stored.drop("stamp").sort(SNAPSHOT_KEY)
            self._computed = self._updated()
        return self._computed.filter(wanted).select(columns)

    def _updated(self) -> pl.DataFrame:
        from volcli.analysis.figures.updating import updated  # It loads the fit, which a stored table does not need.

        stored = read_figures(self.catalogue)
        ours = None if stored is None else stored.filter(self._is_ours)
        job = self.catalogue, self._symbol, ours, self._calendar, self._threads, self._watch, self._span
        # The rows of a shorter span lend their fits to the next update, and must not pass for the whole table.
        stamp = pl.lit(self._stamp if self._span == _EVERY_DAY else "")
        rows = updated(*job, with_events=self._with_events).with_columns(stamp=stamp)
        # A store that cannot be written only makes the next call as slow as this one.
        with suppress(StoreError):
            others = [] if stored is None else [stored.filter(~self._is_ours | ~pl.col("date").is_between(*self._span))]
            write_figures(self.catalogue, pl.concat([*others, rows], how="diagonal_relaxed"))
        return rows


def _span_to_fit(catalogue: Catalogue, first: dt.date, last: dt.date) -> tuple[dt.date, dt.date]:
    """The days that the figures of a range rest on, or every day where that is little more."""
    start, end = catalogue.span()
    first -= _LOOKING_BACK
    spared = max(first - start, dt.timedelta(0)) + (end - last)
    return (first, last) if spared > 2 * _LOOKING_BACK else _EVERY_DAY
