"""`volcli screen`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from volcli.cli.filter_options import ForPicks
from volcli.cli.import_options import IMPORTING, import_options
from volcli.cli.model_options import ForModels
from volcli.cli.options import Data, Group, OtherModel, Symbol, Threads, argument, option
from volcli.cli.output import ChartOutput
from volcli.core import defaults
from volcli.core.checks import one_of
from volcli.core.errors import UsageError
from volcli.core.notes import Note

_READING = IMPORTING.only("venue", "expiry", "date", "spot", "mapping", "date_order", "exercise", "dividends", "rate")


def _names_a_day(text: str) -> bool:
    """Whether it is meant as a day. A misspelled one counts, so that it is refused as a date and not as a file."""
    return bool(re.fullmatch(r"latest|[\d/. -]+", text)) or not (Path(text).exists() or Path(text).suffix)


def command(
    *,
    what: Annotated[list[str], argument("DATE|FILE...", "A day, `latest`, or chain files.")],
    top: Annotated[
        int | None,
        option("--top", f"Rows on each side (default: up to {defaults.SCREEN_TOP} that fit the screen).", "N"),
    ] = None,
    level: Annotated[str, option("--level", "Rank by strike (the default), expiry or surface.", "LEVEL")] = "strike",
    ranking: Annotated[bool, option("--ranking", "With -o, write every ranked strike, not the picks.")] = False,
    pick: Annotated[int | None, option("--pick", "Draw this row, with the spread that trades it.", "N")] = None,
    raw: Annotated[bool, option("--raw", "Rank as published: by the market's vol less the network's.")] = False,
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
    """Rank the cheapest and richest options, with the evidence.

    \b
    volcli screen 2021-06-30
    volcli screen latest --min-delta 0.1 --side sell --pick 1
    volcli screen latest --level surface --events without
    volcli screen latest --model svi
    volcli screen spy_quotedata.csv

    Several underlyings are judged without a model, unless you name one or change one of its options.
    """
    is_day = len(what) == 1 and _names_a_day(what[0])
    if is_day and what[0].isalpha() and what[0].isupper():
        raise UsageError(f"{what[0]!r} is not a date or a file.", f"Try `volcli screen latest --symbol {what[0]}`.")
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
    level = one_of("level", level, ("strike", "expiry", "surface"))
    if pick is not None and level == "surface":
        raise UsageError("--pick draws a strike or an expiry, and no surface.", "See `volcli today --symbol NAME`.")
    if raw and (level != "strike" or ranking):
        raise UsageError("--raw has one ranking, of strikes.", "Leave out --level and --ranking.")
    if ranking and not output.table:
        raise UsageError("--ranking chooses the table that -o writes.", "Add -o FILE.")
    rows = defaults.SCREEN_TOP if top is None else top
    rows = max(rows, pick or rows)
    shared: dict[str, Any] = {"top": rows, "run": run, "filters": filters, "data": data, "threads": threads}
    from volcli.api.screen import PickedScreen, propose, screen, screen_file, screen_raw

    if raw:
        from volcli.views.raw_screen import raw_view

        with output.watching() as watch:
            ranked = screen_raw(what[0], **shared, symbol=symbol, watch=watch)
        output.show(ranked, lambda: raw_view(ranked), ranked.picks)
        return
    from volcli.views.screen import screen_view

    if is_day:
        with output.watching() as watch:
            result = screen(what[0], model=model, options=options, **shared, symbol=symbol, watch=watch)
    else:
        output.check_spares(*what, reading.get("spot"), reading.get("dividends"))
        described = import_options(**reading, symbol=symbol)
        with output.watching() as watch:
            result = screen_file(what, described, model=model, model_options=options, **shared, watch=watch)
    table = {"strike": result.picks, "expiry": result.expiries, "surface": result.surfaces}[level]
    if ranking:
        table = result.ranking
    elif output.table and level == "strike" and table.is_empty():
        words = "There are no picks, so the file has no rows. With --ranking, it has every ranked strike."
        result = replace(result, notes=[*result.notes, Note(words, "no picks to write")])
    if pick is None:
        output.show(result, lambda: screen_view(result, level, fits=top is None), table)
        return
    from volcli.views.screen_row import pick_view

    proposal = propose(result, pick, level)
    picked = PickedScreen(**vars(result), proposal=proposal)
    output.show(picked, lambda: pick_view(result, pick, level, proposal), table)
