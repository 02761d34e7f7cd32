"""What the days before a screen's add to it: the usual level of each surface, and the evidence on gaps."""

import datetime as dt
from collections.abc import Collection

import polars as pl

from volcli.analysis.evidence import HORIZONS, Outcomes, gaps_of, no_evidence
from volcli.analysis.figures.table import Figures
from volcli.analysis.levels import (
    CLOSES_RECALLED,
    FIGURES,
    LONGEST_RECALL,
    expiry_gaps,
    no_figures,
    surface_gaps,
)
from volcli.api.screen_survey import blocks_of, fitted_quotes, judged_quotes, with_feeds
from volcli.core.watch import Watch
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.store.catalogue import Catalogue, is_of
from volcli.store.screens import read_gaps, write_gaps

_SNAPSHOTS_RECALLED, _QUOTES_RECALLED = 60, 500_000
"""The most snapshots of an underlying, and sound quotes of it and its peers, that evidence is drawn from."""


class EarlierDays:
    """What the days before some days say of their surfaces and gaps, for some underlyings among their peers."""

    def __init__(
        self,
        catalogue: Catalogue,
        symbols: Collection[str] | None,
        peers: Collection[str] | None,
        days: list[dt.date],
        last: dt.date,
        threads: int,
        watch: Watch,
    ) -> None:
        """Without `symbols` and `peers`, it is for all underlyings. Surfaces are measured up to the `last` day."""
        index = catalogue.snapshots(peers, days[0] - 2 * LONGEST_RECALL, last).filter(pl.col("sound") > 0)
        self._starts = _starts_of_recall(index, days)
        self._outcomes: Outcomes | None = None
        earlier = index.filter(pl.col("date").is_between(min(self._starts.values()), days[-1], "left"))
        if earlier.is_empty():
            self.surfaces = surface_gaps(no_figures(earlier))
            return
        since = _start_of_closes(index.filter(is_of(symbols)), min(self._starts.values()))
        table = Figures(catalogue, symbols, threads, watch, (since, last), fits=False)
        self.surfaces = surface_gaps(table.rows(pl.col("date").is_between(since, last), [*SNAPSHOT_KEY, *FIGURES]))
        if len(gaps := stored_gaps(catalogue, with_feeds(catalogue, earlier), threads, watch).filter(is_of(symbols))):
            self._outcomes = Outcomes.of(gaps, self.surfaces)

    def evidence(self, symbol: str | None, day: dt.date) -> pl.DataFrame:
        """The evidence of one underlying or of all, as it stands on one of the days."""
        return self._outcomes.evidence(symbol, self._starts[day], day) if self._outcomes else no_evidence()


def stored_gaps(catalogue: Catalogue, snapshots: pl.DataFrame, threads: int, watch: Watch) -> pl.DataFrame:
    """The gaps of some whole days in order. Each day's are judged once and stored, so a new day costs only itself."""
    days = snapshots.partition_by("date", as_dict=True)
    found = {date: gaps for (date,), rows in days.items() if (gaps := read_gaps(catalogue, rows)) is not None}
    missing = snapshots.filter(~pl.col("date").is_in(list(found)))
    for block in blocks_of(missing):
        watch.report("Judging earlier days", len(found), len(days))
        judged = judged_quotes(catalogue, fitted_quotes(catalogue, block, threads), threads)
        all_gaps = gaps_of(judged, expiry_gaps(judged, catalogue.venues))
        by_day = all_gaps.partition_by("date", as_dict=True)
        for date in block["date"].unique():
            found[date] = by_day.get((date,), all_gaps.clear())
            write_gaps(catalogue, days[date,], found[date])
    return pl.concat((found[date] for date in sorted(found)), rechunk=True)


def _start_of_closes(index: pl.DataFrame, day: dt.date) -> dt.date:
    """The first of the closes against which the surfaces of a day are measured."""
    recalled = pl.col("date").unique().top_k(CLOSES_RECALLED).min()
    return min([day, *index.filter(pl.col("date") < day).group_by("symbol").agg(recalled)["date"]])


def _starts_of_recall(index: pl.DataFrame, days: list[dt.date]) -> dict[dt.date, dt.date]:
    """For each day, the first of its evidence: as far back as the limits allow, and enough for the longest horizon."""
    sizes = index.group_by("date").agg(pl.sum("sound"), steps=pl.len() / pl.n_unique("symbol")).sort("date").rows()
    starts = {}
    for day in days:
        starts[day], quotes, steps = day, 0, 0.0
        for date, more_quotes, more_steps in reversed([row for row in sizes if row[0] < day]):
            has_room = steps < _SNAPSHOTS_RECALLED and quotes < _QUOTES_RECALLED
            if day - date > LONGEST_RECALL or not (has_room or steps <= max(HORIZONS.values())):
                break
            starts[day], quotes, steps = date, quotes + more_quotes, steps + more_steps
    return starts
