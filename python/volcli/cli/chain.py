"""`volcli chain`."""

from typing import Annotated

from volcli.cli.model_options import Fitting
from volcli.cli.options import CHARTS, Day, Root, Window, option
from volcli.cli.output import ChartOutput
from volcli.core import defaults
from volcli.core.checks import within
from volcli.core.errors import UsageError


def command(
    *,
    date: Day,
    expiry: Annotated[
        str,
        option(
            "--expiry", f"The expiry: a date, or the nearest to a term (default {defaults.CHAIN_EXPIRY}).", "DATE|TERM"
        ),
    ] = defaults.CHAIN_EXPIRY,
    root: Root = None,
    rows: Annotated[int | None, option("--rows", "The strikes to show (default: what fits the screen).", "N")] = None,
    charts: Annotated[bool, option("--charts", "Draw the smile and the quotes' gaps instead.", None, CHARTS)] = False,
    fitting: Fitting,
    window: Window,
    output: ChartOutput,
) -> None:
    """Show one expiry's quotes beside fair values and Greeks.

    \b
    volcli chain 2021-06-30 --expiry 2021-09-17
    volcli chain latest --expiry 30d --rows 40
    volcli chain latest --charts --zoom 2
    """
    from volcli.api.chain import chain
    from volcli.views.chain import chain_charts, chain_view
    from volcli.views.smiles import TRADED

    if rows is not None:
        within("rows", rows, 1, 10**6)
    if charts and rows:
        raise UsageError("--rows is for the table, which --charts replaces.", "Leave out one of them.")
    if window != TRADED and not (charts or output.plot):
        raise UsageError("--by and --zoom are for the smile, and the table has none.", "Add --charts.")
    with output.watching() as watch:
        result = chain(date, expiry=expiry, root=root, watch=watch, **fitting)
    output.show(
        result,
        lambda: chain_charts(result, window) if charts else chain_view(result, rows),
        result.table,
        lambda: chain_charts(result, window),
    )
