"""The commands of `volcli data` that bring quotes, series and events into the store."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from volcli.cli.allocators import keep_one_heap
from volcli.cli.import_options import IMPORTING
from volcli.cli.options import DateOrder, Seed, Threads, argument, option
from volcli.cli.output import PlainOutput, TableOutput
from volcli.core.checks import one_of
from volcli.core.errors import DataError, UsageError

if TYPE_CHECKING:
    from volcli.ingest.cleaning.options import ImportOptions


def import_(
    *,
    paths: Annotated[
        list[Path], argument("PATH...", "CSV, parquet, JSON, workbooks, archives, folders, or - for a pipe.")
    ],
    options: Annotated["ImportOptions", IMPORTING],
    scheduler: Annotated[str | None, option("--scheduler", "Share the work on this Dask cluster.", "ADDRESS")] = None,
    threads: Threads = None,
    output: PlainOutput,
) -> None:
    """Read option chains into a data set, or add days to one.

    \b
    volcli data import spy_eod/
    volcli data import chain.parquet --spot SPY.csv --dividends dividends.csv
    volcli data import crude.csv --venue cme --symbol CL
    volcli data import calls.csv puts.csv --date 2024-05-17 --spot 529.45
    """
    from volcli.api.data_import import import_chains
    from volcli.views.data import import_view

    keep_one_heap()
    with output.watching() as watch:
        report = import_chains(paths, options, scheduler=scheduler, threads=threads, watch=watch)
    output.show(report, lambda: import_view(report))


def market(
    *,
    paths: Annotated[
        list[Path] | None, argument("[PATH...]", "Files or a folder. With none, lists what is loaded.")
    ] = None,
    name: Annotated[str | None, option("--as", "Load a date,value file as this series.", "NAME")] = None,
    lag: Annotated[int | None, option("--lag", "Business days from a value's date until it is public.", "N")] = None,
    remove: Annotated[list[str] | None, option("--remove", "Forget this series. May be repeated.", "NAME")] = None,
    date_order: DateOrder = None,
    output: TableOutput,
) -> None:
    """Load VIX, Treasury yields and the other market series.

    \b
    volcli data market downloads/
    volcli data market spread.csv --as credit --lag 1
    """
    from volcli.api.data_market import load_market, market_series, remove_series
    from volcli.views.data import series_view
    from volcli.views.parts import notes

    if not paths and (name, lag, date_order) != (None, None, None):
        raise UsageError("--as, --lag and --date-order describe a file, and none was given.", "Name the file.")
    if paths:
        output.check_spares(*paths)
        with output.watching() as watch:
            try:
                result = load_market(paths, name=name, lag=lag, date_order=date_order, remove=remove or (), watch=watch)
            except DataError as error:
                # Only here is `name` not spelt --name.
                raise DataError(error.cause, error.next_step.replace("`name", "`as")) from error
    else:
        result = remove_series(remove) if remove else market_series()
    output.show(result, lambda: series_view(result, notes(result.notes)), result.series)


def events(
    *,
    paths: Annotated[
        list[Path] | None, argument("[PATH...]", "Files or a folder. With none, lists what is loaded.")
    ] = None,
    symbol: Annotated[str | None, option("--symbol", "The underlying of rows that name none.", "SYMBOL")] = None,
    venue: Annotated[str | None, option("--venue", "The only venue on which they hold.", "NAME|FILE")] = None,
    clear: Annotated[bool, option("--clear", "Forget the events that were loaded before.")] = False,
    date_order: DateOrder = None,
    output: TableOutput,
) -> None:
    """Load earnings dates and other events.

    \b
    volcli data events earnings.csv
    volcli data events trial_results.csv --symbol MRNA

    A file has the column date, and where they are known symbol, when and name.
    """
    from volcli.api.data_events import clear_events, event_calendar, load_events
    from volcli.views.data import calendar_view

    if not paths and (symbol or venue or date_order):
        raise UsageError("--symbol, --venue and --date-order describe a file, and none was given.", "Name the file.")
    if paths:
        output.check_spares(*paths)
        with output.watching() as watch:
            result = load_events(paths, symbol=symbol, venue=venue, date_order=date_order, clear=clear, watch=watch)
    else:
        result = clear_events() if clear else event_calendar()
    output.show(result, lambda: calendar_view(result), result.table)


def fetch(
    *,
    what: Annotated[str, argument("spy|market", "spy for the chains, or market for VIX, yields and the rest.")],
    options: Annotated["ImportOptions", IMPORTING.only("name", "iv", "filters", "dividends")],
    threads: Threads = None,
    output: PlainOutput,
) -> None:
    """Download the Kaggle set of SPY chains, or the market series.

    \b
    volcli data fetch market
    volcli data fetch spy
    """
    from volcli.api.data_fetch import fetch_market, fetch_spy
    from volcli.ingest.cleaning.options import ImportOptions
    from volcli.ingest.downloads.kaggle import TERMS as KAGGLE_TERMS
    from volcli.views.data import import_view, series_view
    from volcli.views.parts import notes

    if one_of("What to fetch", what, ("spy", "market")) == "spy":
        typer.echo(KAGGLE_TERMS, err=True)
        with output.watching() as watch:
            report = fetch_spy(options, threads=threads, watch=watch)
        output.show(report, lambda: import_view(report))
        return
    if options != ImportOptions():
        raise UsageError("--name, --iv, --filters and --dividends are for `data fetch spy`.", "Leave them out.")
    with output.watching() as watch:
        result = fetch_market(watch=watch)
    output.show(result, lambda: series_view(result, notes(result.terms, "dim"), notes(result.failed)))
    if result.failed:
        raise typer.Exit(1)


def demo(
    *,
    folder: Annotated[Path | None, option("--write", "Write its chains here as files instead.", "FOLDER")] = None,
    small: Annotated[
        bool, option("--small", "With --write, keep to the demo's size, and not 9.5 million rows.")
    ] = False,
    stocks: Annotated[bool, option("--stocks", "Make demo-stocks: eight stocks with earnings.")] = False,
    seed: Seed = 0,
    threads: Threads = None,
    output: PlainOutput,
) -> None:
    """Make the simulated market again, or write it out at full size.

    \b
    volcli data demo --seed 7
    volcli data demo --stocks
    volcli data demo --write simulated/
    """
    from volcli.api.data_import import make_demo, write_demo
    from volcli.views.data import import_view
    from volcli.views.parts import heading

    if small and (stocks or not folder):
        raise UsageError("--small has an effect only where --write writes the index.", "Leave it out.")
    if folder:
        with output.watching() as watch:
            files = write_demo(folder, stocks=stocks, seed=seed, full=not small, threads=threads, watch=watch)
        output.show(files, lambda: heading(f"Wrote {files.rows:,} rows to {folder}", simulated=True))
        return
    with output.watching() as watch:
        report = make_demo(stocks=stocks, seed=seed, threads=threads, watch=watch)
    output.show(report, lambda: import_view(report))
