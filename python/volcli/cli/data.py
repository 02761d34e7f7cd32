"""`volcli data`: importing, and looking after data sets."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from volcli.cli.groups import IMPORTING, Filtering, PlainOutput, TableOutput
from volcli.cli.options import Data, DateOrder, Details, First, Last, Seed, Symbol, Threads, argument, option
from volcli.cli.terminal import agrees, has_terminal
from volcli.core.checks import one_of
from volcli.core.errors import DataError, UsageError

if TYPE_CHECKING:
    from volcli.ingest.cleaning.options import ImportOptions

Named = Annotated[str | None, argument("[NAME]", "The data set, which --data may name instead.")]


def command(context: typer.Context) -> None:
    """Import and look after chains, events and market series.

    \b
    volcli data import spy_eod/
    volcli data events earnings.csv
    volcli data list
    """
    if context.invoked_subcommand is None:
        typer.echo(context.get_help(), err=True)
        raise typer.Exit(2)


def _one_name(name: str | None, data: str | None) -> str | None:
    if name and data and name.lower() != data.lower():
        raise UsageError(f"Two data sets are named: {name!r}, and --data {data!r}.", "Name only one.")
    return name or data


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
    from volcli.views.parts import notes, page

    if not paths and (symbol or date_order):
        raise UsageError("--symbol and --date-order describe a file, and none was given.", "Name the file.")
    if paths:
        output.check_spares(*paths)
        with output.watching() as watch:
            result = load_events(paths, symbol=symbol, date_order=date_order, clear=clear, watch=watch)
    else:
        result = clear_events() if clear else event_calendar()
    output.show(result, lambda: page(calendar_view(result.kinds), notes(result.notes)), result.table)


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


def export(
    *,
    data: Data = None,
    symbol: Symbol = None,
    first: First = None,
    last: Last = None,
    filters: Filtering,
    output: TableOutput,
) -> None:
    """Write the kept quotes, with their forwards and vols.

    \b
    volcli data export --from 2023-01-01 -o quotes.parquet
    volcli data export --min-days 0 --max-days 1100 -o every_expiry.csv
    """
    if output.table is None:
        raise UsageError("`data export` needs a file to write.", "Add -o quotes.csv or -o quotes.parquet.")
    from volcli.api.data import quotes
    from volcli.views.parts import heading

    with output.watching() as watch:
        result = quotes(data, first=first, last=last, symbol=symbol, filters=filters, watch=watch)
    output.show(
        result,
        lambda: heading(f"Wrote {result.quotes:,} quotes to {output.table}", simulated=result.simulated),
        result.table,
    )


def list_(output: TableOutput) -> None:
    """List the data sets.

    \b
    volcli data list
    """
    from volcli.api.data import list_datasets
    from volcli.views.data import listing_view

    result = list_datasets()
    output.show(result, lambda: listing_view(result), result.datasets)


def info(
    *, name: Named = None, data: Data = None, symbol: Symbol = None, details: Details = False, output: TableOutput
) -> None:
    """Show a data set's coverage, gaps, and why quotes were left out.

    \b
    volcli data info spy
    volcli data info spy --details
    """
    from volcli.api.data_info import dataset_info
    from volcli.views.data import info_details, info_view

    with output.watching() as watch:
        result = dataset_info(_one_name(name, data), symbol=symbol, watch=watch)
    view = info_details if details else info_view
    output.show(result, lambda: view(result), result.years if result.venue else result.underlyings)


def filters_(*, name: Named = None, data: Data = None, filters: Filtering, output: PlainOutput) -> None:
    """Show or change the filters through which a data set is read.

    \b
    volcli data filters spy --max-days 730

    No quote is lost by a change.
    """
    from volcli.api.data import set_filters
    from volcli.views.data import filters_view

    with output.watching() as watch:
        result = set_filters(_one_name(name, data), filters, watch=watch)
    output.show(result, lambda: filters_view(result))


def remove(
    *,
    name: Named = None,
    data: Annotated[str | None, option("--data", "The data set.", "NAME")] = None,
    yes: Annotated[bool, option("--yes", "Do not ask, even on a terminal.", None, None, "-y")] = False,
    output: PlainOutput,
) -> None:
    """Delete a data set. Its runs stay.

    \b
    volcli data remove spy
    """
    if not (name := _one_name(name, data)):
        raise UsageError("`data remove` needs the name of a data set.", "See `volcli data list`.")
    from volcli.api.data import remove_dataset
    from volcli.store.catalogue import exists
    from volcli.views.parts import line

    if not yes and has_terminal() and exists(name) and not agrees(f"Delete data set {name}?"):
        typer.echo("Nothing was deleted.", err=True)
        raise typer.Exit(1)
    remove_dataset(name)
    output.show({"removed": name}, lambda: line(f"Removed data set {name}."))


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


COMMANDS: dict[str, Callable[..., None]] = {
    "import": import_,
    "market": market,
    "events": events,
    "fetch": fetch,
    "list": list_,
    "info": info,
    "export": export,
    "filters": filters_,
    "remove": remove,
    "demo": demo,
}
