"""Cleaning: a batch of quotes as read, turned into snapshots. It is a pure function, and touches no store."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from volcli import _core
from volcli.core.errors import DataError
from volcli.core.notes import Note
from volcli.ingest.cleaning.carry import GivenCarry, judge_carry, spots_found, with_rates
from volcli.ingest.cleaning.contracts import in_order
from volcli.ingest.cleaning.expiries import find_expiries
from volcli.ingest.cleaning.plausibility import find_faults
from volcli.ingest.cleaning.reasons import IMPLAUSIBLE, NO_FORWARD, first_that_applies
from volcli.ingest.cleaning.solving import ImpliedDividends, solve
from volcli.ingest.cleaning.units import are_in_coin, in_cash, with_spots_and_strikes
from volcli.market.filters import Settings
from volcli.market.quotes import SNAPSHOT_KEY, PackedQuotes, digests_of
from volcli.market.venue import Venue

_OF_A_QUOTE = ("strike", "is_call", "bid", "ask", "mid", "iv", "iv_bid", "iv_ask", "volume", "open_interest", "status")
_OF_AN_EXPIRY = [
    "snapshot", *SNAPSHOT_KEY, "expiry", "root", "spot", "forward", "forward_error", "tau", "rate", "multiplier",
    "forward_source", "size",
]  # fmt: skip


@dataclass(frozen=True)
class Cleaned:
    """The snapshots of a batch."""

    snapshots: pl.DataFrame
    """A row for each, also for those that are of no use: its key, number, carry, checksums and counts.

    `read` is `kept` plus a column for each reason to drop a quote. `sound` counts those of any expiry and vol.
    `stated_spot` is the file's or the user's, which `spot` is too unless the quotes show another.
    """
    kept: PackedQuotes
    """The quotes that pass the data set's filters."""
    rest: PackedQuotes
    """All other quotes of the expiries that have a forward."""
    lost: Counter[str]
    """Quotes that were dropped with the whole of their snapshot, as its conflicting copies are."""
    notes: list[Note]
    faults: dict[int, DataError]
    """Why each implausible snapshot is left out, by its number."""


def clean(
    quotes: pl.DataFrame,
    settings: Settings,
    venues: Mapping[str, Venue],
    given_carry: GivenCarry,
    *,
    keep_all: bool = False,
    threads: int = 1,
    relay: tuple[ImpliedDividends, ImpliedDividends] | None = None,
) -> Cleaned:
    """Whole days of quotes, placed on their venues, as snapshots: each day's closing one, or with `keep_all` each."""
    quotes, notes = with_spots_and_strikes(quotes, given_carry.spot, keep_all=keep_all)
    quotes, repeats = in_order(quotes, venues, keep_all=keep_all)
    expiries = find_expiries(quotes, venues)
    expiries = with_rates(expiries.with_columns(in_coin=are_in_coin(quotes, expiries)), given_carry)
    solved = solve(in_cash(quotes, expiries), expiries, given_carry.dividends, settings, threads, relay)
    has_no_forward = first_that_applies({NO_FORWARD: pl.col("forward").is_null()})
    # Where a file gives no price of the underlying, the nearest future stands for it.
    spot = pl.col("spot").fill_null(pl.col("forward").drop_nulls().first().over("snapshot"))
    expiries = solved.expiries.with_columns(spot, pl.col("reason").fill_null(has_no_forward))
    carry_notes, faults = judge_carry(solved, settings, given_carry)
    faults |= find_faults(solved.quotes, expiries, settings)
    expiries = expiries.with_columns(stated_spot="spot")
    if settings.iv == "recomputed" and (found := spots_found(solved)):
        expiries = expiries.with_columns(spot=pl.col("snapshot").replace_strict(found, default=pl.col("spot")))
    is_faulty = pl.col("snapshot").is_in(list(faults))
    expiries = expiries.with_columns(pl.col("reason").fill_null(first_that_applies({IMPLAUSIBLE: is_faulty})))

    unwanted = {"bid and ask": ["mid"], "mid": ["bid", "ask"], "none": ["bid", "ask", "mid"]}[settings.prices]
    own = solved.quotes[[name for name in _OF_A_QUOTE if name in solved.quotes and name not in unwanted]]
    packed, is_live = PackedQuotes(expiries[_OF_AN_EXPIRY], own), expiries["reason"].is_null().to_numpy()
    sifted = packed.sifted(settings.filters, is_grid=settings.is_grid, threads=threads)
    # The quotes of an expiry that is dropped count under its reason alone.
    counts = [pl.Series(column.name, column.to_numpy() * is_live) for column in sifted.expiries]
    snapshots, lost = _tallied(expiries.hstack(counts), repeats)
    return Cleaned(
        snapshots.hstack(solved.carries),
        *packed.divided(sifted, is_live),
        lost,
        notes + _terms_assumed(expiries, venues) + carry_notes,
        faults,
    )


def _tallied(expiries: pl.DataFrame, repeats: pl.DataFrame) -> tuple[pl.DataFrame, Counter[str]]:
    """A row for each snapshot, and the counts of the `repeats` whose day has none left."""
    is_sound = ~pl.col("reason").is_in(["market closed", IMPLAUSIBLE]).fill_null(False)
    snapshots = expiries.group_by("snapshot", maintain_order=True).agg(
        pl.first(*SNAPSHOT_KEY, "rate_source", "is_american", "on_futures"),
        pl.col("spot", "stated_spot").filter(is_sound).first(),
        *(
            pl.col("size").filter(reason=reason).sum().alias(reason)
            for reason in expiries["reason"].drop_nulls().unique()
        ),
        pl.sum("size").alias("read"),
        pl.sum(*_core.VERDICTS, "sound"),
    )
    snapshots = snapshots.hstack(digests_of(expiries, "digest", "digest_as_read"))
    lost: Counter[str] = Counter()
    if len(repeats):
        days = snapshots.select("snapshot", "symbol", "date").unique(["symbol", "date"], keep="first")
        repeats = repeats.cast({"symbol": pl.String}).join(days, on=["symbol", "date"], how="left")
        lost.update(dict(repeats.filter(pl.col("snapshot").is_null()).group_by("reason").agg(pl.sum("count")).rows()))
        counts = repeats.drop_nulls("snapshot").pivot("reason", index="snapshot", values="count")
        snapshots = snapshots.join(counts, on="snapshot", how="left", maintain_order="left")
        reasons = pl.col(counts.columns[1:])
        snapshots = snapshots.with_columns(reasons.fill_null(0), read=pl.sum_horizontal("read", reasons))
    return snapshots, lost


def _terms_assumed(expiries: pl.DataFrame, venues: Mapping[str, Venue]) -> list[Note]:
    is_live = expiries["reason"].is_null()

    def symbols(test: pl.Series) -> list[str]:
        return list(dict.fromkeys(expiries["symbol"].filter(test & is_live).to_list()))

    notes = [
        Note(f"Time to expiry counts from the quotes' time of day, in the zone {zone}.", f"intraday {zone}")
        for zone in dict.fromkeys(venues[symbol].zone for symbol in symbols(expiries["is_intraday"]))
    ]
    sentences = {
        "settles_early": "Some {name}options settle before the close, and time to expiry runs to that hour.",
        "in_coin": "The {name}prices are in coin, and are converted at each expiry's forward.",
        "no multiplier": "Nothing gives the size of {name}contracts, so money is for one unit of the underlying.",
    }
    expiries = expiries.hstack([expiries["multiplier"].is_null().alias("no multiplier")])
    for kind, sentence in sentences.items():
        for symbol in symbols(expiries[kind]):
            notes.append(Note(sentence.format(name=f"{symbol} " if symbol else ""), kind, symbol=symbol))
    return notes
