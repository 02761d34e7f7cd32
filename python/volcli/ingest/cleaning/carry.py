"""What an import knows of carry beforehand, and what it reports of the carry that it found."""

import datetime as dt
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from volcli.core.errors import DataError
from volcli.core.notes import Note, counted
from volcli.core.units import DAYS_PER_YEAR
from volcli.ingest.cleaning.solving import Solved
from volcli.market.filters import Settings
from volcli.market.series import TREASURY_CURRENCY, treasury_rates

_REMEMBERED_FOR = dt.timedelta(days=35)
_IMPRECISE_RATE, _USELESS_RATE = 0.5, 2.0
"""How far one standard error of an implied rate moves a vol, in half spreads or tenths of a point."""
_MOST_IMPRECISE = 0.05
"""The share of snapshots whose rate may be imprecise before a rate is asked for. Their error bars cover that."""
_STALE_SPOT, _WRONG_SPOT = 0.005, 0.15
"""Gaps in logs between the spot given and the chain's: one worth a note, and one beyond a move after hours."""
_NOTABLE_BORROW = 0.01
_ABSURD_DIVIDEND = 0.1
"""The share of the spot beyond which a dividend that the quotes contradict is in the wrong units."""
_CERTAIN = 3.0
"""The standard errors by which a finding must stand out to be reported."""
_ON_SPOT, _SPOT_GAP = ~pl.col("on_futures"), (pl.col("implied_spot") / pl.col("spot")).log().abs().fill_nan(0)
_IS_STALE = _ON_SPOT & (pl.max_horizontal(_STALE_SPOT, _CERTAIN * pl.col("spot_error")) < _SPOT_GAP)
_RATES = {
    "given": "The rate is the one given, on {days}.",
    "file": "Rates are the file's on {days}.",
    "treasury": "Rates are from the Treasury curve on {days}.",
    "remembered": "The rate is the one last given for this data set, on {days}.",
    "coin": "Prices in coin hold no interest, so the rate is zero on {days}.",
    "chain": "Rates are implied from the chain itself on {days}.",
    "unknown": "Nothing gives or shows the rate on {days}, but no vol depends on it.",
}
_FORWARDS = {
    "parity": "from put-call parity",
    "neighbours": "from neighbouring expiries",
    "file": "from the file",
    "spot": "without pairs",
}

_Finding = dict[str, Any]
"""A row of `Solved.findings`."""


@dataclass(frozen=True)
class GivenCarry:
    """What an import knows beside the chains. The tables have a `symbol` and a `date`."""

    series: pl.DataFrame
    spot: float | pl.DataFrame | None = None
    rate: float | None = None
    dividends: pl.DataFrame | None = None
    last_rates: Mapping[str, tuple[dt.date, float]] = field(default_factory=dict)
    """The rate that the data set was last given for each currency, and the day that it was for."""


def with_rates(expiries: pl.DataFrame, given_carry: GivenCarry) -> pl.DataFrame:
    """The expiries with `rate`, continuously compounded, and `rate_source`. Null is for the chain to imply."""
    is_stated = pl.col("stated_rate").is_between(-0.5, 1).fill_null(False).all().over("snapshot")
    known = {"given": pl.lit(given_carry.rate, pl.Float64), "file": pl.when(is_stated).then("stated_rate")}
    if given_carry.rate is None:
        known["coin"] = pl.when("in_coin").then(0.0)
        treasury = treasury_rates(expiries["date"], expiries["tau"].to_numpy(), given_carry.series)
        known["treasury"] = pl.when(pl.col("currency") == TREASURY_CURRENCY).then(pl.Series(treasury, nan_to_null=True))
    if given_carry.rate is None and given_carry.last_rates:
        known["remembered"] = pl.coalesce(
            pl.when(pl.col("date").is_between(day, day + _REMEMBERED_FOR), currency=currency).then(rate)
            for currency, (day, rate) in given_carry.last_rates.items()
        )
    sources = (pl.when(rate.is_not_null()).then(pl.lit(source)) for source, rate in known.items())
    return expiries.with_columns(rate=pl.coalesce(known.values()), rate_source=pl.coalesce(*sources, pl.lit("chain")))


def judge_carry(solved: Solved, settings: Settings, given_carry: GivenCarry) -> tuple[list[Note], dict[int, DataError]]:
    """Notes on the carry that the chains show, and an error for each `snapshot` whose vols cannot be known."""
    findings = solved.findings.filter(pl.col("implied_spot").is_not_nan())
    paired = solved.expiries.filter(forward_source="parity")["snapshot"].implode()
    # Without pairs, quotes show that a fee is due but hardly its size.
    has_borrow = _ON_SPOT & pl.col("snapshot").is_in(paired)
    has_borrow &= pl.col("borrow") > pl.max_horizontal(_NOTABLE_BORROW, _CERTAIN * pl.col("borrow_error"))

    def rows(test: pl.Expr) -> Iterator[_Finding]:
        return findings.filter(test).iter_rows(named=True)

    imprecise = list(rows(pl.col("rate_effect") > _IMPRECISE_RATE))
    is_alone = findings["symbol"].n_unique() == 1
    if len(imprecise) > (_MOST_IMPRECISE if is_alone else 0.5) * len(findings):
        raise _rate_needed(imprecise[0])
    faults = {
        row["snapshot"]: _rate_needed(row) for row in imprecise if row["rate_effect"] > _USELESS_RATE or not is_alone
    }
    faults |= {row["snapshot"]: _wrong_spot(row) for row in rows(_ON_SPOT & (_SPOT_GAP > _WRONG_SPOT))}
    notes = []
    for row in rows(pl.col("refutes_dividends")):
        assert given_carry.dividends is not None
        date, amount = _largest_dividend(row, solved.expiries, given_carry.dividends)
        cause = f"{_opening(row)} contradict the dividends given, such as {amount:g} on {date}"
        if amount > _ABSURD_DIVIDEND * row["spot"]:
            step = "Give `dividends` per share in the spot's currency, not in cents and not adjusted for splits."
            faults[row["snapshot"]] = DataError(f"{cause}, which is {amount / row['spot']:.0%} of the spot.", step)
        else:
            words = f"{cause}, so those are not used. Check that they are not in cents or adjusted for splits."
            notes.append(Note(words, "dividends contradicted", symbol=row["symbol"], date=str(row["date"])))
    findings = findings.filter(~pl.col("snapshot").is_in(list(faults)))
    notes += map(_spot_found, rows(_IS_STALE))
    notes += (_borrow_found(row, settings) for row in rows(has_borrow))
    notes += map(_dividend_found, rows(pl.col("shows_dividend")))
    return notes, faults


def spots_found(solved: Solved) -> dict[int, float]:
    """The spots that the quotes show, by `snapshot`, where the one given is stale."""
    return dict(solved.findings.filter(_IS_STALE).select("snapshot", pl.col("implied_spot").round_sig_figs(7)).rows())


def _opening(row: _Finding) -> str:
    return f"On {row['date']} the {row['symbol']} quotes" if row["symbol"] else f"On {row['date']} the quotes"


def _rate_needed(row: _Finding) -> DataError:
    return DataError(
        f"{_opening(row)} do not show the interest rate closely enough, and their vols depend on it.",
        "Give `rate`, as in `rate='5%'`, or for dollars load the Treasury curve with `fetch_market()`.",
    )


def _wrong_spot(row: _Finding) -> DataError:
    return DataError(
        f"On {row['date']} the spot is {row['spot']:g}, but the quotes show one of {row['implied_spot']:.5g}.",
        "Give `spot` this underlying's price as it was quoted, not adjusted. For options on futures, give `venue`.",
    )


def _largest_dividend(row: _Finding, expiries: pl.DataFrame, dividends: pl.DataFrame) -> tuple[dt.date, float]:
    """The ex-date and the amount of the largest that is given within a snapshot's expiries."""
    last = expiries.filter(snapshot=row["snapshot"])["expiry"].max()
    ahead = dividends.filter(pl.col("date").is_between(row["date"], last, "right"), symbol=row["symbol"])
    date, amount = ahead.sort("amount", descending=True, maintain_order=True).select("date", "amount").row(0)
    return date, amount


def _spot_found(row: _Finding) -> Note:
    spot, given = row["implied_spot"], row["spot"]
    words = f"{_opening(row)} show that the spot was {spot:,.2f}, not {given:,.2f}, and vols and prices use that."
    return Note(words, "spot found", symbol=row["symbol"], date=str(row["date"]), spot=spot, given=given)


def _borrow_found(row: _Finding, settings: Settings) -> Note:
    # Only early exercise tells a fee from dividends.
    what = (
        "a borrow fee or steady yield" if row["is_american"] and settings.iv == "recomputed" else "dividends or a fee"
    )
    words = f"{_opening(row)} price in {what} of about {row['borrow']:.1%} a year."
    return Note(words, "borrow found", symbol=row["symbol"], date=str(row["date"]), borrow=row["borrow"])


def _dividend_found(row: _Finding) -> Note:
    amount, days = row["found_dividend_amount"], max(round(row["found_dividend_time"] * DAYS_PER_YEAR), 1)
    ex_date = row["date"] + dt.timedelta(days)
    words = f"{_opening(row)} price in a dividend of about {amount:.3g}, going ex around {ex_date}."
    facts = {"symbol": row["symbol"], "date": str(row["date"]), "amount": amount, "ex_date": str(ex_date)}
    return Note(words, "dividend found", "dividends", **facts)


def describe_carry(
    snapshots: pl.DataFrame, forwards: Counter[str], settings: Settings, *, dividends_given: bool
) -> list[Note]:
    """Where the vols, rates, forwards and dividends of the snapshots came from."""
    is_own, is_american = settings.iv == "recomputed", bool(np.any(snapshots["is_american"].to_numpy()))
    early = ", after taking out the early-exercise premium" if is_american else ""
    notes = [Note(f"Vols are computed from mid prices{early}." if is_own else "Vols are the vendor's.", "vols")]
    sources = snapshots.group_by("rate_source").agg(pl.n_unique("date"), pl.len()).sort("rate_source")
    # Underlyings of one day can differ in their source.
    by_chain = len(sources) > 1 and snapshots["symbol"].n_unique() > 1
    for source, days, chains in sources.rows():
        override = None if source == "given" else "rate"
        span = counted(chains, "chain") if by_chain else counted(days, "day")
        notes.append(Note(_RATES[source].format(days=span), f"rate {source}", override, days=days))
    ways = ", ".join(f"{forwards[source]:,} {way}" for source, way in _FORWARDS.items() if forwards[source])
    notes.append(Note(f"Forwards: {ways}.", "forwards", counts=dict(forwards)))
    if is_own and forwards["spot"] and not dividends_given:
        words = "Without put-call pairs, forwards hold only the dividends that the quotes or earlier days show."
        notes.append(Note(words, "no pairs", "dividends"))
    elif is_own and snapshots.select((pl.col("is_american") & ~pl.col("on_futures")).any()).item():
        if dividends_given:
            notes.append(Note("Dividends are those given, and any others that the quotes show.", "dividends"))
        else:
            notes.append(Note("Dividends are implied from the quotes.", "dividends", "dividends"))
    return notes
