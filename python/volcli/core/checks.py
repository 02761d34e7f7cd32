"""Arguments as users give them, checked and converted."""

import datetime as dt
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from volcli.core.errors import UsageError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

DateLike = dt.date | str
_LONGEST_YEARS = 100


def _named(what: str) -> str:
    """An argument's name in backticks, and any other words as they are."""
    return f"`{what}`" if what.isidentifier() and what.islower() else what


def one_of(option: str, value: str, choices: Iterable[str]) -> str:
    """An option's value in lower case, which must be among the choices."""
    choices = list(choices)
    if value.lower() not in choices:
        raise UsageError(f"{_named(option)} cannot be {value!r}.", f"Choose from {', '.join(choices)}.")
    return value.lower()


def as_names(names: Iterable[str]) -> list[str]:
    """The names as a list. A lone string is one name, and not its letters."""
    return [names] if isinstance(names, str) else list(names)


def within(option: str, value: float, low: float, high: float) -> None:
    """Refuses an option's value outside a range."""
    if not low <= value <= high:
        raise UsageError(f"{_named(option)} cannot be {value:g}.", f"Give a value from {low:,.10g} to {high:,.10g}.")


def check_seed(seed: int) -> None:
    within("seed", seed, 0, 2**32 - 1)


def check_top(top: int) -> None:
    within("top", top, 1, 10**6)


def check_years(longest_tau: float) -> None:
    within("tau, which is in years,", longest_tau, 0, _LONGEST_YEARS)


def common_shape(**arrays: "ArrayLike") -> tuple[int, ...]:
    """The shape that the arrays broadcast to. None of them may hold times."""
    import numpy as np  # Not at the top, where every command would wait for it.

    shapes = {}
    for name, values in arrays.items():
        shapes[name] = (array := np.asarray(values)).shape
        # NumPy would take 30 days for the number 30.
        if array.dtype.kind in "mM" or (array.size and isinstance(array.flat[0], dt.timedelta | dt.date)):
            raise UsageError(f"{name} holds dates or durations.", "Give numbers, with times in years: days / 365.")
    distinct = set(shapes.values()) - {()}
    try:
        return np.broadcast_shapes(*distinct) if len(distinct) > 1 else max(distinct, default=())
    except ValueError:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
        raise UsageError(f"These shapes do not fit together: {listed}.", "Give arrays of one length.") from None


def to_date(value: DateLike) -> dt.date:
    """The day of a date, a moment or an ISO text."""
    if isinstance(value, dt.date):
        return dt.date(value.year, value.month, value.day)
    try:
        return dt.date.fromisoformat(str(value).strip())
    except ValueError:
        raise UsageError(f"{value!r} is not a date.", "Write it as year-month-day, such as 2021-06-30.") from None


def to_moment(value: DateLike) -> tuple[dt.date, dt.time | None]:
    """A day, and the time of day if one is given, as in `2016-04-29 10:30`."""
    if isinstance(value, dt.datetime):
        return value.date(), value.time() if value.time() != dt.time() else None
    timed = re.fullmatch(r"(.+)[ T]([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?", str(value).strip())
    if not timed:
        return to_date(value), None
    return to_date(timed[1]), dt.time(int(timed[2]), int(timed[3]), int(timed[4] or 0))


def date_range(first: DateLike | None, last: DateLike | None) -> tuple[dt.date, dt.date]:
    """Both ends, with an open end as the earliest or the latest date."""
    start = dt.date.min if first is None else to_date(first)
    end = dt.date.max if last is None else to_date(last)
    if start > end:
        raise UsageError(f"The range starts on {start}, after its end on {end}.", "Swap the two dates.")
    return start, end


def to_rate(value: float | str) -> float:
    """A yearly rate from `5.2%` or `0.052`."""
    match = re.fullmatch(r"\s*([-+]?\d*[.,]?\d+(?:e-?\d+)?)\s*(%?)\s*", str(value))
    if not match:
        raise UsageError(f"{value!r} is not a rate.", "Write it as 5.2% or as 0.052.")
    number = float(match[1].replace(",", "."))
    rate = number / 100 if match[2] else number
    # Only a percent sign can vouch for a rate so high that the bare number is more likely a percentage.
    if not -0.1 <= rate <= (1.0 if match[2] else 0.2):
        raise UsageError(
            f"A rate of {value} means {rate:.0%} a year, so its units look wrong.",
            f"Write a percentage with its sign, such as {number:g}%, or a decimal, such as {number / 100:g}.",
        )
    return rate


def user_path(path: Path | str) -> Path:
    """The path with `~` expanded. `Path.expanduser` would raise on a name such as `~draft.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
