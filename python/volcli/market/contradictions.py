"""Quotes that others contradict, as stale ones do, and those of contracts from before a split.

A quote is contradicted only if no surface that is free of arbitrage passes through its spread and the spreads of the
quotes that are not. The core has the one search for them. The default fit runs it first, for every command, and sets
them aside. A screen must not: a true mispricing is contradicted too, and only the rest of its feed tells them apart.
"""

from collections.abc import Iterable, Mapping
from types import SimpleNamespace

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli import _core
from volcli.core.notes import Note, counted
from volcli.core.units import Flags, Floats

SMILE_COLUMNS = ["tau", "k", "iv", "noise", "iv_bid", "iv_ask"]
"""What the core reads of a quote."""
_KIND = "contradicted quotes"
_GROSS = 0.05
"""The arbitrage, as a share of an option's time value, beyond what seconds between two live quotes can explain."""


def smile_columns(quotes: pl.DataFrame) -> dict[str, Floats]:
    """The columns that the core reads, with NaN for null."""
    return {name: np.asarray(quotes[name].to_numpy(), np.float64) for name in SMILE_COLUMNS}


def batch_of(quotes: Mapping[str, Floats], sizes: npt.ArrayLike, on_futures: npt.ArrayLike) -> SimpleNamespace:
    """Such columns as the core takes them, for underlyings that are runs of `sizes` rows in order of `tau` and `k`."""
    return SimpleNamespace(sizes=np.asarray(sizes, np.uint32), on_futures=np.asarray(on_futures, np.bool_), **quotes)


def marks_of(rows: Mapping[str, Floats], excesses: Floats) -> Flags:
    """Whether each row is a contradicted quote, by the core's `excesses`."""
    return np.asarray((excesses > 0) & np.isfinite(rows["iv"]))


def is_grossly_contradicted(quotes: pl.DataFrame, smiles: pl.Series, threads: int) -> pl.Series:
    """For each kept quote, whether those of its own smile contradict it by much. A smile's rows are in order of `k`."""
    sizes = smiles.rle().struct.field("len").to_numpy()
    batch = batch_of(smile_columns(quotes), sizes, np.zeros(len(sizes)))
    return pl.Series(_core.quote_excesses(batch, threads) > _GROSS)


def contradiction_notes(count: int) -> list[Note]:
    """A note on the contradicted quotes, if there are any."""
    words = f"Set aside as perhaps stale: {counted(count, 'quote')} in arbitrage with others."
    return [Note(words, _KIND, quotes=count)] if count else []


def on_contradictions(notes: Iterable[str]) -> list[Note]:
    """The note among a surface's that counts its contradicted quotes, if it has one."""
    return [note for note in notes if isinstance(note, Note) and note.kind == _KIND]
