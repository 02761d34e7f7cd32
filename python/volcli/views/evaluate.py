"""A run's errors on its test part, or on a range of days."""

from collections.abc import Sequence

from rich.console import Group, RenderableType

from volcli.api.evaluate import Evaluation
from volcli.core.notes import counted
from volcli.views.parts import facts, heading, notes, page
from volcli.views.runs import region_maps


def evaluation_view(result: Evaluation, measures: Sequence[str]) -> RenderableType:
    """The errors in all, and maps of where they lie."""
    about = {
        "scored": f"{result.scored}: {counted(result.quotes, 'quote')}, {result.first} to {result.last}",
        "error": f"RMSE {result.rmse:.2f}, MAE {result.mae:.2f}, bias {result.bias:+.2f} vol points",
    }
    if result.coverage is not None:
        about["intervals"] = f"{result.coverage:.0%} of quotes are inside their 90% interval"
    if result.outside is not None:
        about["unfamiliar"] = f"{result.outside:.0%} of quotes lie outside the training data"
    return page(
        Group(
            heading(f"Run {result.run}", f"on {result.dataset}, {result.split} split", simulated=result.simulated),
            facts(about),
            notes(result.notes),
        ),
        region_maps(result.regions, measures),
    )
