"""The one error family. Each error names its cause and the next step."""


class VolcliError(Exception):
    """A failure that the user can act on."""

    def __init__(self, cause: str, next_step: str) -> None:
        super().__init__(cause, next_step)
        self.cause = cause
        self.next_step = next_step

    def __str__(self) -> str:
        return f"{self.cause} {self.next_step}"


class UsageError(VolcliError):
    """The call is wrong whatever the data, such as `--arch 16xx`."""


class DataError(VolcliError):
    """A file or a data set does not hold what the job needs."""


class StoreError(VolcliError):
    """Something stored is damaged, missing, in use, or from a newer release."""


class FitError(VolcliError):
    """A model could not be fitted."""


class Cancelled(Exception):
    """The job was stopped through its `Watch`."""
