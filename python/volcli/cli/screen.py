"""`volcli screen`."""

import re
from pathlib import Path
from typing import Annotated, Any

from volcli.cli.expansion import Group
from volcli.cli.groups import IMPORTING, ChartOutput, ForModels, ForPicks, import_options
from volcli.cli.options import Data, OtherModel, Symbol, Threads, argument, option
from volcli.core import defaults
from volcli.core.errors import UsageError

_READING = IMPORTING.only("venue", "expiry", "date", "spot", "mapping", "date_order", "exercise", "dividends", "rate")


def _names_a_day(text: str) -> bool:
    """Whether it is meant as a day. A misspelled one counts, so that it is refused as a date and not as a file."""
    return bool(re.fullmatch(r"latest|[\d/. -]+", text)) or not (Path(text).exists() or Path(text).suffix)


def command(
    *,
    what: Annotated[list[str], argument("DATE|FILE...", "A day, `latest`, or chain files.")],
    top: Annotated[int, option("--top", f"Picks to show (default {defaults.SCREEN_TOP}).", "N")] = defaults.SCREEN_TOP,
    pick: Annotated[int | None, option("--pick", "Draw this pick on its smile, with the reason.", "N")] = None,
    raw: Annotated[bool, option("--raw", "The classic ranking, by market less model vol.")] = False,
    run: Annotated[str | None, option("--run", "Use this run as the model.", "RUN")] = None,
    model: OtherModel = None,
    options: ForModels,
    filters: ForPicks,
    reading: Annotated[dict[str, Any], Group(dict, _READING.options)],
    data: Data = None,
    symbol: Symbol = None,
    threads: Threads = None,
    output: ChartOutput,
) -> None:
    """List the options that are cheap or rich by more than their spread.

    \b
    volcli screen 2021-06-30
    volcli screen latest --min-delta 0.1 --side sell --pick 1
    volcli screen latest --model svi
    volcli screen spy_quotedata.csv
    """
    is_day = len(what) == 1 and _names_a_day(what[0])
    if is_day and any(reading.values()):
        raise UsageError(
            "--spot, --rate and the like describe a file, and a stored day was asked for.", "Leave them out."
        )
    if raw and (pick is not None or not is_day):
        step = "Leave out --pick." if is_day else "Import the file first, or leave out --raw."
        raise UsageError("--raw ranks a stored day, and draws nothing.", step)
    if raw and (model or options != type(options)()):
        raise UsageError("--raw ranks by the network's own vols.", "Leave out --model and its options, or give --run.")
    if output.plot and pick is None:
        step = "Leave out --plot." if raw else "Add --pick 1, or leave out --plot."
        raise UsageError("--plot saves the charts of one pick, and a list has none.", step)
    top = max(top, pick or top)
    shared: dict[str, Any] = {"top": top, "run": run, "filters": filters, "data": data, "threads": threads}
    # Each kind of screen loads only what it needs: the readers of files alone would add a tenth to a day's.
    if raw:
        from volcli.api.screen_raw import screen_raw
        from volcli.views.raw_screen import raw_view

        with output.watching() as watch:
            ranked = screen_raw(what[0], **shared, symbol=symbol, watch=watch)
        output.show(ranked, lambda: raw_view(ranked), ranked.picks)
        return
    from volcli.api.screen import screen
    from volcli.views.screen import pick_view, screen_view

    if is_day:
        with output.watching() as watch:
            result = screen(what[0], model=model, options=options, **shared, symbol=symbol, watch=watch)
    else:
        from volcli.api.screen_file import screen_file

        output.check_spares(*what, reading.get("spot"), reading.get("dividends"))
        described = import_options(**reading, symbol=symbol)
        with output.watching() as watch:
            result = screen_file(what, described, model=model, model_options=options, **shared, watch=watch)
    if pick is not None and not 1 <= pick <= len(result.picks):
        raise UsageError(
            f"There is no pick {pick}: this screen has {len(result.picks)}.", "Run it without --pick to see them."
        )
    output.show(result, lambda: pick_view(result, pick - 1) if pick else screen_view(result), result.picks)
