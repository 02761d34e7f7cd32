"""`volcli timing`."""

from volcli.cli import groups as g
from volcli.cli import options as o


def timing(
    *,
    first: o.First = None,
    last: o.Last = None,
    data: o.Data = None,
    threads: o.Threads = None,
    output: g.ChartOutput,
) -> None:
    """Illustrate going long vol below the model and short above it."""
    from volcli.api import timing as market_timing
    from volcli.views.timing import timing_view

    with output.watching() as watch:
        result = market_timing.timing(first=first, last=last, data=data, threads=threads, watch=watch)
    output.show(result, lambda: timing_view(result), result.table)
