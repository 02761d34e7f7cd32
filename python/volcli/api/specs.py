"""What a job makes of the `TrainSpec` that it is given."""

from volcli.core.errors import UsageError
from volcli.features.splits import least_days
from volcli.models.mlp.spec import TrainSpec


def check_unset(spec: TrainSpec, next_step: str, *fields: str) -> None:
    """For fields that the job sets itself. A value is refused, as it would seem to have had an effect."""
    for name in fields:
        if getattr(spec, name) != getattr(TrainSpec(), name):
            raise UsageError(f"The TrainSpec's {name} has no effect here.", next_step)


def feasible_split(spec: TrainSpec, days: int) -> str:
    """The spec's own, or `random` where there is not a day for each of its parts."""
    return spec.split if days >= least_days(spec.with_test) else "random"
