"""Days that a data set already has."""

import datetime as dt

import polars as pl

from volcli.core.errors import DataError
from volcli.store.datasets import Dataset


def days_to_leave(days: pl.DataFrame, stored: Dataset, *, replace: bool) -> list[dt.date]:
    """The batch's days for which the stored copy stays. One that is stored with other quotes is refused."""
    # A day that could not be used before, such as one without a spot, is simply imported again.
    both = days.join(stored.days.filter(pl.col("kept") > 0), on="date", suffix="_stored").sort("date")
    if replace:
        # Files in which a day is unusable never push out a usable copy of it.
        return both.filter(pl.col("kept") == 0)["date"].to_list()
    conflicts = both.filter(pl.col("digest_as_read").ne_missing(pl.col("digest_as_read_stored")))["date"]
    if len(conflicts):
        more = f" and at least {len(conflicts) - 1:,} more days" if len(conflicts) > 1 else ""
        raise DataError(
            f"Data set {stored.name!r} already has other quotes for {conflicts[0]}{more}.",
            "Add --replace to overwrite those days with these files, or give another --name. Nothing was changed.",
        )
    return both["date"].to_list()
