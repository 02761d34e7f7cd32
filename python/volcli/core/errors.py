"""The one error family. Each error names its cause and the next step.

A message names an argument or a function as Python spells it, in backticks: `top`, `iv='vendor'`, `load_market()`.
The command line respells those as its flags and commands.
"""

import datetime as dt
import warnings


class VolcliError(Exception):
    """A failure that the user can act on."""

    def __init__(self, cause: str, next_step: str) -> None:
        super().__init__(cause, next_step)
        self.cause = cause
        self.next_step = next_step

    def __str__(self) -> str:
        return f"{self.cause} {self.next_step}"


class UsageError(VolcliError):
    """A call that is wrong whatever the data, such as one with `arch='16xx'`."""


class DataError(VolcliError):
    """A file or a data set that does not hold what the job needs."""


class StoreError(VolcliError):
    """Something stored that is damaged, missing, in use, or from a newer release."""


class FitError(VolcliError):
    """A model that could not be fitted."""


class Cancelled(Exception):
    """The end of a job that was stopped through its `Watch`."""


class NoEffect(UserWarning):
    """An option that changes nothing in this call. It is not refused, as scripts may give it to every call."""


def warn_of_no_effect(option: str, why: str) -> None:
    warnings.warn(f"`{option}` has no effect, as {why}.", NoEffect, stacklevel=2)


def no_quotes_in_range(dataset: str, first: dt.date, last: dt.date) -> DataError:
    """The error of a range of days that misses a data set's own, which run from `first` to `last`."""
    return DataError(f"Data set {dataset!r} has no quotes in that range.", f"Its days run from {first} to {last}.")
