"""Days that a data set already has."""

import datetime as dt

import polars as pl

from volcli.data.dataset import Dataset
from volcli.data.importing.cleaning import Cleaned
from volcli.domain.errors import DataError
from volcli.domain.quotes import QUOTE_KEY


def unchanged_days(cleaned: Cleaned, stored: Dataset) -> list[dt.date]:
    """The batch's days that are stored with the same quotes. One stored with other quotes is refused."""
    both = cleaned.days.join(stored.days, on="date", suffix="_stored").sort("date")
    # A day that could not be used before, such as one without a spot, is simply imported again.
    both = both.filter(pl.col("kept_stored") > 0)
    if both.is_empty():
        return []
    dates = both["date"]
    shared = pl.col("date").is_in(dates.implode())

    def quoted(kept: pl.DataFrame, rest: pl.DataFrame) -> pl.DataFrame:
        vol = pl.col("iv") if stored.settings.iv == "vendor" else pl.lit(None, pl.Float64)
        prices = [pl.col("bid", "ask"), pl.when(pl.col("ask").is_null()).then("mid")]
        return pl.concat(
            [kept.select(*QUOTE_KEY, *prices, vol.alias("iv")), rest.select(*QUOTE_KEY, *prices)], how="diagonal"
        )

    old = quoted(*(stored.read(dates[0], dates[-1], kind=kind, where=shared) for kind in ("kept", "rest")))
    new = quoted(*(cleaned.tables[kind].filter(shared) for kind in ("kept", "rest")))
    rows = pl.concat([old, new])
    moved = both.filter(pl.col("spot").ne_missing(pl.col("spot_stored")))
    conflicts = pl.concat([rows.filter(~rows.is_duplicated())["date"], moved["date"]]).unique().sort()
    if len(conflicts):
        more = f" and {len(conflicts) - 1:,} more days" if len(conflicts) > 1 else ""
        raise DataError(
            f"Data set {stored.name!r} already has other quotes for {conflicts[0]}{more}.",
            "Add --replace to overwrite those days with these files, or give another --name. Nothing was changed.",
        )
    return dates.to_list()
