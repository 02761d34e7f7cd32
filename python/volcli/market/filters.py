"""Filters, which say which of the stored quotes a job reads, and the other settings of a data set."""

from dataclasses import dataclass, replace

from volcli.core.checks import one_of, within
from volcli.core.errors import UsageError

PRESETS = ("default", "classic")
MOST_DAYS = 36_500
"""The most days to an expiry."""
LOWEST_VOL, HIGHEST_VOL = 0.001, 20.0


@dataclass(frozen=True)
class Filters:
    """Limits on the quotes that are kept. Days to expiry are counted from the dates."""

    preset: str = "default"
    """`default` judges "out of the money" against the forward, and `classic` against the spot."""
    min_days: int = 7
    max_days: int = 365
    max_spread: float = 0.5
    """The ask less the bid, over the mid."""
    min_iv: float = 0.03
    max_iv: float = 2.0

    def every_sound_quote(self) -> "Filters":
        """The same tests of a quote's prices, for any expiry and any vol."""
        return replace(self, min_days=0, max_days=MOST_DAYS, min_iv=LOWEST_VOL, max_iv=HIGHEST_VOL)

    def __str__(self) -> str:
        return (
            f"{self.preset}: {self.min_days} to {self.max_days} days, spread up to {self.max_spread:.0%} of mid, "
            f"vols {self.min_iv:.0%} to {self.max_iv:.0%}"
        )


@dataclass(frozen=True)
class FilterOptions:
    """Changes to a data set's filters. Whatever is None stays as it is."""

    filters: str | None = None
    """The preset: `default` or `classic`."""
    min_days: int | None = None
    """The fewest days to expiry."""
    max_days: int | None = None
    """The most days to expiry."""
    max_spread: float | None = None
    """The widest spread, as ask minus bid over the mid."""
    min_iv: float | None = None
    """The lowest vol, as a decimal."""
    max_iv: float | None = None
    """The highest vol, as a decimal."""

    def applied_to(self, filters: Filters) -> Filters:
        """The filters with these changes, checked."""
        limits = {name: getattr(self, name) for name in ("min_days", "max_days", "max_spread", "min_iv", "max_iv")}
        filters = replace(filters, **{name: value for name, value in limits.items() if value is not None})
        within("min_days", filters.min_days, 0, MOST_DAYS)
        within("max_days", filters.max_days, 0, MOST_DAYS)
        within("max_spread", filters.max_spread, 0, 2)
        within("min_iv", filters.min_iv, LOWEST_VOL, HIGHEST_VOL)
        within("max_iv", filters.max_iv, LOWEST_VOL, HIGHEST_VOL)
        for low, high in (("min_days", "max_days"), ("min_iv", "max_iv")):
            if getattr(filters, low) > getattr(filters, high):
                raise UsageError(
                    f"`{low}` is {getattr(filters, low):g}, which is above `{high}`, {getattr(filters, high):g}.",
                    "Give both of them.",
                )
        return replace(filters, preset=one_of("filters", self.filters or filters.preset, PRESETS))


@dataclass(frozen=True)
class Settings:
    """What holds for every underlying and day of a data set."""

    iv: str
    """`recomputed` or `vendor`."""
    filters: Filters
    prices: str
    """`bid and ask`, `mid` or `none`."""
    is_grid: bool
    simulated: bool
