"""A snapshot: one underlying's options at one instant."""

import datetime as dt
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import polars as pl

from volcli.core.units import Flags, Floats
from volcli.market.carry import Carry
from volcli.market.venue import Venue


@dataclass(frozen=True)
class Snapshot:
    """One underlying at one instant, as models see it."""

    symbol: str | None
    venue: Venue
    date: dt.date
    """The trading day."""
    instant: dt.datetime
    """The moment of the quotes, in the venue's zone."""
    spot: float
    carry: Carry
    expiries: pl.DataFrame
    """`expiry`, `root`, `tau`, `rate`, `forward` and `multiplier`, in order of `tau`."""
    quotes: pl.DataFrame
    """The quotes to fit, in order of `tau` and `k`, with `noise`, about half the spread in vol."""
    chain: pl.DataFrame
    """Every quote, with its `status`: `kept`, or the reason why it is not among `quotes`."""

    def showing(self, visible: Flags) -> "Snapshot":
        """The snapshot with only some of its `quotes`. The carry stays, and nothing else tells of the hidden ones."""
        if visible.all():
            return self
        return replace(self, quotes=self.quotes.filter(visible), chain=self.chain.clear())

    def column(self, name: str) -> Floats:
        """A column of `quotes`, as the core reads it."""
        return np.ascontiguousarray(self.quotes[name].to_numpy())

    def quoted_expiries(self) -> pl.DataFrame:
        """`expiry` and `tau` of each smile among the quotes, in order."""
        return self.quotes.select("expiry", "tau").unique("tau", keep="first", maintain_order=True)

    def smiles(self) -> SimpleNamespace:
        """The quotes in the form that the core's fits read."""
        return SimpleNamespace(
            tau=self.column("tau"), k=self.column("k"), vols=self.column("iv"), noise=self.column("noise")
        )
