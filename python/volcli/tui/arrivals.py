"""What has come into the store since the dashboard last looked at it."""

from dataclasses import dataclass

import polars as pl

from volcli.api.history import history
from volcli.core.atomic import stamp_of
from volcli.core.watch import UNWATCHED, Watch
from volcli.store import catalogue as store
from volcli.store.catalogue import open_catalogue
from volcli.store.home import EVENTS_FILE, home
from volcli.store.series import stored_at
from volcli.store.universe import Universe


@dataclass(frozen=True)
class Version:
    """Stamps that change whenever results on a data set may. Each is 0 where nothing is stored."""

    dataset: str
    quotes: int
    series: int
    events: int

    @classmethod
    def of(cls, dataset: str) -> "Version":
        """The version that is stored now. No file is opened for it."""
        quotes, events = stamp_of(store.folder_of(dataset) / store.MANIFEST), stamp_of(home() / EVENTS_FILE)
        return cls(dataset, quotes, stored_at(), events)


@dataclass(frozen=True)
class Holdings:
    """The newest snapshot of each of a data set's underlyings."""

    version: Version
    newest: pl.DataFrame
    """Each one's `symbol` and `time`."""
    arrived: pl.DataFrame
    """The snapshots that the last import of new quotes brought, each with the time of the one `before` it, if any."""

    @classmethod
    def of(cls, version: Version) -> "Holdings":
        """What a data set holds, with nothing counted as new."""
        newest = pl.DataFrame(schema={"symbol": pl.String, "time": pl.Datetime("ms")})
        if version.quotes:
            newest = Universe(open_catalogue(version.dataset)).at("latest").select(newest.columns).cast(newest.schema)
        return cls(version, newest, newest.clear().with_columns(before="time"))

    def followed_to(self, version: Version) -> "Holdings":
        """What a later version holds, and what of that is new."""
        now = Holdings.of(version).newest
        both = now.join(self.newest.rename({"time": "before"}), on="symbol", how="left", maintain_order="left")
        arrived = both.filter(pl.col("before").is_null() | (pl.col("time") > pl.col("before")))
        # An underlying whose import is yet to come counts as stale meanwhile, and its last snapshot is remembered.
        newest = pl.concat([self.newest, now]).unique("symbol", keep="last", maintain_order=True)
        return Holdings(version, newest, arrived)


def vol_moves(holdings: Holdings, watch: Watch = UNWATCHED) -> pl.DataFrame:
    """Each `symbol` that has a new snapshot, and the `move` of its 30-day vol since the one before, largest first."""
    arrived = holdings.arrived.drop_nulls("before")
    if arrived.is_empty():
        return pl.DataFrame(schema={"symbol": pl.String, "move": pl.Float64})
    first = arrived.select(pl.min("before").dt.date()).item()
    rows = history(first=first, data=holdings.version.dataset, watch=watch).table
    vols = rows.select(pl.col("symbol").fill_null(""), pl.col("time").cast(pl.Datetime("ms")), "atm_30")
    pairs = arrived.join(vols, on=["symbol", "time"]).join(vols.rename({"time": "before"}), on=["symbol", "before"])
    moves = pairs.select("symbol", move=pl.col("atm_30") - pl.col("atm_30_right")).drop_nulls()
    return moves.sort(-pl.col("move").abs(), "symbol")
