"""`volcli surface`."""

from typing import Annotated

from volcli.cli.groups import ChartOutput, Days, ForModels
from volcli.cli.options import Data, Day, ModelName, Symbol, Threads, numbers, option
from volcli.core import defaults


def command(
    *,
    date: Day,
    tenors: Annotated[str | None, option("--tenors", "Calendar days (default: from 7 to 730).", "LIST")] = None,
    deltas: Annotated[str | None, option("--deltas", "Of puts and calls (default 10,25,50).", "LIST")] = None,
    moneyness: Annotated[str | None, option("--moneyness", "Strikes over the forward, as 0.9,1,1.1.", "LIST")] = None,
    strikes: Annotated[str | None, option("--strikes", "The same strikes for every tenor.", "LIST")] = None,
    charts: Annotated[bool, option("--charts", "Draw smiles, forwards, local vol and densities.")] = False,
    model: ModelName = defaults.MODEL,
    options: ForModels,
    data: Data = None,
    symbol: Symbol = None,
    days: Days,
    threads: Threads = None,
    output: ChartOutput,
) -> None:
    """Give vols, forwards, local vols and densities on a grid.

    \b
    volcli surface 2021-06-30
    volcli surface latest --tenors 30,60 --deltas 10,25,50 --charts
    volcli surface latest --tenors 1:90:1 --moneyness 0.5:1.5:0.005 -o grid.csv

    A LIST has commas, and may hold ranges as FIRST:LAST:STEP.
    """
    from volcli.api.surface import surface
    from volcli.views.surface import surface_charts, surface_view

    with output.watching() as watch:
        result = surface(
            date,
            model,
            options,
            tenors=numbers("tenors", tenors),
            deltas=numbers("deltas", deltas),
            moneyness=numbers("moneyness", moneyness),
            strikes=numbers("strikes", strikes),
            data=data,
            symbol=symbol,
            min_days=days.min_days,
            max_days=days.max_days,
            threads=threads,
            watch=watch,
        )
    view = surface_charts if charts else surface_view
    output.show(result, lambda: view(result), result.table, lambda: surface_charts(result))
