"""How well an import recovers the vols of random chains that QuantLib priced, and whether any becomes a pick."""

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import volcli
from benchmarks.drawn_chains import DAY, Market, draw_chain, draw_market
from benchmarks.measuring import row, table
from volcli.core.errors import DataError
from volcli.market.snapshot import Snapshot
from volcli.store.datasets import Dataset

CHAINS = 2000
_LEAST_BID = 0.05
_TOLERANCE = 0.001
_CLOSE = dt.datetime.combine(DAY, dt.time(16))
_VENUE = """
title = "Open every day, so that any day can be an expiry"
zone = "UTC"
calendar = "everyday"
opens = 08:00:00
closes = 16:00:00
currency = "USD"
multiplier = 100
tick = 0.01
exercise = "american"
underlying = "{underlying}"
"""


@dataclass(frozen=True)
class Outcome:
    """What became of one chain. A vol is liquid if its quote is out of the money and bid at five cents or more."""

    liquid: int
    wrong: int
    """The liquid vols that are further from the truth than a tenth of a point and than their own half spread."""
    picks: int


def as_quoted(market: Market, chain: pl.DataFrame) -> pl.DataFrame:
    """The chain as a vendor would give it, with the stale spot, or for futures each expiry's stale future."""
    staleness = market.stated_spot / market.spot
    return chain.select(
        "strike",
        "right",
        "bid",
        "ask",
        quote_datetime=_CLOSE - dt.timedelta(hours=market.hours_left),
        expiry=pl.lit(DAY) + pl.duration(days="days"),
        underlying_price=pl.col("forward") * staleness if market.on_futures else market.stated_spot,
    )


def import_drawn(
    market: Market, chain: pl.DataFrame, name: str, rate: float | None = None, dividends: str | None = None
) -> Snapshot:
    """Imports a chain as it was quoted, and returns it with every sound quote."""
    with TemporaryDirectory() as folder:
        venue = Path(folder, "drawn.toml")
        venue.write_text(_VENUE.format(underlying="futures" if market.on_futures else "spot"))
        options = volcli.ImportOptions(name, venue=venue, rate=rate, dividends=dividends)
        volcli.import_chains(as_quoted(market, chain), options, threads=1)
    dataset = Dataset(name)
    return dataset.through(dataset.filters.every_sound_quote()).snapshot(DAY)


def outcome(market: Market, chain: pl.DataFrame, *, with_rate: bool) -> Outcome | None:
    """Imports and screens a chain. None if the import asks for the rate."""
    try:
        quotes = import_drawn(market, chain, "drawn", rate=market.rate if with_rate else None).quotes
    except DataError as error:
        if with_rate or "interest rate" not in error.cause:
            raise
        return None
    picks = volcli.screen(DAY, data="drawn", threads=1).flagged
    volcli.remove_dataset("drawn")
    truth = chain.select("strike", "right", "vol", expiry=pl.lit(DAY) + pl.duration(days="days"))
    liquid = quotes.filter(pl.col("bid") >= _LEAST_BID).cast({"right": pl.String})
    liquid = liquid.join(truth, on=["expiry", "strike", "right"])
    half_spread = (pl.col("iv_ask") - pl.col("iv_bid")).fill_nan(None) / 2
    is_wrong = (pl.col("iv") - pl.col("vol")).abs() > pl.max_horizontal(half_spread, _TOLERANCE)
    return Outcome(len(liquid), len(liquid.filter(is_wrong)), picks)


def report(drawn: Iterable[tuple[Market, pl.DataFrame]]) -> None:
    """Prints the outcomes, with and without the rate, for each kind of chain."""
    rows = []
    for market, chain in drawn:
        for with_rate in (True, False):
            found = outcome(market, chain, with_rate=with_rate)
            rows.append(
                {"with_rate": with_rate, "kind": _kind(market), **vars(found or Outcome(0, 0, 0)), "asks": not found}
            )
    outcomes = pl.DataFrame(rows)
    outcomes = pl.concat([outcomes, outcomes.with_columns(kind=pl.lit("All"))])
    totals = outcomes.group_by("with_rate", "kind").agg(pl.len(), pl.sum("asks", "liquid", "wrong", "picks"))
    table("Random chains", "Rate", "Kind", "Chains", "Asked for the rate", "Liquid vols", "Right", "Picks")
    for with_rate, kind, chains, asks, liquid, wrong, picks in totals.sort(~pl.col("with_rate"), "kind").rows():
        row("given" if with_rate else "none", kind, chains, asks, f"{liquid:,}", f"{1 - wrong / liquid:.2%}", picks)


def _kind(market: Market) -> str:
    if market.on_futures:
        return "Futures"
    if market.dividends:
        return "Dividends and a fee" if market.borrow else "Dividends"
    return "A borrow fee" if market.borrow else "No dividends or fee"


def main() -> None:
    report((market, draw_chain(market)) for market in map(draw_market, range(CHAINS)))
