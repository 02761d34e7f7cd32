"""A survey: snapshots judged at once without a model, at all three levels.

What it finds of a snapshot is the same to the bit, whichever others are surveyed with it.
"""

import datetime as dt
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.edges import with_verdicts
from volcli.analysis.levels import (
    expiry_gaps,
    next_events,
    ranked_expiries,
)
from volcli.analysis.smiles import fit_smiles
from volcli.core.notes import Note, counted
from volcli.core.rows import in_blocks
from volcli.market.pricing import FUTURES_NOTE
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.market.snapshot import CHAIN_COLUMNS, with_noise
from volcli.market.venue import Venue, symbols_by_venue
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Universe
from volcli.store.pool import witnesses_of
from volcli.store.screens import Findings

PER_UNIT = Note("The size of a contract is not known, so money is for one unit of the underlying.", "no multiplier")
_AT_MID = Note(
    "These quotes have no bid and ask, so edges are at mid, and a real spread could take all of one.", "at mid"
)
_QUOTES_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Survey:
    """Some snapshots with their quotes, expiries and surfaces. Each table is in order of `snapshot`."""

    snapshots: pl.DataFrame
    """Each one's key, number, `spot`, `currency` and next `event`, and whether its options are `on_futures`."""
    chain: pl.DataFrame
    expiries: pl.DataFrame
    surfaces: pl.DataFrame

    @classmethod
    def of(
        cls,
        snapshots: pl.DataFrame,
        chain: pl.DataFrame,
        surfaces: pl.DataFrame,
        calendar: pl.DataFrame,
        venues: Mapping[str, Venue],
    ) -> "Survey":
        """The survey of numbered snapshots, from their judged quotes and some gaps of surfaces."""
        rows = next_events(snapshots.select(*SNAPSHOT_KEY, "snapshot", "spot", "on_futures"), calendar, venues)
        rows = rows.with_columns(currency=pl.Series([venues[symbol].currency for symbol in rows["symbol"]]))
        named = pl.col("symbol").replace("", None)
        expiries = rows[*SNAPSHOT_KEY, "snapshot"].join(
            expiry_gaps(chain, venues), on=SNAPSHOT_KEY, maintain_order="left_right"
        )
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
            about |= {"time": rows["time"][0].time(), "spot": rows["spot"][0]}
        surfaces = surfaces[np.argsort(-surfaces["size"].to_numpy(), kind="stable")]
        notes = _quote_notes(chain, on_futures=rows["on_futures"].all())
        return Findings(chain, ranked_expiries(own(self.expiries), evidence), surfaces, evidence, about, notes)


def with_terms(chain: pl.DataFrame, snapshots: pl.DataFrame) -> pl.DataFrame:
    """The quotes with the `event` and `currency` of their snapshots."""
    return chain.hstack(snapshots["event", "currency"][snapshots["snapshot"].search_sorted(chain["snapshot"])])


def with_feeds(catalogue: Catalogue, snapshots: pl.DataFrame) -> pl.DataFrame:
    """Stored snapshots in order of date, each with its `feed`, which it shares with its witnesses' of the same turn."""
    rows = snapshots.sort("date", "symbol", "time")
    first_witness = pl.Series(
        [witnesses_of(catalogue, symbol)[0] for symbol in rows["symbol"].to_list()], dtype=pl.String
    )
    return rows.with_columns(
        feed=pl.format("{} {} {}", "date", first_witness, pl.int_range(pl.len()).over("symbol", "date"))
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
    closes = with_feeds(catalogue, Universe(catalogue).closing(*span, symbols).filter(pl.col("sound") > 0))
    fitted = (fitted_quotes(catalogue, rows, threads) for rows in blocks_of(closes))
    return pl.concat(quotes.filter("is_frozen")["date"].unique() for quotes in fitted)


def blocks_of(snapshots: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Stored snapshots in order of date, in groups of whole days that are small enough to judge at once."""
    for span in in_blocks(snapshots["date"], snapshots["read"], _QUOTES_AT_ONCE) if len(snapshots) else ():
        yield snapshots.filter(pl.col("date").is_between(*span))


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
