"""`volcli heston`."""

from typing import TYPE_CHECKING, Annotated

from volcli.cli.options import Details, Group, lazily, option
from volcli.cli.output import ChartOutput
from volcli.core import defaults

if TYPE_CHECKING:
    from volcli.models.heston import HestonParameters

_PARAMETERS = Group(
    lazily("volcli.models.heston:HestonParameters"),
    {
        "v0": Annotated[float, option("--v0", "Variance today (default 0.04).", "X")],
        "kappa": Annotated[float, option("--kappa", "Speed of reversion (default 2).", "X")],
        "theta": Annotated[float, option("--theta", "Long-run variance (default 0.04).", "X")],
        "sigma": Annotated[float, option("--sigma", "Vol of variance (default 0.6).", "X")],
        "rho": Annotated[float, option("--rho", "Spot-variance correlation (default -0.7).", "X")],
    },
)


def command(
    *,
    parameters: Annotated["HestonParameters", _PARAMETERS],
    days: Annotated[
        int, option("--days", f"The smiles' days to expiry (default {defaults.HESTON_DAYS}).", "N")
    ] = defaults.HESTON_DAYS,
    details: Details = False,
    output: ChartOutput,
) -> None:
    """Draw Heston's surface, and what each parameter does to it.

    \b
    volcli heston --rho -0.9 --sigma 1.2
    """
    from volcli.api.heston import heston_surface
    from volcli.views.heston import heston_details, heston_view

    result = heston_surface(parameters, days=days)
    view = heston_details if details else heston_view
    output.show(result, lambda: view(result), result.table, lambda: heston_details(result))
