"""What an import read, kept, dropped and assumed."""

import datetime as dt
import re
from collections import Counter
from dataclasses import dataclass

import polars as pl

from volcli.ingest.cleaning.reasons import REASONS
from volcli.store.datasets import Settings


@dataclass(frozen=True)
class ImportReport:
    """Counts are of quotes in the files given, and `read` is `kept` plus everything in `dropped`."""

    dataset: str
    simulated: bool
    symbol: str | None
    days: int
    first: dt.date
    last: dt.date
    new_days: int
    replaced_days: int
    unchanged_days: int
    read: int
    kept: int
    dropped: dict[str, int]
    assumptions: list[str]


def count_dropped(days: pl.DataFrame, beside: Counter[str] | None = None) -> dict[str, int]:
    counts = Counter(beside)
    reasons = days["dropped"].explode(empty_as_null=False).struct.unnest()
    counts.update(dict(reasons.group_by("reason").sum().rows()))
    return {reason: counts[reason] for reason in REASONS if counts[reason]}


def describe_method(
    days: pl.DataFrame, forwards: Counter[str], settings: Settings, *, dividends_given: bool
) -> list[str]:
    """Where the vols, rates, forwards and dividends came from."""
    used = days.filter(pl.col("kept") > 0)
    own = settings.iv == "recomputed"
    early = ", after taking out the early-exercise premium" if settings.exercise == "american" else ""
    lines = [f"Vols are computed from mid prices{early}." if own else "Vols are the vendor's."]
    rates = Counter(used["rate_source"])
    if rates["given"]:
        lines.append("The rate is the one given, for every expiry.")
    if rates["file"]:
        lines.append(f"Rates are the file's on {_days(rates['file'])}.")
    if rates["treasury"]:
        lines.append(f"Rates are from the Treasury curve on {_days(rates['treasury'])}.")
    if rates["chain"]:
        lines.append(
            f"Rates are implied from the chain itself on {_days(rates['chain'])}, which is rougher: "
            "give --rate, or load Treasury yields with `volcli data market`."
        )
    ways = {
        "parity": "from put-call parity",
        "neighbours": "from neighbouring expiries",
        "file": "from the file",
        "spot": "from the spot and the rate alone",
    }
    lines.append(
        "Forwards: " + ", ".join(f"{forwards[key]:,} {way}" for key, way in ways.items() if forwards[key]) + "."
    )
    if own and forwards["spot"] and not dividends_given:
        lines.append("Forwards from the spot assume no dividends: import calls and puts together, or give --dividends.")
    if own and settings.exercise == "american" and forwards["file"] and not dividends_given:
        lines.append("With the file's forwards, early exercise is valued without dividends: give --dividends.")
    elif own and settings.exercise == "american":
        implied = "Dividends are implied from the forwards; --dividends gives their dates exactly."
        lines.append(
            "Dividends are those given, and implied from the forwards after the last." if dividends_given else implied
        )
    return lines


def describe_unchanged(days: int, *, only: bool) -> list[str]:
    if not days:
        return []
    start = "Nothing changed: the data set" if only else "The data set"
    return [
        f"{start} already has {_days(days)} of these. To apply a new rate, spot or dividends to them, add --replace."
    ]


def condensed(lines: list[str]) -> list[str]:
    """A folder of daily files says the same thing about each day."""
    return [
        alike[0] + f" Likewise for {len(alike) - 1:,} more." * (len(alike) > 1) for alike in _by_wording(lines).values()
    ]


def merged(earlier: list[str], later: list[str]) -> list[str]:
    """What was assumed for any stored day. Of lines that differ only in their numbers, the latest stays."""
    return [alike[-1] for alike in _by_wording([*(line for line in earlier if line not in later), *later]).values()]


def _by_wording(lines: list[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for line in dict.fromkeys(lines):
        groups.setdefault(re.sub(r"\d[\d,.]*( days?)?", "", line), []).append(line)
    return groups


def _days(count: int) -> str:
    return f"{count:,} day{'s' * (count != 1)}"
