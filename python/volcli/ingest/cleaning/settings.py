"""The settings of a new data set, and whether more files agree with those of a stored one."""

from collections.abc import Iterable

from volcli.core.errors import DataError, warn_of_no_effect
from volcli.core.notes import Note
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.vendors.reader import ChainFile
from volcli.market.filters import Filters, Settings
from volcli.market.quotes import SEED_KEY
from volcli.market.venue import Venue

_GRID_FILTERS = Filters(min_days=1, max_days=3700)


def is_simulated(file: ChainFile) -> bool:
    """Whether volcli's own simulation made the file's quotes."""
    return SEED_KEY in file.metadata or (file.is_export and "simulated" in file.header)


def new_settings(options: ImportOptions, first: ChainFile, venues: Iterable[Venue]) -> tuple[Settings, list[Note]]:
    """The settings of a new data set, and what was assumed for them."""
    notes, filters = [], Filters()
    if first.is_grid and options.filters != "classic":
        filters = _GRID_FILTERS
    iv = options.iv or ("vendor" if first.prices == "none" else "recomputed")
    if first.is_export and any(venue.is_american for venue in venues) and not options.iv and not options.dividends:
        iv = "vendor"
        notes.append(Note("The export's own vols are kept, as it lacks the dividends that they rest on.", "own vols"))
    if options.iv_units and iv != "vendor":
        warn_of_no_effect("iv_units", "vols are computed from prices")
    filters = options.filter_options().applied_to(filters)
    return Settings(iv, filters, first.prices, first.is_grid, is_simulated(first)), notes


def check_continues(stored: Settings, name: str, options: ImportOptions, first: ChainFile) -> None:
    """Refuses days that would not mean the same as those already stored."""
    if (asked := options.filter_options().applied_to(stored.filters)) != stored.filters:
        raise DataError(
            f"Data set {name!r} has the filters {stored.filters}, and this import has {asked}.",
            f"Leave them out. To change the data set's filters, run `set_filters('{name}')`.",
        )
    kinds = ["simulated" if flag else "real" for flag in (stored.simulated, is_simulated(first))]
    for what, has, given in (("`iv`", stored.iv, options.iv), ("quotes that are", *kinds)):
        if given not in (None, has):
            raise differs(name, what, has, given)


def differs(name: str, what: str, has: object, given: object) -> DataError:
    """The error for an import that contradicts its data set."""
    return DataError(
        f"Data set {name!r} has {what} {has}, and this import has {given}.",
        f"Give another `name`, or start again with `remove_dataset('{name}')`.",
    )


def check_file(file: ChainFile, settings: Settings) -> None:
    """Refuses a file that cannot give what the data set holds."""
    if settings.iv == "vendor" and not file.has_vols:
        raise DataError(
            f"{file.name} has no implied vols.",
            "Use `iv='recomputed'`, or name the column with `mapping={'iv': COLUMN}`.",
        )
    if settings.iv == "recomputed" and file.prices == "none":
        raise DataError(
            f"{file.name} has no prices to compute vols from.", "Import it with `iv='vendor'`, under its own `name`."
        )
    if (file.prices, file.is_grid) != (settings.prices, settings.is_grid):
        raise DataError(
            f"{file.name} has {_holding(file.prices, file.is_grid)}, "
            f"and the data set has {_holding(settings.prices, settings.is_grid)}.",
            "Import it under its own `name`.",
        )


def _holding(prices: str, is_grid: bool) -> str:
    if is_grid:
        return "a vol grid"
    return "vols without prices" if prices == "none" else f"{prices} prices"
