"""A survey: snapshots judged at once without a model, at all three levels, beside the days before them.

What it finds of a snapshot is the same to the bit, whichever others are surveyed with it.
"""

import datetime as dt
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.figures.table import Figures
from volcli.analysis.screen.edges import with_verdicts
from volcli.analysis.screen.evidence import HORIZONS, Outcomes, gaps_of, no_evidence
from volcli.analysis.screen.levels import (
    CLOSES_RECALLED,
    FIGURES,
    LONGEST_RECALL,
    expiry_gaps,
    no_figures,
    ranked_expiries,
    surface_gaps,
)
from volcli.analysis.screen.smiles import fit_smiles
from volcli.core.notes import Note, counted
from volcli.core.watch import Watch
from volcli.market.events import next_own_events
from volcli.market.greeks import FUTURES_NOTE
from volcli.market.quotes import IS_USABLE, SNAPSHOT_KEY
from volcli.market.snapshot import CHAIN_COLUMNS, with_noise
from volcli.market.venue import Venue, symbols_by_venue
from volcli.store.catalogue import Catalogue, is_of
from volcli.store.pool import feed_group_of
from volcli.store.screens import Findings, read_gaps, write_gaps
from volcli.store.universe import Universe, blocks_of

PER_UNIT = Note("The size of a contract is not known, so money is for one unit of the underlying.", "no multiplier")
_AT_MID = Note(
    "These quotes have no bid and ask, so edges are at mid, and a real spread could take all of one.", "at mid"
)
TERMS = ("event", "event_session", "currency")
"""The columns that quotes take from their snapshot."""
_QUOTES_AT_ONCE = 1_000_000
_SNAPSHOTS_RECALLED, _QUOTES_RECALLED = 60, 500_000
"""The most snapshots of an underlying, and sound quotes of it and its peers, that evidence is drawn from."""


@dataclass(frozen=True)
class Survey:
    """Some snapshots with their quotes, expiries and surfaces. Each table is in order of `snapshot`."""

    snapshots: pl.DataFrame
    """Each one's key, number, `spot` and `TERMS`, and whether its options are `on_futures`."""
    chain: pl.DataFrame
    expiries: pl.DataFrame
    surfaces: pl.DataFrame

    @classmethod
    def of(
        cls,
        snapshots: pl.DataFrame,
        chain: pl.DataFrame,
        expiries: pl.DataFrame,
        surfaces: pl.DataFrame,
        calendar: pl.DataFrame,
        venues: Mapping[str, Venue],
    ) -> "Survey":
        """The survey of numbered snapshots, from their judged quotes, their `expiry_gaps`, and gaps of surfaces."""
        events = next_own_events(snapshots, calendar, venues)
        events = events.select(*SNAPSHOT_KEY, event="event_date", event_session=pl.col("at").dt.date())
        rows = snapshots.select(*SNAPSHOT_KEY, "snapshot", "spot", "on_futures")
        rows = rows.join(events, on=SNAPSHOT_KEY, how="left", maintain_order="left")
        rows = rows.with_columns(currency=pl.Series([venues[symbol].currency for symbol in rows["symbol"]]))
        named = pl.col("symbol").replace("", None)
        expiries = rows[*SNAPSHOT_KEY, "snapshot"].join(expiries, on=SNAPSHOT_KEY, maintain_order="left_right")
        surfaces = rows[*SNAPSHOT_KEY, "snapshot", "event"].join(surfaces, on=SNAPSHOT_KEY, maintain_order="left")
        surfaces = surfaces.drop_nulls("size").drop("date", "time")
        return cls(rows, with_terms(chain, rows), expiries.with_columns(named), surfaces.with_columns(named))

    def findings(self, first: int, last: int, evidence: pl.DataFrame, about: dict[str, Any]) -> Findings:
        """The findings of the snapshots with a range of numbers, which are of one moment."""

        def own(table: pl.DataFrame) -> pl.DataFrame:
            start, end = np.searchsorted(table["snapshot"].to_numpy(), [first, last + 1]).tolist()
            part = table.slice(start, end - start)
            part.drop_in_place("snapshot")
            return part

        rows, chain, surfaces = own(self.snapshots), own(self.chain), own(self.surfaces)
        about = about | {
            "symbols": len(rows),
            "date": rows["date"].max(),
            "currency": ", ".join(sorted(set(rows["currency"].to_list()))),
        }
        if "symbol" in about:
            about |= {"time": rows["time"][0].time(), "instant": rows["time"][0], "spot": rows["spot"][0]}
        surfaces = surfaces[np.argsort(-surfaces["size"].to_numpy(), kind="stable")]
        notes = _quote_notes(chain, on_futures=rows["on_futures"].all())
        return Findings(chain, ranked_expiries(own(self.expiries), evidence), surfaces, evidence, about, notes)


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
        """The earlier days of `symbols` and `peers`, or else of all. Surfaces are measured up to the `last` day."""
        index = catalogue.snapshots(peers, days[0] - 2 * LONGEST_RECALL, last).filter(IS_USABLE)
        self._starts = _starts_of_recall(index, days)
        self._outcomes: Outcomes | None = None
        earlier = index.filter(pl.col("date").is_between(min(self._starts.values()), days[-1], "left"))
        if earlier.is_empty():
            self.surfaces = surface_gaps(no_figures(earlier))
            return
        since = _start_of_closes(index.filter(is_of(symbols)), min(self._starts.values()))
        table = Figures(catalogue, symbols, threads, watch, (since, last))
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
    for block in blocks_of(missing, _QUOTES_AT_ONCE):
        watch.report("Judging earlier days", len(found), len(days))
        judged = judged_quotes(catalogue, fitted_quotes(catalogue, block, threads), threads)
        found |= store_gaps(catalogue, block, gaps_of(judged, expiry_gaps(judged, catalogue.venues)))
    return pl.concat((found[date] for date in sorted(found)), rechunk=True)


def store_gaps(catalogue: Catalogue, snapshots: pl.DataFrame, gaps: pl.DataFrame) -> dict[dt.date, pl.DataFrame]:
    """Stores the gaps of some snapshots that were judged together, and gives each day's."""
    by_day, found = gaps.partition_by("date", as_dict=True), {}
    for (date,), rows in snapshots.partition_by("date", as_dict=True).items():
        found[date] = by_day.get((date,), gaps.clear())
        write_gaps(catalogue, rows, found[date])
    return found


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


def with_terms(chain: pl.DataFrame, snapshots: pl.DataFrame) -> pl.DataFrame:
    """The quotes with the `TERMS` of their snapshots."""
    return chain.hstack(snapshots.select(TERMS)[snapshots["snapshot"].search_sorted(chain["snapshot"])])


def with_feeds(catalogue: Catalogue, snapshots: pl.DataFrame) -> pl.DataFrame:
    """Stored snapshots in order of date, each with its `feed`, which its group's of the same turn share."""
    rows = snapshots.sort("date", "symbol", "time")
    first_of_group = pl.Series(
        [feed_group_of(catalogue, symbol)[0] for symbol in rows["symbol"].to_list()], dtype=pl.String
    )
    return rows.with_columns(
        feed=pl.format("{} {} {}", "date", first_of_group, pl.int_range(pl.len()).over("symbol", "date"))
    )


def fitted_quotes(catalogue: Catalogue, snapshots: pl.DataFrame, threads: int) -> pl.DataFrame:
    """The sound quotes of stored snapshots that have their `feed`, with fair vols. `snapshot` is the row of each."""
    keys = snapshots.with_row_index("snapshot").select(
        pl.col("symbol").cast(pl.Categorical), "time", "implied_spot", "snapshot", pl.col("feed").rank("dense")
    )
    universe = Universe(catalogue, catalogue.settings.filters.every_sound_quote())
    quotes = universe.kept_in_any_order(snapshots, CHAIN_COLUMNS)
    quotes = quotes.join(keys, on=["symbol", "time"], maintain_order="left")
    parts = (
        with_noise(quotes.filter(is_own), venue.on_futures)
        for venue, is_own in symbols_by_venue(snapshots["symbol"], catalogue.venues).items()
    )
    return fit_smiles(pl.concat(parts), threads)


def judged_quotes(catalogue: Catalogue, fitted: pl.DataFrame, threads: int) -> pl.DataFrame:
    """Fitted quotes with their verdicts. Those of one venue are judged at once."""
    parts = [
        with_verdicts(fitted.filter(is_own), venue, threads)
        for venue, is_own in symbols_by_venue(fitted["symbol"], catalogue.venues).items()
    ]
    return parts[0] if len(parts) == 1 else pl.concat(parts).sort("snapshot", maintain_order=True)


def frozen_closes(
    catalogue: Catalogue, symbols: Collection[str], span: tuple[dt.date, dt.date], threads: int
) -> pl.Series:
    """The days of a span at whose close some underlyings together show that their feed freezes quotes."""
    closes = with_feeds(catalogue, Universe(catalogue).closing(*span, symbols).filter(IS_USABLE))
    fitted = (fitted_quotes(catalogue, rows, threads) for rows in blocks_of(closes, _QUOTES_AT_ONCE))
    return pl.concat(quotes.filter("is_frozen")["date"].unique() for quotes in fitted)


def _quote_notes(judged: pl.DataFrame, *, on_futures: bool) -> list[Note]:
    notes = []
    if not judged["ask"].count():
        notes.append(_AT_MID)
    if on_futures:
        notes.append(FUTURES_NOTE)
    if judged["multiplier"].has_nulls():
        notes.append(PER_UNIT)
    if stale := int(judged["is_stale"].sum()):
        words = f"Set aside as stale: {counted(stale, 'quote')}. Some may remain, so check a row against a live market."
        notes.append(Note(words, "stale quotes", quotes=stale))
    if unjudged := judged["fair_iv"].null_count() - stale:
        words = f"{counted(unjudged, 'quote')} cannot be judged, with too few neighbours in the same expiry."
        notes.append(Note(words, "too few neighbours", quotes=unjudged))
    return notes
