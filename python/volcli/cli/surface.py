"""`volcli surface`."""

from typing import Annotated

from volcli.cli.model_options import Fitting
from volcli.cli.options import CHARTS, Day, numbers, option
from volcli.cli.output import ChartOutput
from volcli.core.checks import within
from volcli.core.defaults import TILT, TURN
from volcli.core.errors import UsageError


def command(
    *,
    date: Day,
    tenors: Annotated[
        str | None, option("--tenors", "The grid's terms in calendar days (default: round ones from 7 to 730).", "LIST")
    ] = None,
    deltas: Annotated[
        str | None, option("--deltas", "The grid's deltas, each as a put and a call (default 10,25,50).", "LIST")
    ] = None,
    moneyness: Annotated[
        str | None, option("--moneyness", "In place of deltas: strikes over the forward, as 0.9,1,1.1.", "LIST")
    ] = None,
    strikes: Annotated[
        str | None, option("--strikes", "In place of deltas: the same strikes for every term.", "LIST")
    ] = None,
    charts: Annotated[
        bool, option("--charts", "Draw smiles, local vols, densities and forwards instead.", None, CHARTS)
    ] = False,
    turn: Annotated[
        float, option("--turn", f"Degrees to turn the surface by (default {TURN}).", "ANGLE", CHARTS)
    ] = TURN,
    tilt: Annotated[
        float, option("--tilt", f"Degrees above it to look from, 5 to 85 (default {TILT}).", "ANGLE", CHARTS)
    ] = TILT,
    fitting: Fitting,
    output: ChartOutput,
) -> None:
    """Draw the surface, and give its vols and local vols on a grid.

    \b
    volcli surface 2021-06-30
    volcli surface latest --tenors 30,60 --deltas 10,25,50 --charts
    volcli surface latest --tenors 1:90:1 --moneyness 0.5:1.5:0.005 -o grid.csv

    A LIST has commas, and may hold ranges as FIRST:LAST:STEP.
    """
    from volcli.api.surface import surface
    from volcli.views.surface import surface_charts, surface_picture, surface_view

    within("turn", turn, -360, 360)
    within("tilt", tilt, 5, 85)
    if charts and (turn, tilt) != (TURN, TILT) and not output.plot:
        raise UsageError("--turn and --tilt are for the solid, which --charts replaces.", "Leave them out.")
    with output.watching() as watch:
        result = surface(
            date,
            tenors=numbers("tenors", tenors),
            deltas=numbers("deltas", deltas),
            moneyness=numbers("moneyness", moneyness),
            strikes=numbers("strikes", strikes),
            watch=watch,
            **fitting,
        )
    keeps_tenors = bool(tenors) and not output.table
    output.show(
        result,
        lambda: surface_charts(result) if charts else surface_view(result, turn, tilt, keeps_tenors=keeps_tenors),
        result.table,
        lambda: surface_picture(result, turn, tilt),
    )
