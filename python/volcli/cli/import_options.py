"""The options that say how to read files of chains."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from volcli.cli.filter_options import FILTERING
from volcli.cli.options import FILES, DateOrder, Group, options_under
from volcli.core.errors import UsageError

if TYPE_CHECKING:
    from volcli.ingest.cleaning.options import ImportOptions


def import_options(mapping: list[str] | None = None, **given: Any) -> "ImportOptions":  # noqa: ANN401
    """The import's options. `mapping` is from `--map a=A --map b=B`, or `--map a=A,b=B`."""
    from volcli.ingest.cleaning.options import ImportOptions

    items = [
        item.partition("=") for pair in mapping or () for item in (pair.split(",") if pair.count("=") > 1 else [pair])
    ]
    if wrong := [field for field, _, column in items if not column]:
        raise UsageError(f"--map cannot be {wrong[0]!r}.", "Write it as FIELD=COLUMN, such as strike=K.")
    return ImportOptions(mapping={field.strip().lower(): column.strip() for field, _, column in items}, **given)


IMPORTING = Group(
    import_options,
    options_under(
        None,
        name=(str, "NAME", "The data set to make or add to (default: the symbol)."),
        replace=(bool, None, "Overwrite days that are already stored."),
        snapshots=(str, "WHICH", "Keep each day's close (default), or all of its snapshots."),
        iv=(str, "SOURCE", "The vols to use: recomputed (default where there are prices) or vendor."),
    )
    | options_under(
        FILES,
        symbol=(str, "SYMBOL", "The underlying's symbol."),
        date=(str, "DATE", "The day of the quotes, with or without the venue's time."),
        expiry=(str, "DATE", "The expiry, for a file that has only one."),
        venue=(str, "NAME|FILE", "Where the options trade (default: from the files)."),
        spot=(str, "NUMBER|FILE", "The underlying's price, or a file of closes."),
        mapping=(list[str], "FIELD=COLUMN", "Say which column holds a field, as strike=K. May be repeated."),
        iv_units=(str, "UNITS", "The units of the files' vols: decimal or percent."),
        calendar=(str, "NAME", "The trading days: nyse, weekdays or everyday (default: the venue's)."),
        exercise=(str, "STYLE", "american or european (default: as is usual on the venue)."),
        dividends=(Path, "FILE", "A file of ex-dates and amounts (default: implied by the quotes)."),
        rate=(str, "RATE", "A flat rate, as 5.2% (default: the Treasury curve)."),
    )
    | {"date_order": DateOrder, **FILTERING.options},
)
