"""What an import read, kept, dropped and assumed."""

import datetime as dt
from dataclasses import dataclass

from volcli.core.brief import Brief
from volcli.core.notes import Note


@dataclass(frozen=True)
class ImportReport(Brief):
    """The outcome of an import. Counts are of quotes in the files given: `read` is `kept` plus all in `dropped`."""

    dataset: str
    """The data set's name."""
    simulated: bool
    """Whether the quotes are simulated."""
    symbol: str | None
    """The underlying, or None where there are several or nothing names the one."""
    symbols: int
    """The number of underlyings."""
    venue: str
    """The venue's name, or the names of all of them."""
    days: int
    """The number of days with quotes."""
    snapshots: int
    """The number of snapshots."""
    first: dt.date
    """The first day."""
    last: dt.date
    """The last day."""
    new_days: int
    """The number of days that were not stored before."""
    replaced_days: int
    """The number of stored days that were overwritten."""
    extended_days: int
    """The number of stored days that gained snapshots or expiries."""
    unchanged_days: int
    """The number of days that were already stored, and were left as they were."""
    read: int
    """The number of quotes that were read."""
    kept: int
    """The quotes that pass the data set's filters."""
    sound: int
    """The quotes that a fit uses, of any expiry and vol."""
    dropped: dict[str, int]
    """The number of quotes that were dropped for each reason."""
    skipped: dict[str, str]
    """The reason for each underlying of which nothing could be used."""
    assumptions: list[Note]
    """What the import assumed about the files."""
