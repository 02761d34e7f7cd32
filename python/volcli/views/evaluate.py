"""A run's errors on its test part, or on a range of days."""

from collections.abc import Sequence

from rich.console import Group, RenderableType

from volcli.api.evaluate import Evaluation
from volcli.core.notes import counted
from volcli.views.parts import facts, heading, notes, page
from volcli.views.runs import region_maps


def evaluation_view(result: Evaluation, measures: Sequence[str]) -> RenderableType:
    about = {
        "scored": f"{counted(result.quotes, 'quote')}, {result.first} to {result.last}: "
        + (
            f"the test part of its {result.split} split"
            if result.scored == "test part"
            else f"a range, for a run with a {result.split} split"
        ),
        "error": f"RMSE {result.rmse:.2f}, MAE {result.mae:.2f}, bias {result.bias:+.2f} vol points",
        "intervals": (
            f"{result.coverage:.0%} of quotes are inside their 90% interval; "
            f"{result.outside:.0%} lie outside the training data"
        ),
    }
    return page(
        Group(
            heading(f"Run {result.run}", f"on {result.dataset}", simulated=result.simulated),
            facts(about),
            notes(result.notes),
        ),
        region_maps(result.regions, measures),
    )
