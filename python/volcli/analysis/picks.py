"""The filters on both screens' picks."""

from dataclasses import dataclass, replace

import polars as pl

from volcli.core.checks import one_of, within
from volcli.core.errors import DataError, UsageError


def checked_root(root: str, listed: pl.Series) -> str:
    """The root in capitals, if it is among those listed."""
    roots = sorted(listed.drop_nulls().unique().cast(pl.String))
    if root.upper() not in roots:
        step = f"Choose from {', '.join(roots)}." if roots else "Leave it out."
        raise UsageError(f"`root` cannot be {root!r}: no such options are quoted.", step)
    return root.upper()


@dataclass(frozen=True)
class PickFilters:
    """Limits on the picks that are listed. Deltas are absolute, and `min_edge` is in vol points."""

    min_days: int | None = None
    max_days: int | None = None
    min_delta: float | None = None
    max_delta: float | None = None
    min_volume: int | None = None
    min_open_interest: int | None = None
    max_spread: float | None = None
    """The widest spread, as ask minus bid over the mid."""
    min_edge: float | None = None
    side: str | None = None
    root: str | None = None

    def checked(self) -> "PickFilters":
        for name, value in vars(self).items():
            if isinstance(value, int | float):
                within(name, value, 0, 1 if "delta" in name else 10**9)
        for name, low, high in (("days", self.min_days, self.max_days), ("delta", self.min_delta, self.max_delta)):
            if low is not None and high is not None and low > high:
                raise UsageError(f"`min_{name}={low:g}` is above `max_{name}={high:g}`.", "Swap the two.")
        return replace(self, side=self.side and one_of("side", self.side, ("buy", "sell")))

    def apply(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows within the limits."""
        for column, limit in (
            ("volume", self.min_volume),
            ("open_interest", self.min_open_interest),
            ("ask", self.max_spread),
        ):
            if limit and len(rows) and not rows[column].count():
                raise DataError(
                    f"These quotes have no {column.replace('_', ' ')} to filter by.", "Leave that filter out."
                )
        days, delta = (pl.col("expiry") - pl.col("date")).dt.total_days(), pl.col("delta").abs()
        lower = [
            (days, self.min_days),
            (delta, self.min_delta),
            (pl.col("volume"), self.min_volume),
            (pl.col("open_interest"), self.min_open_interest),
            (pl.col("edge"), self.min_edge),
        ]
        spread = (pl.col("ask") - pl.col("bid")) / pl.col("mid")
        upper = [(days, self.max_days), (delta, self.max_delta), (spread, self.max_spread)]
        return rows.filter(
            *(value >= limit for value, limit in lower if limit),
            *(value <= limit for value, limit in upper if limit is not None),
            pl.col("side") == self.side if self.side else pl.lit(True),
            pl.col("root").cast(pl.String) == self.root.upper() if self.root else pl.lit(True),
        )
