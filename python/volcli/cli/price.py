"""`volcli price`."""

from typing import Annotated

from volcli.cli import groups as g
from volcli.cli import options as o
from volcli.cli.options import option
from volcli.core import defaults


def price(
    *,
    date: o.Day,
    strike: Annotated[float, option("--strike", "Any strike.", "PRICE")],
    expiry: Annotated[str, option("--expiry", "Any later day.", "DATE")],
    right: Annotated[
        str, option("--right", f"call or put (default {defaults.PRICE_RIGHT}).", "RIGHT")
    ] = defaults.PRICE_RIGHT,
    model: o.ModelName = defaults.MODEL,
    options: g.ForModels,
    data: o.Data = None,
    threads: o.Threads = None,
    output: g.TableOutput,
) -> None:
    """Give the vol, price and Greeks of any contract.

    \b
    volcli price 2021-06-30 --strike 400 --expiry 2021-09-17 --right put
    """
    from volcli.api import price as contract
    from volcli.views.price import price_view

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
    output.show(result, lambda: price_view(result), result.table)
