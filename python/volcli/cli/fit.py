"""`volcli fit`."""

from typing import Annotated

from volcli.cli.groups import ChartOutput, ForModels
from volcli.cli.options import Data, Day, ModelName, Threads, option
from volcli.core import defaults


def command(
    *,
    date: Day,
    model: ModelName = defaults.MODEL,
    hide: Annotated[
        str,
        option(
            "--hide",
            f"Fit without some quotes: none, half, expiry, or all but nine (default {defaults.FIT_HIDE}).",
            "WHICH",
        ),
    ] = defaults.FIT_HIDE,
    expiry: Annotated[str | None, option("--expiry", "Draw the smile nearest this expiry.", "DATE")] = None,
    root: Annotated[str | None, option("--root", "Fit only this root, such as SPXW (default: all).", "ROOT")] = None,
    options: ForModels,
    data: Data = None,
    threads: Threads = None,
    output: ChartOutput,
) -> None:
    """Fit one day's surface, draw it, and check it for arbitrage.

    \b
    volcli fit 2021-06-30
    volcli fit latest --model heston
    volcli fit latest --model nowcast --hide nine
    """
    from volcli.api.fit import fit
    from volcli.core.checks import to_date
    from volcli.views.fit import fit_view

    drawn = to_date(expiry) if expiry else None
    with output.watching() as watch:
        result = fit(date, model, options, hide=hide, root=root, data=data, threads=threads, watch=watch)
    output.show(result, lambda: fit_view(result, drawn), result.table)
