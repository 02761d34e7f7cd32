"""`volcli price`."""

from typing import Annotated

from volcli.cli import options as o
from volcli.cli.options import option
from volcli.cli.output import Output


def price(
    date: o.Day,
    strike: Annotated[float, option("--strike", "Any strike.", "PRICE")],
    expiry: Annotated[str, option("--expiry", "Any later day.", "DATE")],
    right: Annotated[str, option("--right", "call (default) or put.", "RIGHT")] = "call",
    model: o.ModelName = "mixture",
    arch: o.ModelArch = None,
    act: o.ModelAct = None,
    factors: o.Factors = None,
    classic: o.Classic = False,
    seed: o.Seed = 0,
    data: o.Data = None,
    threads: o.Threads = None,
    table: o.Table = None,
    json: o.Json = False,
) -> None:
    """Give the vol, price and Greeks of any contract.

    \b
    volcli price 2021-06-30 --strike 400 --expiry 2021-09-17 --right put
    """
    output = Output(json, table, threads=threads)
    import polars as pl

    from volcli.api import contract
    from volcli.models.interface import ModelOptions
    from volcli.views.surfaces import price_view

    options = ModelOptions(arch, act, factors, seed, classic)
    with output.watching() as watch:
        result = contract.price(
            date,
            strike=strike,
            expiry=expiry,
            right=right,
            model=model,
            options=options,
            data=data,
            threads=threads,
            watch=watch,
        )
    output.show(result, lambda: price_view(result), pl.DataFrame([vars(result)]).drop("notes", "simulated"))
