"""`volcli fit`."""

from typing import Annotated

from volcli.cli.groups import ChartOutput, Days, ForModels
from volcli.cli.options import Data, Day, ModelName, Symbol, Threads, option
from volcli.core import defaults
from volcli.core.errors import UsageError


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
    symbol: Symbol = None,
    days: Days,
    threads: Threads = None,
    output: ChartOutput,
) -> None:
    """Fit one day's surface, draw it, and check it for arbitrage.

    \b
    volcli fit 2021-06-30
    volcli fit latest --model heston
    volcli fit "2016-04-29 10:30" --symbol SPX
    volcli fit latest --model nowcast --hide nine
    """
    from volcli.api.fit import fit
    from volcli.api.fit_universe import UniverseFit
    from volcli.core.checks import to_date
    from volcli.views.fit import fit_view, universe_view

    drawn = to_date(expiry) if expiry else None
    with output.watching() as watch:
        result = fit(
            date,
            model,
            options,
            hide=hide,
            root=root,
            data=data,
            symbol=symbol,
            min_days=days.min_days,
            max_days=days.max_days,
            threads=threads,
            watch=watch,
        )
    if isinstance(result, UniverseFit):
        if drawn or output.plot:
            raise UsageError("--expiry and --plot draw one underlying.", "Choose it with --symbol.")
        output.show(result, lambda: universe_view(result), result.table)
    else:
        output.show(result, lambda: fit_view(result, drawn), result.table)
