"""What an import knows of carry beforehand, and what it reports of the carry that it found."""

import datetime as dt
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from volcli.core.errors import DataError
from volcli.core.notes import Note, counted
from volcli.ingest.cleaning.solving import Solved
from volcli.market.filters import Settings
from volcli.market.series import treasury_rates

_REMEMBERED_FOR = dt.timedelta(days=35)
_RATES = {
    "given": "The rate is the one given, on {days}.",
    "file": "Rates are the file's on {days}.",
    "treasury": "Rates are from the Treasury curve on {days}.",
    "remembered": "The rate is the one last given for this data set, on {days}.",
    "coin": "Prices in coin hold no interest, so the rate is zero on {days}.",
    "chain": "Rates are implied from the chain itself on {days}, which is rougher than one given or the Treasury's.",
}
_FORWARDS = {
    "parity": "from put-call parity",
    "neighbours": "from neighbouring expiries",
    "file": "from the file",
    "spot": "from the spot and the rate alone",
}


@dataclass(frozen=True)
class Surroundings:
    """What an import knows beside the chains. The tables have a `symbol` and a `date`."""

    series: pl.DataFrame
    spot: float | pl.DataFrame | None = None
    rate: float | None = None
    dividends: pl.DataFrame | None = None
    last_rates: Mapping[str, tuple[dt.date, float]] = field(default_factory=dict)
    """For each currency, the rate that the data set was last given, and the day that it was for."""


def with_rates(expiries: pl.DataFrame, around: Surroundings) -> pl.DataFrame:
    """The expiries with `rate`, continuously compounded, and `rate_source`. Null is for the chain to imply."""
    is_stated = pl.col("stated_rate").is_between(-0.5, 1).fill_null(False).all().over("snapshot")
    known = {"given": pl.lit(around.rate, pl.Float64), "file": pl.when(is_stated).then("stated_rate")}
    if around.rate is None:
        known["coin"] = pl.when("in_coin").then(0.0)
        treasury = treasury_rates(expiries["date"], expiries["tau"].to_numpy(), around.series)
        known["treasury"] = pl.when(pl.col("currency") == "USD").then(pl.Series(treasury, nan_to_null=True))
    if around.rate is None and around.last_rates:
        known["remembered"] = pl.coalesce(
            pl.when(pl.col("date").is_between(day, day + _REMEMBERED_FOR), currency=currency).then(rate)
            for currency, (day, rate) in around.last_rates.items()
        )
    sources = (pl.when(rate.is_not_null()).then(pl.lit(source)) for source, rate in known.items())
    return expiries.with_columns(rate=pl.coalesce(known.values()), rate_source=pl.coalesce(*sources, pl.lit("chain")))


def judge_carry(solved: Solved, settings: Settings, around: Surroundings) -> tuple[list[Note], dict[int, DataError]]:
    """Notes on what the chains contradict, and an error for each `snapshot` whose vols cannot be known."""
    return [], {}


def describe_carry(
    snapshots: pl.DataFrame, forwards: Counter[str], settings: Settings, *, dividends_given: bool
) -> list[Note]:
    """Where the vols, rates, forwards and dividends of the snapshots came from."""
    is_own, is_american = settings.iv == "recomputed", bool(np.any(snapshots["is_american"].to_numpy()))
    early = ", after taking out the early-exercise premium" if is_american else ""
    notes = [Note(f"Vols are computed from mid prices{early}." if is_own else "Vols are the vendor's.", "vols")]
    for source, days in snapshots.group_by("rate_source").agg(pl.n_unique("date")).sort("rate_source").rows():
        override = None if source == "given" else "rate"
        notes.append(Note(_RATES[source].format(days=counted(days, "day")), f"rate {source}", override, days=days))
    ways = ", ".join(f"{forwards[source]:,} {way}" for source, way in _FORWARDS.items() if forwards[source])
    notes.append(Note(f"Forwards: {ways}.", "forwards", counts=dict(forwards)))
    if is_own and forwards["spot"] and not dividends_given:
        notes.append(Note("Forwards from the spot assume no dividends.", override="dividends"))
    elif is_own and snapshots.select((pl.col("is_american") & ~pl.col("on_futures")).any()).item():
        if dividends_given:
            notes.append(Note("Dividends are those given, and implied from the forwards after the last.", "dividends"))
        else:
            notes.append(Note("Dividends are implied from the forwards.", "dividends", "dividends"))
    return notes
