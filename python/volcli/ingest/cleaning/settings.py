"""The settings of a data set, and whether more files agree with them."""

from volcli.core.errors import DataError
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.cleaning.roots import EUROPEAN
from volcli.ingest.vendors.reader import ChainFile
from volcli.market.filters import MOST_DAYS, Filters
from volcli.store.datasets import Dataset, Settings


def new_settings(
    options: ImportOptions, first: ChainFile, symbol: str | None, *, simulated: bool
) -> tuple[Settings, list[str]]:
    """The settings of a new data set, and what was assumed for them."""
    assumptions = []
    exercise = options.exercise or first.exercise()
    if exercise is None:
        exercise = "european" if symbol in EUROPEAN or first.is_grid else "american"
        basis = f"going by the symbol {symbol}" if symbol else "as the files name no underlying"
        assumptions.append(f"Exercise is {exercise.title()}, {basis}; --exercise overrides that.")
    filters = Filters(min_days=1, max_days=MOST_DAYS) if first.is_grid and options.filters != "classic" else Filters()
    iv = options.iv or ("recomputed" if first.prices != "none" else "vendor")
    if first.is_export and exercise == "american" and not options.iv and not options.dividends:
        iv = "vendor"
        assumptions.append("The export's own vols are kept, as it lacks the dividends that they rest on.")
    return Settings(
        symbol,
        iv,
        exercise,
        options.calendar or "nyse",
        options.change(filters),
        first.prices,
        first.is_grid,
        simulated,
    ), assumptions


def check_continues(stored: Dataset, options: ImportOptions, symbol: str | None, *, simulated: bool) -> None:
    """Refuses days that would not mean the same as those already stored."""
    old = stored.settings
    pairs: dict[str, tuple[object, object]] = {
        "the symbol": (old.symbol or "(none)", symbol),
        "--iv": (old.iv, options.iv),
        "--exercise": (old.exercise, options.exercise),
        "--calendar": (old.calendar, options.calendar),
        "the filters": (old.filters, options.change(old.filters)),
        "quotes that are": tuple("simulated" if flag else "real" for flag in (old.simulated, simulated)),  # type: ignore[dict-item]
    }
    for what, (has, asked) in pairs.items():
        if asked is not None and asked != has:
            raise DataError(
                f"Data set {stored.name!r} has {what} {has}, and this import has {asked}.",
                f"Give another --name, or start again with `volcli data remove {stored.name}`.",
            )


def check_file(file: ChainFile, settings: Settings, options: ImportOptions) -> None:
    if not options.exercise and (style := file.exercise()) not in (None, settings.exercise):
        raise DataError(
            f"{file.name} has {str(style).title()} options, and the data set has {settings.exercise.title()} ones.",
            "Import it under its own --name.",
        )
    if settings.iv == "vendor" and not file.has_vols:
        raise DataError(
            f"{file.name} has no implied vols.", "Use --iv recomputed, or name the column with --map iv=COLUMN."
        )
    if settings.iv == "recomputed" and file.prices == "none":
        raise DataError(
            f"{file.name} has no prices to compute vols from.", "Import it with --iv vendor, under its own --name."
        )
    if (file.prices, file.is_grid) != (settings.prices, settings.is_grid):
        raise DataError(
            (
                f"{file.name} has {_holding(file.prices, file.is_grid)}, "
                f"and the data set has {_holding(settings.prices, settings.is_grid)}."
            ),
            "Import it under its own --name.",
        )


def _holding(prices: str, is_grid: bool) -> str:
    return "a vol grid" if is_grid else "vols without prices" if prices == "none" else f"{prices} prices"
