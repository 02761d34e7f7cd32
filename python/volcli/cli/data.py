"""`volcli data`: importing, and looking after data sets."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from volcli.cli import options as o
from volcli.cli.options import option
from volcli.cli.output import Output
from volcli.domain.errors import UsageError

_FILES, _VOLS, _FILTERS = "What the files lack", "Vols", "Filters"

Name = Annotated[str | None, option("--name", "Data set to make or add to (default: the symbol).", "NAME")]
Iv = Annotated[str | None, option("--iv", "recomputed (default where there are prices) or vendor.", "SOURCE", _VOLS)]
Preset = Annotated[str | None, option("--filters", "default or classic.", "NAME", _FILTERS)]


def import_(
    paths: Annotated[
        list[Path], typer.Argument(help="CSV, parquet or JSON; gzip or zip; files or folders.", show_default=False)
    ],
    name: Name = None,
    replace: Annotated[bool, option("--replace", "Overwrite days that are already stored.")] = False,
    symbol: o.Symbol = None,
    date: o.QuoteDate = None,
    spot: o.Spot = None,
    mapping: o.Columns = None,
    date_order: o.DateOrder = None,
    iv_units: Annotated[str | None, option("--iv-units", "decimal or percent.", "UNITS", _FILES)] = None,
    calendar: Annotated[
        str | None, option("--calendar", "nyse (default), weekdays or everyday.", "NAME", _FILES)
    ] = None,
    iv: Iv = None,
    exercise: o.Exercise = None,
    dividends: o.Dividends = None,
    rate: o.Interest = None,
    filters: Preset = None,
    min_days: Annotated[int | None, option("--min-days", "Default 7.", "N", _FILTERS)] = None,
    max_days: Annotated[int | None, option("--max-days", "Default 365.", "N", _FILTERS)] = None,
    max_spread: Annotated[float | None, option("--max-spread", "Over the mid; default 0.5.", "RATIO", _FILTERS)] = None,
    min_iv: Annotated[float | None, option("--min-iv", "Default 0.03.", "VOL", _FILTERS)] = None,
    max_iv: Annotated[float | None, option("--max-iv", "Default 2.", "VOL", _FILTERS)] = None,
    threads: o.Threads = None,
    json: o.Json = False,
) -> None:
    """Read option chains into a data set, or add days to one.

    \b
    volcli data import spy_eod/
    volcli data import chain.parquet --spot SPY.csv --dividends dividends.csv
    volcli data import calls.csv puts.csv --date 2024-05-17 --spot 529.45
    """
    output = Output(json, threads=threads)
    from volcli.api.datasets import import_chains
    from volcli.data.importing.options import ImportOptions
    from volcli.views.datasets import import_view

    settings = ImportOptions(
        name=name, symbol=symbol, date=date, spot=spot, iv=iv, exercise=exercise, dividends=dividends, rate=rate,
        filters=filters, min_days=min_days, max_days=max_days, max_spread=max_spread, min_iv=min_iv, max_iv=max_iv,
        mapping=o.column_map(mapping), date_order=date_order, iv_units=iv_units, calendar=calendar, replace=replace,
    )  # fmt: skip
    with output.watching() as watch:
        report = import_chains(paths, settings, threads=threads, watch=watch)
    output.show(report, lambda: import_view(report))


def market(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Files or a folder. With none, lists what is loaded.", show_default=False),
    ] = None,
    name: Annotated[str | None, option("--as", "Load a date,value file as this series.", "NAME")] = None,
    lag: Annotated[int | None, option("--lag", "Business days until a value is public.", "N")] = None,
    remove: Annotated[list[str] | None, option("--remove", "Forget a series.", "NAME")] = None,
    date_order: o.DateOrder = None,
    table: o.Table = None,
    json: o.Json = False,
) -> None:
    """Load VIX, Treasury yields and the other market series.

    \b
    volcli data market downloads/
    volcli data market spread.csv --as credit --lag 1
    """
    output = Output(json, table)
    from volcli.api.market import load_market, market_series, remove_series
    from volcli.views.datasets import series_view

    result = remove_series(remove) if remove else market_series()
    if paths:
        with output.watching() as watch:
            result = load_market(paths, name=name, lag=lag, date_order=date_order, watch=watch)
    output.show(result, lambda: series_view(result.series, result.missing), result.series)


def fetch(
    what: Annotated[str, typer.Argument(metavar="spy|market", show_default=False)],
    name: Name = None,
    iv: Iv = None,
    filters: Preset = None,
    dividends: o.Dividends = None,
    threads: o.Threads = None,
    json: o.Json = False,
) -> None:
    """Download the Kaggle set of SPY chains, or the market series.

    \b
    volcli data fetch market
    volcli data fetch spy
    """
    output = Output(json, threads=threads)
    from volcli.api.fetching import fetch_market, fetch_spy
    from volcli.data.importing.options import ImportOptions
    from volcli.data.kaggle import TERMS as KAGGLE_TERMS
    from volcli.domain.checks import one_of
    from volcli.views.datasets import import_view, series_view
    from volcli.views.parts import notes, page

    if one_of("What to fetch", what, ("spy", "market")) == "spy":
        typer.echo(KAGGLE_TERMS, err=True)
        with output.watching() as watch:
            report = fetch_spy(
                ImportOptions(name=name, symbol="SPY", iv=iv, filters=filters, dividends=dividends),
                threads=threads,
                watch=watch,
            )
        output.show(report, lambda: import_view(report))
        return
    with output.watching() as watch:
        result = fetch_market(watch=watch)
    output.show(
        result,
        lambda: page(series_view(result.series, result.missing), notes(result.terms, "dim"), notes(result.failed)),
    )
    if result.failed:
        raise typer.Exit(1)


def export(
    data: o.Data = None, first: o.First = None, last: o.Last = None, table: o.Table = None, json: o.Json = False
) -> None:
    """Write the kept quotes, with their forwards and vols.

    \b
    volcli data export --from 2023-01-01 -o quotes.parquet
    """
    if table is None:
        raise UsageError("`data export` needs a file to write.", "Add -o quotes.csv or -o quotes.parquet.")
    output = Output(json, table)
    from volcli.api.datasets import quotes
    from volcli.views.parts import heading

    with output.watching() as watch:
        result = quotes(data, first=first, last=last, watch=watch)
    output.show(
        result,
        lambda: heading(f"Wrote {result.quotes:,} quotes to {table}", simulated=result.simulated),
        result.table,
    )


def list_(table: o.Table = None, json: o.Json = False) -> None:
    """List the data sets."""
    output = Output(json, table)
    from volcli.api.datasets import list_datasets
    from volcli.views.datasets import listing_view

    result = list_datasets()
    output.show(result, lambda: listing_view(result), result.datasets)


Named = Annotated[str | None, typer.Argument(metavar="[NAME]", help="The same as --data.", show_default=False)]


def info(name: Named = None, data: o.Data = None, table: o.Table = None, json: o.Json = False) -> None:
    """Show a data set's coverage, gaps and drop reasons by year."""
    output = Output(json, table)
    from volcli.api.datasets import dataset_info
    from volcli.views.datasets import info_view

    with output.watching() as watch:
        result = dataset_info(name or data, watch=watch)
    output.show(result, lambda: info_view(result), result.years)


def remove(name: Named = None, data: o.Data = None, json: o.Json = False) -> None:
    """Delete a data set. Its runs stay."""
    if not (name := name or data):
        raise UsageError("`data remove` needs the name of a data set.", "See `volcli data list`.")
    from volcli.api.datasets import remove_dataset
    from volcli.views.parts import line

    remove_dataset(name)
    Output(json).show({"removed": name}, lambda: line(f"Removed data set {name}."))


def demo(
    folder: Annotated[
        Path | None, option("--write", "Write it here instead, as the Kaggle set's files.", "FOLDER")
    ] = None,
    small: Annotated[bool, option("--small", "With --write: the demo's size, not 9.5 million rows.")] = False,
    seed: o.Seed = 0,
    threads: o.Threads = None,
    json: o.Json = False,
) -> None:
    """Make the simulated market again, or write it out at full size.

    \b
    volcli data demo --seed 7
    volcli data demo --write simulated/
    """
    output = Output(json, threads=threads)
    from volcli.api.datasets import make_demo, write_demo
    from volcli.views.datasets import import_view
    from volcli.views.parts import heading

    if folder:
        with output.watching() as watch:
            files = write_demo(folder, seed=seed, full=not small, threads=threads, watch=watch)
        output.show(files, lambda: heading(f"Wrote {files.rows:,} rows to {folder}", simulated=True))
        return
    with output.watching() as watch:
        report = make_demo(seed=seed, threads=threads, watch=watch)
    output.show(report, lambda: import_view(report))


COMMANDS: dict[str, Callable[..., None]] = {
    "import": import_,
    "market": market,
    "fetch": fetch,
    "list": list_,
    "info": info,
    "export": export,
    "remove": remove,
    "demo": demo,
}
