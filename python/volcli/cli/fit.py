"""`volcli fit`."""

from typing import Annotated

from volcli.cli import options as o
from volcli.cli.options import option
from volcli.cli.output import Output


def fit(
    date: o.Day,
    model: o.ModelName = "mixture",
    hide: Annotated[
        str, option("--hide", "Fit without some quotes: none (default), half, expiry, or all but nine.", "WHICH")
    ] = "none",
    expiry: Annotated[str | None, option("--expiry", "Draw the smile nearest this expiry.", "DATE")] = None,
    arch: o.ModelArch = None,
    act: o.ModelAct = None,
    factors: o.Factors = None,
    classic: o.Classic = False,
    seed: o.Seed = 0,
    data: o.Data = None,
    threads: o.Threads = None,
    table: o.Table = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """Fit one day's surface, draw it, and check it for arbitrage.

    \b
    volcli fit 2021-06-30
    volcli fit latest --model heston
    volcli fit latest --model nowcast --hide nine
    """
    output = Output(json, table, plot, threads)
    from volcli.api import surfaces
    from volcli.domain.checks import to_date
    from volcli.models.interface import ModelOptions
    from volcli.views.surfaces import fit_view

    drawn = to_date(expiry) if expiry else None
    with output.watching() as watch:
        result = surfaces.fit(
            date,
            model,
            ModelOptions(arch, act, factors, seed, classic),
            hide=hide,
            data=data,
            threads=threads,
            watch=watch,
        )
    output.show(result, lambda: fit_view(result, drawn), result.table)
