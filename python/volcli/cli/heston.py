"""`volcli heston`."""

from typing import Annotated

from volcli.cli import options as o
from volcli.cli.options import option
from volcli.cli.output import Output


def heston(
    v0: Annotated[float, option("--v0", "Variance today (default 0.04).", "X")] = 0.04,
    kappa: Annotated[float, option("--kappa", "Speed of reversion (default 2).", "X")] = 2.0,
    theta: Annotated[float, option("--theta", "Long-run variance (default 0.04).", "X")] = 0.04,
    sigma: Annotated[float, option("--sigma", "Vol of variance (default 0.6).", "X")] = 0.6,
    rho: Annotated[float, option("--rho", "Spot-variance correlation (default -0.7).", "X")] = -0.7,
    days: Annotated[int, option("--days", "Expiry of the smiles (default 90).", "N")] = 90,
    table: o.Table = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """Draw a surface from five Heston parameters, and show what each does.

    \b
    volcli heston --rho -0.9 --sigma 1.2
    """
    output = Output(json, table, plot)
    from volcli.api.heston_surface import heston_surface
    from volcli.models.heston import HestonParameters
    from volcli.views.surfaces import heston_view

    result = heston_surface(HestonParameters(v0, kappa, theta, sigma, rho), days=days)
    output.show(result, lambda: heston_view(result), result.table)
