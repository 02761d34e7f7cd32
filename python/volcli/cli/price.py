"""`volcli price`."""

from typing import Annotated

from volcli.cli.model_options import Fitting
from volcli.cli.options import Day, Root, option
from volcli.cli.output import ChartOutput
from volcli.core import defaults


def command(
    *,
    date: Day,
    strike: Annotated[
        list[float] | None, option("--strike", "The strike, listed or not. May be repeated.", "PRICE")
    ] = None,
    legs: Annotated[
        str | None, option("--legs", "A spread, as '+1 400P, -1 25dP, +100 shares' or '-1 70C, +1 future'.", "LEGS")
    ] = None,
    expiry: Annotated[
        str | None, option("--expiry", "Any later day, or the expiry nearest a term, as 30d.", "DATE|TERM")
    ] = None,
    right: Annotated[
        str | None, option("--right", f"The right: call or put (default {defaults.PRICE_RIGHT}).", "RIGHT")
    ] = None,
    root: Root = None,
    fitting: Fitting,
    output: ChartOutput,
) -> None:
    """Give the vol, price and Greeks of any contract or spread.

    \b
    volcli price 2021-06-30 --strike 400 --expiry 2021-09-17 --right put
    volcli price latest --strike 400 --strike 410 --expiry 2024-03-15
    volcli price latest --legs "-1 25dP, -1 25dC" --expiry 30d
    """
    from volcli.api.price import price
    from volcli.views.price import price_view

    with output.watching() as watch:
        result = price(
            date,
            strike=strike[0] if strike and len(strike) == 1 else strike or None,
            legs=legs,
            root=root,
            expiry=expiry,
            right=right,
            watch=watch,
            **fitting,
        )
    output.show(result, lambda: price_view(result), result.table)
