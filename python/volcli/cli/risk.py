"""`volcli risk`."""

from typing import Annotated

from volcli.cli.model_options import Fitting
from volcli.cli.options import DateOrder, argument, numbers, option
from volcli.cli.output import ChartOutput
from volcli.core import defaults

_SPOT_SHOCKS, _VOL_SHOCKS = (",".join(map(str, shocks)) for shocks in (defaults.SPOT_SHOCKS, defaults.VOL_SHOCKS))


def command(
    *,
    file: Annotated[
        str, argument("FILE", "The positions: columns quantity, and contract or else expiry, strike and right.")
    ],
    date: Annotated[str, argument("[DATE]", "A day, as 2021-06-30 (default: the latest).")] = "latest",
    since: Annotated[str | None, option("--since", "Explain the profit since this day.", "DATE")] = None,
    spot_shocks: Annotated[
        str, option("--spot-shocks", f"Moves of the spot, in percent (default {_SPOT_SHOCKS}).", "LIST")
    ] = _SPOT_SHOCKS,
    vol_shocks: Annotated[
        str, option("--vol-shocks", f"Moves of vol, in points (default {_VOL_SHOCKS}).", "LIST")
    ] = _VOL_SHOCKS,
    smile: Annotated[
        str, option("--smile", "In a shock, vols stick to their strike (default) or moneyness.", "WHICH")
    ] = defaults.SMILE,
    each: Annotated[bool, option("--positions", "List every position, in place of the sums by expiry.")] = False,
    date_order: DateOrder = None,
    fitting: Fitting,
    output: ChartOutput,
) -> None:
    """Mark a book of positions, with its Greeks, shocks and profit.

    \b
    volcli risk positions.csv
    volcli risk positions.csv 2021-06-30 --since 2021-06-29
    volcli risk positions.csv --spot-shocks -20:20:10 --smile moneyness
    """
    from volcli.api.risk import risk
    from volcli.views.risk import risk_charts, risk_view

    output.check_spares(file)
    with output.watching() as watch:
        result = risk(
            file,
            date,
            since=since,
            spot_shocks=numbers("spot_shocks", spot_shocks) or [],
            vol_shocks=numbers("vol_shocks", vol_shocks) or [],
            smile=smile,
            date_order=date_order,
            watch=watch,
            **fitting,
        )
    output.show(result, lambda: risk_view(result, each=each), result.table, lambda: risk_charts(result))
