"""`volcli backtest`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from volcli.cli.expansion import Group, lazily
from volcli.cli.groups import ChartOutput, ForModels, ForPicks
from volcli.cli.options import Data, First, Last, OtherModel, Symbol, Threads, option
from volcli.core import defaults

if TYPE_CHECKING:
    from volcli.analysis.trades import Rules

_RULES = Group(
    lazily("volcli.analysis.trades:Rules"),
    {
        "hold": Annotated[int, option("--hold", "Days with quotes to hold (default 5).", "N")],
        "fee": Annotated[float, option("--fee", "For a contract, each way (default 0.65 in the US).", "MONEY")],
        "hedge_cost": Annotated[float, option("--hedge-cost", "Basis points of shares traded (default 0.5).", "BP")],
    },
)


def command(
    *,
    first: First = None,
    last: Last = None,
    top: Annotated[
        int, option("--top", f"Picks to trade each day (default {defaults.BACKTEST_TOP}).", "N")
    ] = defaults.BACKTEST_TOP,
    rules: Annotated["Rules", _RULES],
    every: Annotated[
        str,
        option(
            "--every",
            f"Retrain each year, or each month as the screen does (default {defaults.BACKTEST_EVERY}).",
            "PERIOD",
        ),
    ] = defaults.BACKTEST_EVERY,
    model: OtherModel = None,
    options: ForModels,
    filters: ForPicks,
    data: Data = None,
    symbol: Symbol = None,
    threads: Threads = None,
    output: ChartOutput,
) -> None:
    """Trade the screen's picks through history, across the spread.

    \b
    volcli backtest --from 2020-01-01
    volcli backtest --hold 2 --min-edge 0.3 -o trades.csv
    """
    from volcli.api.backtest import backtest
    from volcli.views.backtest import backtest_view

    with output.watching() as watch:
        result = backtest(
            rules,
            first=first,
            last=last,
            top=top,
            every=every,
            model=model or "mlp",
            options=replace(options, seed=0),
            filters=filters,
            seed=options.seed,
            data=data,
            symbol=symbol,
            threads=threads,
            watch=watch,
        )
    output.show(result, lambda: backtest_view(result), result.table)
