"""What the user says about the files."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Hints:
    mapping: Mapping[str, str]
    date: dt.date | None
    hour: float | None
    date_order: str | None
    iv_units: str | None
    calendar: str
    symbol: str | None
    gives_spot: bool
