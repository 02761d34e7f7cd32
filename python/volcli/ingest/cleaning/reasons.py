"""Why a quote is not kept, and what to do when none is. A quote is counted under the first reason that applies."""

from collections.abc import Collection, Mapping

import polars as pl

from volcli import _core
from volcli.core.errors import DataError
from volcli.core.rows import first_true

KEPT = "kept"
IMPLAUSIBLE = "implausible day"
NO_FORWARD = "no forward"
_TERMS = ("expiry too near", "expiry too far")
REASONS = (
    "unreadable row", "other symbol", "skipped underlying", "other snapshot", "duplicate", "conflicting duplicate",
    "market closed", "adjusted contract", "no spot", "expired", IMPLAUSIBLE, NO_FORWARD,
    *_TERMS, *(verdict for verdict in _core.VERDICTS if verdict not in (KEPT, *_TERMS)),
)  # fmt: skip
"""The reasons for leaving a quote out.

- `unreadable row`: it has no date, expiry, strike or right.
- `other symbol`: it is not of the symbol that was asked for.
- `skipped underlying`: its underlying could not be used, as when its venue is in doubt.
- `other snapshot`: the day has several, and only the one nearest the options' close is wanted.
- `duplicate`, `conflicting duplicate`: one copy of equal rows is kept, and none of unequal ones.
- `market closed`: the venue's calendar has no session that day.
- `adjusted contract`: it no longer delivers the standard shares, as under a root such as AAPL1.
- `no spot`: nothing gives the underlying's price that day.
- `expired`: it had settled by the time of the quote.
- `implausible day`: calls rise with the strike, or the prices cannot be those of options on the spot given.
- `no forward`: neither the quotes nor the file show the future of its expiry.
- `expiry too near`, `expiry too far`: it is outside `min_days` to `max_days`. This and all later kinds are stored.
- `no price`, `crossed`, `zero bid`: it lacks a price, its bid is above its ask, or nobody bids.
- `wide spread`: its spread over its mid is above `max_spread`.
- `below intrinsic`, `above maximum`, `no vol found`: its mid has no implied vol. `above maximum` also counts prices
  that were left standing from before a large split.
- `in the money`: judged against the forward, or with the classic filters against the spot.
- `vol missing`, `vol negative`: the vendor's vol cannot be used.
- `vol too low`, `vol too high`: it is outside `min_iv` to `max_iv`.
- `untraded`: it is a settlement price with no trade behind it, and so a model's output.
"""
REASON = pl.Enum(REASONS)

_UNITS = "Check that the prices, the strikes and the spot are in one currency and per share."
TELL_UNDERLYINGS_APART = (
    "For several underlyings, give a column of symbols, or start each file's name with its ticker in capitals."
)
_STEPS = {
    "unreadable row": "Give every row its own date, expiry, strike and right: fill blank cells down.",
    "no spot": "Give a `spot` file that covers these dates.",
    "market closed": "Check the date, or give the `venue` on which these options trade.",
    "adjusted contract": "Give the standard contracts, whose root does not end in a digit, or a foreign `venue`.",
    "expired": "Check `date`. Options on their last day need a time, as in `date='2024-05-17 14:30'`.",
    NO_FORWARD: "These options follow futures, not the spot: give calls and puts together, or a forward column.",
    "crossed": "Check that bid and ask are not swapped; `mapping={'bid': COLUMN}` names one.",
    **dict.fromkeys(_TERMS, "None has a sound price out of the money, whatever the filters: check the files."),
    "wide spread": "Raise `max_spread` to keep them.",
    "in the money": "Give options that are out of the money too, and check the spot.",
    "untraded": "A settlement price without a trade is a model's output: give quotes, or a day with trades.",
    **dict.fromkeys(("no price", "zero bid"), "Give a chain with bids and asks, saved while the market was open."),
    **dict.fromkeys(("duplicate", "conflicting duplicate", "other snapshot"), "Give one snapshot a day."),
    **dict.fromkeys(("below intrinsic", "above maximum", "no vol found"), _UNITS),
    **dict.fromkeys(
        ("vol missing", "vol negative"), "Use `iv='recomputed'`, or name the vols with `mapping={'iv': COLUMN}`."
    ),
    **dict.fromkeys(("vol too low", "vol too high"), f"Check `iv_units`. {_UNITS}"),
}


def first_that_applies(tests: Mapping[str, pl.Expr]) -> pl.Expr:
    """The first reason whose test is true, or null."""
    return first_true(tests, REASON)


def count_dropped(snapshots: pl.DataFrame, beside: Mapping[str, int] | None = None) -> dict[str, int]:
    """The quotes that snapshots left out, by reason, with any counts `beside` them."""
    counts = {
        reason: (beside or {}).get(reason, 0) + (int(snapshots[reason].sum()) if reason in snapshots else 0)
        for reason in REASONS
    }
    return {reason: count for reason, count in counts.items() if count}


def nothing_usable(dropped: Mapping[str, int], other_symbols: Collection[str] = ()) -> DataError:
    """The error for quotes of which none is sound."""
    why = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items()) or "the files have no rows"
    steps = _STEPS | {"other symbol": f"The files hold {', '.join(sorted(other_symbols)[:8])}: check `symbol`."}
    # Half of any chain is in the money, which explains nothing unless it is the only reason.
    commonest = max(dropped, key=lambda reason: (reason not in ("in the money", *_TERMS), dropped[reason]), default="")
    return DataError(f"No usable quotes: {why}.", steps.get(commonest, "Check the files."))


def check_readable(dropped: Mapping[str, int], read: int) -> None:
    """Refuses a table with many broken or conflicting rows, as its form was not understood. A few are only counted."""
    if 3 * (unreadable := dropped.get("unreadable row", 0)) > read:
        raise DataError(
            f"{unreadable:,} of {read:,} quotes lack a readable date, expiry, strike or right.",
            _STEPS["unreadable row"],
        )
    if 3 * (conflicting := dropped.get("conflicting duplicate", 0)) > read:
        raise DataError(
            f"{conflicting:,} of {read:,} quotes repeat another's contract and day at a different price.",
            f"{TELL_UNDERLYINGS_APART} For several snapshots, name the time stamps with `mapping={{'time': COLUMN}}`. "
            "For revised copies, import each in turn with `replace`.",
        )
