"""`volcli today`."""

from typing import Annotated

import typer

from volcli.cli.options import Data, Day, Symbol, Threads, option
from volcli.cli.output import TableOutput
from volcli.core.checks import check_top

MATCHED = 3
"""The exit code when some underlying meets the condition."""


def command(
    *,
    date: Day = "latest",
    when: Annotated[
        str | None, option("--when", f"Keep the rows that meet this, and exit with {MATCHED} if any do.", "CONDITION")
    ] = None,
    sort: Annotated[
        str | None, option("--sort", "Sort by a column, the greatest first (default: quotes).", "COLUMN")
    ] = None,
    ascending: Annotated[bool, option("--ascending", "Sort the least first.")] = False,
    top: Annotated[
        int | None,
        option("--top", "The underlyings to list, or the expiries of one (default: as many as fit the screen).", "N"),
    ] = None,
    data: Data = None,
    symbol: Symbol = None,
    threads: Threads = None,
    output: TableOutput,
) -> None:
    """Show whether vol is high, what changed and what is coming.

    \b
    volcli today
    volcli today --data demo-stocks --sort atm_30_change
    volcli today --when "iv_rank > 80 or atm_30 > 0.4"

    The columns are those of `volcli history`, with vols as decimals.
    """
    from volcli.api.today import today
    from volcli.views.today import today_view

    if top is not None:
        check_top(top)
    with output.watching() as watch:
        result = today(
            date, sort=sort, ascending=ascending, when=when, data=data, symbol=symbol, threads=threads, watch=watch
        )
    output.show(result, lambda: today_view(result, top), result.underlyings)
    if result.matched:
        raise typer.Exit(MATCHED)
