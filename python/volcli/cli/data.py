"""`volcli data`, and its commands that look after stored data sets."""

from collections.abc import Callable
from typing import Annotated

import typer

from volcli.cli.data_loading import demo, events, fetch, import_, market
from volcli.cli.filter_options import Filtering
from volcli.cli.options import Data, Details, First, Last, Symbol, argument, option
from volcli.cli.output import PlainOutput, TableOutput
from volcli.cli.terminal import agrees, has_terminal
from volcli.core.errors import UsageError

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
