"""`volcli fit`."""

import datetime as dt
from typing import Annotated

from volcli.cli.model_options import Fitting
from volcli.cli.options import HIDING, Day, Details, Window, option
from volcli.cli.output import ChartOutput
from volcli.core import defaults
from volcli.core.errors import UsageError


def command(
    *,
    date: Day,
    hide: Annotated[
        str,
        option(
            "--hide",
            f"Hide quotes from the fit, and score it on them: {HIDING} (default {defaults.FIT_HIDE}).",
            "WHICH",
        ),
    ] = defaults.FIT_HIDE,
    expiry: Annotated[
        str | None, option("--expiry", "Draw the expiry nearest this date or term (default 30d).", "DATE")
    ] = None,
    root: Annotated[str | None, option("--root", "Fit only this root, such as SPXW (default: all).", "ROOT")] = None,
    details: Details = False,
    fitting: Fitting,
    window: Window,
    output: ChartOutput,
) -> None:
    """Fit one day's surface, draw it, and check it for arbitrage.

    \b
    volcli fit 2021-06-30
    volcli fit latest --expiry 2024-03-15 --by delta
    volcli fit latest --model heston --details
    volcli fit "2016-04-29 10:30" --symbol SPX
    volcli fit latest --model nowcast --hide nine
    """
    from volcli.analysis.marks import days_in
    from volcli.api.fit import fit
    from volcli.api.fit_universe import UniverseFit
    from volcli.core.checks import to_date
    from volcli.views.fit import fit_details, fit_view, universe_view
    from volcli.views.smiles import TRADED

    days = days_in(expiry or "")
    drawn = to_date(expiry) if expiry and days is None else None
    with output.watching() as watch:
        result = fit(date, hide=hide, root=root, watch=watch, **fitting)
    if isinstance(result, UniverseFit):
        if expiry or details or window != TRADED or output.plot:
            raise UsageError("--expiry, --details, --by, --zoom and --plot draw one underlying.", "Give --symbol.")
        output.show(result, lambda: universe_view(result), result.table)
    else:
        drawn = drawn if days is None else result.day.date + dt.timedelta(days)
        view = fit_details if details else fit_view
        output.show(
            result, lambda: view(result, drawn, window), result.table, lambda: fit_details(result, drawn, window)
        )
