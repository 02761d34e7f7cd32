"""What the user says about the files."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Hints:
    mapping: Mapping[str, str] = field(default_factory=dict)
    date: dt.date | None = None
    hour: float | None = None
    date_order: str | None = None
    iv_units: str | None = None
    calendar: str = "nyse"
    symbol: str | None = None
    gives_spot: bool = False
