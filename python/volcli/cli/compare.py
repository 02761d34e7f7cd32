"""`volcli compare`."""

from typing import Annotated

from volcli.cli.filter_options import Filtering
from volcli.cli.model_options import ForModels
from volcli.cli.options import HIDING, Data, Details, Last, Symbol, Threads, listed, option
from volcli.cli.output import ChartOutput
from volcli.core import defaults


def command(
    *,
    models: Annotated[
        str | None, option("--models", f"The models (default {','.join(defaults.COMPARE_MODELS)}).", "LIST")
    ] = None,
    hide: Annotated[
        str, option("--hide", f"The quotes to hide and score: {HIDING} (default {defaults.COMPARE_HIDE}).", "WHICH")
    ] = defaults.COMPARE_HIDE,
    first: Annotated[
        str | None, option("--from", "The first day (default: the last fifth of the days).", "DATE")
    ] = None,
    last: Last = None,
    retrain: Annotated[
        str,
        option(
            "--retrain", f"Train yearly on the four years before, or once (default {defaults.COMPARE_RETRAIN}).", "WHEN"
        ),
    ] = defaults.COMPARE_RETRAIN,
    details: Details = False,
    options: ForModels,
    data: Data = None,
    symbol: Symbol = None,
    filters: Filtering,
    threads: Threads = None,
    output: ChartOutput,
) -> None:
    """Score models on the same hidden quotes.

    \b
    volcli compare --from 2023-01-01
    volcli compare --models nowcast,heston-slices,linear --hide nine
    """
    from volcli.api.compare import compare
    from volcli.views.compare import comparison_details, comparison_view

    names = None if models is None else listed(models)
    with output.watching() as watch:
        result = compare(
            names,
            options,
            hide=hide,
            first=first,
            last=last,
            retrain=retrain,
            data=data,
            symbol=symbol,
            filters=filters,
            threads=threads,
            watch=watch,
        )
    view = comparison_details if details else comparison_view
    output.show(result, lambda: view(result), result.table, lambda: comparison_details(result))
