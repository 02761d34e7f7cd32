"""Why a quote is not kept. It is counted under the first reason that applies."""

from collections.abc import Mapping

import polars as pl

from volcli.domain.pricing import NO_VOL_REASONS

KEPT = "kept"

NOT_OF_A_DAY = ("unreadable row", "other symbol")
"""These are counted for an import, and not stored."""

NOT_A_CLOSING_QUOTE = (
    "market closed",
    "adjusted contract",
    "other snapshot",
    "duplicate",
    "conflicting duplicate",
    "no spot",
)
"""These are counted for their day, and not stored."""

FILTERED = (
    "expired", "expiry too near", "expiry too far", "no price", "crossed", "zero bid", "wide spread",
    *NO_VOL_REASONS[1:], "in the money", "vol missing", "vol negative", "vol too low", "vol too high",
)  # fmt: skip
"""These are stored beside the kept quotes, as a backtest must follow a contract wherever it goes."""

REASONS = (KEPT, *NOT_OF_A_DAY, *NOT_A_CLOSING_QUOTE, *FILTERED)
REASON = pl.Enum(REASONS)
CODE = {reason: code for code, reason in enumerate(REASONS)}

UNDROPPED = pl.col("reason") == CODE[KEPT]


def first_that_applies(tests: Mapping[str, pl.Expr], otherwise: pl.Expr | None = None) -> pl.Expr:
    """The code of the first reason whose test is true."""
    code = pl.lit(CODE[KEPT], pl.UInt8) if otherwise is None else otherwise
    for reason, test in reversed(list(tests.items())):
        code = pl.when(test).then(pl.lit(CODE[reason], pl.UInt8)).otherwise(code)
    return code


def drop_where(tests: Mapping[str, pl.Expr]) -> pl.Expr:
    """The `reason` column, with the tests applied to the quotes that have none yet."""
    return pl.when(UNDROPPED).then(first_that_applies(tests)).otherwise("reason").alias("reason")
