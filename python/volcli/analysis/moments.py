"""The table of figures as it is seen from one moment: its rows, its term structures, and its events."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from volcli.analysis.figures.columns import IS_PRICED, unnested
from volcli.analysis.figures.earlier import RECENT, past_events
from volcli.analysis.figures.table import Figures
from volcli.analysis.universe import Market
from volcli.core.checks import DateLike
from volcli.core.notes import Note
from volcli.core.rows import first_and_last
from volcli.core.units import DAYS_PER_YEAR
from volcli.core.watch import Watch
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset

NAMED = pl.col("symbol").replace("", None)
"""The symbol as results give it: null for an underlying that nothing names."""


@dataclass(frozen=True)
class Moment:
    """The figures of a data set, seen from one snapshot of each of its underlyings, or of one."""

    figures: Figures
    snapshots: pl.DataFrame
    """The key of each snapshot."""
    is_single: bool
    notes: list[Note]

    @classmethod
    def at(cls, when: DateLike, catalogue: Catalogue, symbol: str | None, threads: int, watch: Watch) -> "Moment":
        """The snapshots of a day, of a day and time, or the `latest`."""
        if catalogue.covers_several(symbol):
            market = Market.at(catalogue, when)
            key, snapshots, notes = None, market.snapshots, market.notes
        else:
            dataset = Dataset(catalogue, symbol)
            key, snapshots, notes = dataset.symbol or "", dataset.find(when), dataset.stale_notes(when)
        return cls(Figures(catalogue, key, threads, watch), snapshots.select(SNAPSHOT_KEY), key is not None, notes)

    @property
    def date(self) -> dt.date:
        """The latest of the snapshots' days."""
        return self._days[1]

    def now(self, columns: Sequence[str]) -> pl.DataFrame:
        """The snapshots' own rows."""
        rows = self.figures.rows(pl.col("date").is_between(*self._days), columns)
        return rows.join(self.snapshots, on=SNAPSHOT_KEY, how="semi", maintain_order="left")

    def earlier(self, columns: Sequence[str], within: dt.timedelta | None = None) -> pl.DataFrame:
        """The closing rows of the days before each snapshot's."""
        start = dt.date.min if within is None else self._days[0] - within
        rows = self.figures.rows(pl.col("is_close") & pl.col("date").is_between(start, self.date, "left"), columns)
        rows = rows.join(self.snapshots.select("symbol", until="date"), on="symbol", maintain_order="left")
        return rows.filter(pl.col("date") < pl.col("until")).drop("until")

    @property
    def _days(self) -> tuple[dt.date, dt.date]:
        return first_and_last(self.snapshots)


def coming_events(moment: Moment) -> pl.DataFrame:
    """The events of a moment's snapshots, nearest first.

    One of the whole market is listed where it is priced, and always for a single underlying with none of its own.
    """
    found = unnested(moment.now([*SNAPSHOT_KEY, "events"]), "events")
    if not moment.is_single or found["is_own"].any():
        found = found.filter(IS_PRICED)
    move = pl.col("move")
    return found.sort("event_date", "at", "symbol", "name").select(
        NAMED,
        pl.col("event_date").alias("date"),
        "move",
        "name",
        "when",
        "is_own",
        is_priced=IS_PRICED,
        days=(pl.col("event_date") - pl.col("date")).dt.total_days(),
        move_error=(move**2 + pl.col("error")).sqrt() - move,
        after=pl.when(pl.col("after") < pl.col("at")).then(pl.col("after").dt.date()),
    )


def events_around(moment: Moment) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A moment's coming events, each with the record of its earlier namesakes, and those past events, latest first."""
    columns = [*SNAPSHOT_KEY, "events", "ex_events_30", "return", "sessions"]
    rows = pl.concat([moment.earlier(columns), moment.now(columns)]).sort(SNAPSHOT_KEY)
    coming, past = coming_events(moment), past_events(rows, moment.figures.catalogue.venues).with_columns(NAMED)
    past = past.join(coming, on=["symbol", "name"], how="semi", nulls_equal=True).vstack(past.filter("is_own"))
    past = past.unique().sort("date", "symbol", "name", descending=[True, False, False])
    records = (
        past.drop_nulls(["expected", "realized"])
        .group_by("symbol", "name")
        .agg((pl.col("expected", "realized") ** 2).mean().sqrt().name.prefix("earlier_"), earlier=pl.len())
    )
    coming = coming.join(records, on=["symbol", "name"], how="left", nulls_equal=True, maintain_order="left")
    return coming.with_columns(pl.col("earlier").fill_null(0)), past


def term_structures(moment: Moment) -> pl.DataFrame:
    """One underlying's `atm` vol at each expiry, at a moment and at the close before."""
    columns = [*SNAPSHOT_KEY, "smiles"]
    smiles = unnested(pl.concat([moment.now(columns), moment.earlier(columns, RECENT).tail(1)]), "smiles")
    return smiles.select("date", "expiry", days=pl.col("tau") * DAYS_PER_YEAR, atm="atm")
