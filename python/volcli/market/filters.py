"""Which quotes a data set keeps."""

from dataclasses import dataclass, replace

from volcli.core.checks import one_of, within
from volcli.core.errors import UsageError

PRESETS = ("default", "classic")
MOST_DAYS = 3700


@dataclass(frozen=True)
class Filters:
    """The classic preset judges "out of the money" against the spot, and the default against the forward."""

    preset: str = "default"
    min_days: int = 7
    max_days: int = 365
    max_spread: float = 0.5
    """Ask minus bid, over the mid."""
    min_iv: float = 0.03
    max_iv: float = 2.0

    def changed(self, **changes: str | float | None) -> "Filters":
        """With every change that is not None."""
        filters = replace(self, **{name: value for name, value in changes.items() if value is not None})  # type: ignore[arg-type]
        within("min_days", filters.min_days, 0, MOST_DAYS)
        within("max_days", filters.max_days, 0, MOST_DAYS)
        within("max_spread", filters.max_spread, 0, 2)
        within("min_iv", filters.min_iv, 0.001, 20)
        within("max_iv", filters.max_iv, 0.001, 20)
        if filters.min_days > filters.max_days or filters.min_iv > filters.max_iv:
            raise UsageError(
                "A filter's minimum is above its maximum.", "Check --min-days, --max-days, --min-iv and --max-iv."
            )
        return replace(filters, preset=one_of("filters", filters.preset, PRESETS))

    def __str__(self) -> str:
        return (
            f"{self.preset}: {self.min_days} to {self.max_days} days, spread up to {self.max_spread:.0%} of mid, "
            f"vols {self.min_iv:.0%} to {self.max_iv:.0%}"
        )
