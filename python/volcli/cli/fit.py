"""`volcli fit`."""

from typing import Annotated

from volcli.cli import groups as g
from volcli.cli import options as o
from volcli.cli.options import option
from volcli.core import defaults


def fit(
    *,
    date: o.Day,
    model: o.ModelName = defaults.MODEL,
    hide: Annotated[
        str,
        option(
            "--hide",
            f"Fit without some quotes: none, half, expiry, or all but nine (default {defaults.FIT_HIDE}).",
            "WHICH",
        ),
    ] = defaults.FIT_HIDE,
    expiry: Annotated[str | None, option("--expiry", "Draw the smile nearest this expiry.", "DATE")] = None,
    options: g.ForModels,
    data: o.Data = None,
    threads: o.Threads = None,
    output: g.ChartOutput,
) -> None:
    """Fit one day's surface, draw it, and check it for arbitrage.

    \b
    volcli fit 2021-06-30
    volcli fit latest --model heston
    volcli fit latest --model nowcast --hide nine
    """
    from volcli.api import fit as surfaces
    from volcli.core.checks import to_date
    from volcli.views.fit import fit_view

    drawn = to_date(expiry) if expiry else None
    with output.watching() as watch:
        result = surfaces.fit(date, model, options, hide=hide, data=data, threads=threads, watch=watch)
    output.show(result, lambda: fit_view(result, drawn), result.table)
