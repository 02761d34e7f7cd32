"""`volcli compare`."""

from typing import Annotated

from volcli.cli import groups as g
from volcli.cli import options as o
from volcli.cli.options import option


def compare(
    *,
    models: Annotated[str | None, option("--models", "Default mixture,svi,heston,nowcast,pca,linear.", "LIST")] = None,
    hide: Annotated[str, option("--hide", "none, half (default), expiry, or all but nine.", "WHICH")] = "half",
    first: Annotated[str | None, option("--from", "First day (default: the last fifth of the days).", "DATE")] = None,
    last: o.Last = None,
    retrain: Annotated[
        str, option("--retrain", "yearly on the four years before (default), or once.", "WHEN")
    ] = "yearly",
    options: g.ForModels,
    data: o.Data = None,
    threads: o.Threads = None,
    output: g.ChartOutput,
) -> None:
    """Score models on the same hidden quotes.

    \b
    volcli compare --from 2023-01-01
    volcli compare --models nowcast,heston-slices,linear --hide nine
    """
    from volcli.api import comparing
    from volcli.views.comparison import comparison_view

    names = None if models is None else o.listed(models)
    with output.watching() as watch:
        result = comparing.compare(
            names, options, hide=hide, first=first, last=last, retrain=retrain, data=data, threads=threads, watch=watch
        )
    output.show(result, lambda: comparison_view(result), result.table)
