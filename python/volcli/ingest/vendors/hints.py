"""What the user says about the files."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Hints:
    """What the reader is told beside the files."""

    mapping: Mapping[str, str] = field(default_factory=dict)
    """The column that holds each field, where its name does not tell."""
    date: dt.date | None = None
    time: dt.time | None = None
    """The quotes' time of day, on the venue's own clock."""
    expiry: dt.date | None = None
    date_order: str | None = None
    iv_units: str | None = None
    needs_spot: bool = False
    """Whether a file that is refused anyway should also be told that it lacks a spot."""
