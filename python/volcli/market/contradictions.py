"""Quotes that the others of their expiry contradict: stale ones, and those of contracts from before a split."""

from dataclasses import replace

import polars as pl

from volcli import _core
from volcli.core.errors import FitError
from volcli.core.notes import Note, counted
from volcli.market.quotes import CONTRACT, IS_CALL
from volcli.market.snapshot import Snapshot

_OFFERED = ["kept", "zero bid", "wide spread", "in the money"]


def is_contradicted(chain: pl.DataFrame) -> pl.Series:
    """For each quote, whether its bid is over 5% above what its payoff costs from others, or its ask makes several so.

    Each expiry's rows are together. No model is involved, and quotes without a spread are never contradicted.
    """
    expiry = pl.struct(pl.col("symbol", "root").to_physical(), "time", "tau").rle_id()
    columns = chain.select(
        "strike",
        is_call=IS_CALL,
        bid=pl.col("bid").cast(pl.Float64),
        ask=pl.when(pl.col("status").is_in(_OFFERED)).then("ask").cast(pl.Float64),
        expiry=expiry,
    )
    return pl.Series(_core.contradicted_quotes(*(column.to_numpy() for column in columns)))


def without_contradictions(snapshot: Snapshot) -> Snapshot:
    """The snapshot without its contradicted quotes."""
    marks = is_contradicted(snapshot.chain)
    if not marks.any():
        return snapshot
    quotes = snapshot.quotes.join(snapshot.chain.filter(marks), on=CONTRACT, how="anti", maintain_order="left")
    if quotes.is_empty():
        raise FitError(
            f"On {snapshot.date} other strikes contradict every quote that could be fitted.", "Choose another day."
        )
    return replace(snapshot, quotes=quotes, chain=snapshot.chain.filter(~marks))


def contradiction_notes(count: int) -> list[Note]:
    """A note on the quotes that a fit left out as contradicted, if there are any."""
    words = (
        f"Left out of the fit: {counted(count, 'quote')} that other strikes contradict. Such quotes are often stale."
    )
    return [Note(words, "contradicted quotes", quotes=count)] if count else []
