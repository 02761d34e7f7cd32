"""Sets of options that several commands share, each of which reaches its command as one object."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from volcli.cli.expansion import Group, lazily
from volcli.cli.options import FILES, FILTERS, MODEL, OUTPUT, DateOrder, Seed, listed, option
from volcli.cli.output import Output
from volcli.core.checks import one_of
from volcli.core.errors import UsageError

if TYPE_CHECKING:
    from volcli.analysis.screen import PickFilters
    from volcli.ingest.cleaning.options import ImportOptions
    from volcli.market.filters import FilterOptions
    from volcli.models.protocol import ModelOptions

_OUTPUT = Group(
    Output,
    {
        "table": Annotated[Path, option("--output", "Write the table as .csv or .parquet.", "FILE", OUTPUT, "-o")],
        "plot": Annotated[Path, option("--plot", "Save the charts as .png or .svg.", "FILE", OUTPUT)],
        "as_json": Annotated[bool, option("--json", "Print one JSON object.", None, OUTPUT)],
    },
)
ChartOutput = Annotated[Output, _OUTPUT]
TableOutput = Annotated[Output, _OUTPUT.without("plot")]
PlainOutput = Annotated[Output, _OUTPUT.only("as_json")]


def _measures(maps: str = "rmse,bias") -> list[str]:
    from volcli.analysis.vol_errors import REGION_MEASURES

    return [one_of("maps", name, REGION_MEASURES) for name in listed(maps)]


_MAPS = Annotated[str, option("--maps", "Heat maps: rmse, bias, quotes, share (default rmse,bias).", "LIST", OUTPUT)]
Measures = Annotated[list[str], Group(_measures, {"maps": _MAPS})]

TRAINING = Group(
    lazily("volcli.models.mlp.recipe:TrainSpec"),
    {
        "arch": Annotated[str, option("--arch", "Hidden layers' widths (default 16x16x16).", "SHAPE", MODEL)],
        "act": Annotated[str, option("--act", "relu, tanh (default) or softplus.", "NAME", MODEL)],
        "recipe": Annotated[str, option("--recipe", "anchored (default) or classic.", "NAME", MODEL)],
        "features": Annotated[
            str,
            option(
                "--features",
                "history (default) or state; classic: base, smile, geometry or state. Add your series: history,macro.",
                "NAMES",
                MODEL,
            ),
        ],
        "split": Annotated[str, option("--split", "time (default), days or random.", "NAME", MODEL)],
        "since": Annotated[str, option("--since", "First day that it may read.", "DATE", MODEL)],
        "until": Annotated[str, option("--until", "Last day that it may read.", "DATE", MODEL)],
        "epochs": Annotated[int, option("--epochs", "Passes over the training quotes.", "N", MODEL)],
        "batch": Annotated[int, option("--batch", "Quotes in a step.", "N", MODEL)],
        "lr": Annotated[float, option("--lr", "Learning rate.", "RATE", MODEL)],
        "optimiser": Annotated[str, option("--optimiser", "soap or adam (default: by recipe).", "NAME", MODEL)],
        "members": Annotated[int, option("--members", "Networks to average (default 4; classic 1).", "N", MODEL)],
        "tail_weight": Annotated[
            float, option("--tail-weight", "Weigh sparse regions up: 0 (default) to 1, try 0.5.", "POWER", MODEL)
        ],
        "anchor": Annotated[
            str, option("--anchor", "Take the day's state from vix or from the chain (default auto).", "NAME", MODEL)
        ],
        "seed": Seed,
    },
)

MODEL_OPTIONS = Group(
    lazily("volcli.models.protocol:ModelOptions"),
    {
        "arch": Annotated[str, option("--arch", "Layers of nowcast, snapshot or mlp.", "SHAPE", MODEL)],
        "act": Annotated[str, option("--act", "Their activation.", "NAME", MODEL)],
        "factors": Annotated[int, option("--factors", "Of nowcast (default 15) or pca (default 9).", "N", MODEL)],
        "classic": Annotated[bool, option("--classic", "nowcast as in the study: 20x20, nothing added.", None, MODEL)],
        "seed": Seed,
    },
)
ForModels = Annotated["ModelOptions", MODEL_OPTIONS]

_PICKS = Group(
    lazily("volcli.analysis.screen:PickFilters"),
    {
        "min_days": Annotated[int, option("--min-days", "Days to expiry, at least.", "N", FILTERS)],
        "max_days": Annotated[int, option("--max-days", "Days to expiry, at most.", "N", FILTERS)],
        "min_delta": Annotated[float, option("--min-delta", "Absolute delta, at least, as 0.1.", "DELTA", FILTERS)],
        "max_delta": Annotated[float, option("--max-delta", "Absolute delta, at most.", "DELTA", FILTERS)],
        "min_volume": Annotated[int, option("--min-volume", "Contracts traded, at least.", "N", FILTERS)],
        "min_open_interest": Annotated[int, option("--min-open-interest", "Open interest, at least.", "N", FILTERS)],
        "max_spread": Annotated[float, option("--max-spread", "Spread over the mid, at most.", "RATIO", FILTERS)],
        "min_edge": Annotated[float, option("--min-edge", "Edge in vol points, at least.", "POINTS", FILTERS)],
        "side": Annotated[str, option("--side", "Only buy or only sell.", "SIDE", FILTERS)],
        "root": Annotated[str, option("--root", "Only this root, such as SPXW.", "ROOT", FILTERS)],
        "symbols": Annotated[str, option("--symbols", "Only these underlyings, as AAPL,MSFT.", "LIST", FILTERS)],
        "events": Annotated[str, option("--events", "with or without earnings before expiry.", "WHICH", FILTERS)],
    },
)
ForPicks = Annotated["PickFilters", _PICKS]


def import_options(mapping: list[str] | None = None, **given: Any) -> "ImportOptions":  # noqa: ANN401
    """The import's options. `mapping` is from `--map a=A --map b=B`, or `--map a=A,b=B`."""
    from volcli.ingest.cleaning.options import ImportOptions

    items = [
        item.partition("=") for pair in mapping or () for item in (pair.split(",") if pair.count("=") > 1 else [pair])
    ]
    if wrong := [field for field, _, column in items if not column]:
        raise UsageError(f"--map cannot be {wrong[0]!r}.", "Write it as FIELD=COLUMN, such as strike=K.")
    return ImportOptions(mapping={field.strip().lower(): column.strip() for field, _, column in items}, **given)


FILTERING = Group(
    lazily("volcli.market.filters:FilterOptions"),
    {
        "filters": Annotated[str, option("--filters", "default or classic.", "NAME", FILTERS)],
        "min_days": Annotated[int, option("--min-days", "Days to expiry, at least (at first 7).", "N", FILTERS)],
        "max_days": Annotated[int, option("--max-days", "Days to expiry, at most (at first 365).", "N", FILTERS)],
        "max_spread": Annotated[float, option("--max-spread", "Over the mid (at first 0.5).", "RATIO", FILTERS)],
        "min_iv": Annotated[float, option("--min-iv", "The lowest vol (at first 0.03).", "VOL", FILTERS)],
        "max_iv": Annotated[float, option("--max-iv", "The highest vol (at first 2).", "VOL", FILTERS)],
    },
)
Filtering = Annotated["FilterOptions", FILTERING]
_DAYS = {
    "min_days": Annotated[int, option("--min-days", "Days to expiry, at least.", "N", FILTERS)],
    "max_days": Annotated[int, option("--max-days", "Days to expiry, at most.", "N", FILTERS)],
}
Days = Annotated["FilterOptions", Group(FILTERING.build, _DAYS)]

IMPORTING = Group(
    import_options,
    {
        "name": Annotated[str, option("--name", "Data set to make or add to (default: the symbol).", "NAME")],
        "replace": Annotated[bool, option("--replace", "Overwrite days that are already stored.")],
        "symbol": Annotated[str, option("--symbol", "The underlying.", "SYMBOL", FILES)],
        "date": Annotated[
            str, option("--date", "The day of the quotes, with or without the venue's time.", "DATE", FILES)
        ],
        "expiry": Annotated[str, option("--expiry", "The expiry, for a file that has only one.", "DATE", FILES)],
        "venue": Annotated[
            str, option("--venue", "Where the options trade (default: from the files).", "NAME|FILE", FILES)
        ],
        "snapshots": Annotated[
            str, option("--snapshots", "close (default) keeps one a day, and all keeps each.", "WHICH")
        ],
        "spot": Annotated[str, option("--spot", "The underlying's price, or a file of closes.", "NUMBER|FILE", FILES)],
        "mapping": Annotated[
            list[str], option("--map", "Name a column, as strike=K. May be repeated.", "FIELD=COLUMN", FILES)
        ],
        "date_order": DateOrder,
        "iv_units": Annotated[str, option("--iv-units", "decimal or percent.", "UNITS", FILES)],
        "calendar": Annotated[
            str, option("--calendar", "nyse, weekdays or everyday (default: the venue's).", "NAME", FILES)
        ],
        "iv": Annotated[
            str, option("--iv", "recomputed (default where there are prices) or vendor.", "SOURCE", "Vols")
        ],
        "exercise": Annotated[str, option("--exercise", "american or european.", "STYLE", FILES)],
        "dividends": Annotated[Path, option("--dividends", "Ex-dates and amounts (default: implied).", "FILE", FILES)],
        "rate": Annotated[str, option("--rate", "A flat rate, as 5.2% (default: the Treasury curve).", "RATE", FILES)],
        **FILTERING.options,
    },
)
