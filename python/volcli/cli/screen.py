"""`volcli screen`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from volcli.cli import options as o
from volcli.cli.options import option
from volcli.cli.output import Output
from volcli.domain.errors import UsageError


def screen(
    what: Annotated[
        list[str], typer.Argument(help="A day, `latest`, or chain files.", metavar="DATE|FILE...", show_default=False)
    ],
    top: Annotated[int, option("--top", "Picks to show (default 12).", "N")] = 12,
    pick: Annotated[int | None, option("--pick", "Draw this pick on its smile, with the reason.", "N")] = None,
    raw: Annotated[bool, option("--raw", "The classic ranking, by market less model vol.")] = False,
    run: Annotated[str | None, option("--run", "Use this run as the model.", "RUN")] = None,
    min_days: o.MinDays = None,
    max_days: o.MaxDays = None,
    min_delta: o.MinDelta = None,
    max_delta: o.MaxDelta = None,
    min_volume: o.MinVolume = None,
    min_open_interest: o.MinOpenInterest = None,
    max_spread: o.MaxSpread = None,
    min_edge: o.MinEdge = None,
    side: o.Side = None,
    symbol: o.Symbol = None,
    date: o.QuoteDate = None,
    spot: o.Spot = None,
    mapping: o.Columns = None,
    date_order: o.DateOrder = None,
    exercise: o.Exercise = None,
    dividends: o.Dividends = None,
    rate: o.Interest = None,
    data: o.Data = None,
    threads: o.Threads = None,
    table: o.Table = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """List the options that are cheap or rich by more than their spread.

    \b
    volcli screen 2021-06-30
    volcli screen latest --min-delta 0.1 --side sell --pick 1
    volcli screen spy_quotedata.csv
    """
    output = Output(json, table, plot, threads)
    from volcli.analysis.picks import PickFilters
    from volcli.api import raw_screening, screening
    from volcli.data.importing.options import ImportOptions
    from volcli.views.raw_screen import raw_view
    from volcli.views.screen import pick_view, screen_view

    filters = PickFilters(
        min_days, max_days, min_delta, max_delta, min_volume, min_open_interest, max_spread, min_edge, side
    )
    reading = ImportOptions(
        symbol=symbol,
        date=date,
        spot=spot,
        mapping=o.column_map(mapping),
        date_order=date_order,
        exercise=exercise,
        dividends=dividends,
        rate=rate,
    )
    is_day = len(what) == 1 and bool(
        re.fullmatch(r"latest|[\d/. -]+", what[0]) or not (Path(what[0]).exists() or Path(what[0]).suffix)
    )
    if is_day and reading != ImportOptions():
        raise UsageError(
            "--spot, --rate and the like describe a file, and a stored day was asked for.", "Leave them out."
        )
    if raw and (pick or not is_day):
        raise UsageError("--raw ranks a stored day, and draws nothing.", "Leave out --pick, or import the file first.")
    shared: dict[str, Any] = {
        "top": max(top, pick or top),
        "run": run,
        "filters": filters,
        "data": data,
        "threads": threads,
    }
    if raw:
        with output.watching() as watch:
            ranked = raw_screening.screen_raw(what[0], **shared, watch=watch)
        output.show(ranked, lambda: raw_view(ranked), ranked.picks)
        return
    with output.watching() as watch:
        result = (
            screening.screen(what[0], **shared, watch=watch)
            if is_day
            else screening.screen_file(what, reading, **shared, watch=watch)
        )
    if pick is not None and not 1 <= pick <= len(result.picks):
        raise UsageError(
            f"There is no pick {pick}: this screen has {len(result.picks)}.", "Run it without --pick to see them."
        )
    output.show(result, lambda: pick_view(result, pick - 1) if pick else screen_view(result), result.picks)
