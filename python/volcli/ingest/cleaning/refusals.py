"""Imports that leave too little to store, and what to do about it."""

from collections.abc import Collection, Mapping

from volcli.core.errors import DataError

_UNITS = "Check that the prices, the strikes and the spot are in one currency and per share."
_VOLS = "Check --iv-units, or widen --min-iv and --max-iv."
_STEPS = {
    "unreadable row": "Give every row its own date, expiry, strike and right: fill blank cells down.",
    "no spot": "Give a --spot file that covers these dates.",
    "market closed": "Check the date, or give --calendar for another exchange.",
    "adjusted contract": "Give the standard contracts, whose root does not end in a digit.",
    "expired": "Check --date. Options on their last day need --min-days 0 and a time, as in --date '2024-05-17 14:30'.",
    "no forward": "These options follow futures, not the spot: give calls and puts together, or a forward column.",
    "expiry too near": "Lower --min-days to keep them.",
    "expiry too far": "Raise --max-days to keep them.",
    "crossed": "Check that bid and ask are not swapped; --map bid=COLUMN and --map ask=COLUMN name them.",
    "wide spread": "Raise --max-spread to keep them.",
    "in the money": "Give options that are out of the money too, and check the spot.",
    **dict.fromkeys(("no price", "zero bid"), "Give a chain with bids and asks, saved while the market was open."),
    **dict.fromkeys(("duplicate", "conflicting duplicate", "other snapshot"), "Give one snapshot a day."),
    **dict.fromkeys(("below intrinsic", "above maximum", "no vol found"), _UNITS),
    **dict.fromkeys(("vol missing", "vol negative"), "Use --iv recomputed, or name the vols with --map iv=COLUMN."),
    **dict.fromkeys(("vol too low", "vol too high"), f"{_VOLS} {_UNITS}"),
}


def nothing_usable(dropped: Mapping[str, int], other_symbols: Collection[str]) -> DataError:
    why = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items()) or "the files have no rows"
    steps = _STEPS | {"other symbol": f"The files hold {', '.join(sorted(other_symbols)[:8])}: check --symbol."}
    # Half of any chain is in the money, which explains nothing unless it is the only reason.
    commonest = max(dropped, key=lambda reason: (reason != "in the money", dropped[reason]), default="")
    return DataError(f"No usable quotes: {why}.", steps.get(commonest, "Check the files."))


def check_readable(dropped: Mapping[str, int], read: int) -> None:
    """A few broken rows are counted. Many mean that the table has a form that was not understood."""
    if 3 * (unreadable := dropped.get("unreadable row", 0)) > read:
        raise DataError(
            f"{unreadable:,} of {read:,} quotes lack a readable date, expiry, strike or right.",
            _STEPS["unreadable row"],
        )
