"""Why a quote is not kept. It is counted under the first reason that applies."""

from collections.abc import Mapping

import polars as pl

from volcli import _core

KEPT, *_OF_A_QUOTE = _core.VERDICTS

IMPLAUSIBLE = "implausible day"
NO_FORWARD = "no forward"
UNUSABLE = ("market closed", "adjusted contract", "no spot", "expired", IMPLAUSIBLE, NO_FORWARD)
"""Reasons to drop a whole expiry that leave it without a forward too."""

REASONS = (
    "unreadable row", "other symbol", "other snapshot", "duplicate", "conflicting duplicate",
    *UNUSABLE, *_OF_A_QUOTE[-2:], *_OF_A_QUOTE[:-2],
)  # fmt: skip
REASON = pl.Enum(REASONS)


def first_that_applies(tests: Mapping[str, pl.Expr]) -> pl.Expr:
    """The first reason whose test is true, or null."""
    return pl.coalesce(pl.when(test).then(pl.lit(reason, REASON)) for reason, test in tests.items())
