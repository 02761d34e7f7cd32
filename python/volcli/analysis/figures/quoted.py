"""What each expiry of a snapshot says without a fit: the vol at the money, from a robust curve through its quotes.

A screen measures a surface against a year of its own days, and a fit of each would take several times as long.
"""

import polars as pl

from volcli.analysis.screen.smiles import HAS_FAIR_VOL, fit_smiles
from volcli.market.clock import term_structure
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.market.snapshot import with_noise
from volcli.store.datasets import Universe

_STRIKES_A_SIDE = 6
_READ = [
    *SNAPSHOT_KEY, "expiry", "root", "tau", "spot", "forward", "rate", "strike", "right", "bid", "ask", "mid", "iv",
    "iv_bid", "iv_ask", "volume",
]  # fmt: skip
_FITTED_ONLY = ("atm_error", "put", "call", "variance_swap", "cboe", "borrow")


def read_smiles(universe: Universe, snapshots: pl.DataFrame, threads: int) -> pl.DataFrame:
    """The rows that `measure_smiles` gives, with null for all that needs a fit."""
    quotes = with_noise(universe.kept_in_any_order(snapshots, _READ, _STRIKES_A_SIDE), False)
    numbers = quotes.select("symbol", "time").unique(maintain_order=True).with_row_index("snapshot")
    quotes = quotes.join(numbers, on=["symbol", "time"], maintain_order="left")
    live = fit_smiles(quotes.with_columns(is_frozen=False), threads).filter(~pl.col("is_stale"))
    # An expiry that is quoted on one side of the money only would pass its skew off as its level.
    spans = ((pl.min("k") <= 0) & (pl.max("k") > 0)).over("snapshot", "tau")
    live = live.with_columns(spans=spans).filter(pl.col("spans") | ~pl.col("spans").any().over("snapshot"))
    term = term_structure(live.with_columns(iv=pl.when(HAS_FAIR_VOL).then("fair_iv").otherwise("iv")))
    term = term.unique([*SNAPSHOT_KEY, "tau"], keep="first", maintain_order=True)
    unknown = dict.fromkeys(_FITTED_ONLY, pl.lit(None, pl.Float64))
    return term.select(*SNAPSHOT_KEY, "expiry", "tau", pl.lit(None, pl.UInt32).alias("quotes"), "atm", **unknown)
